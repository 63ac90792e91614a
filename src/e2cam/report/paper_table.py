"""Results in the paper's shape: a line for each method, a column for each data set."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from e2cam.evaluation.plan import UNPRUNED
from e2cam.evaluation.results import MEAN
from e2cam.report.documents import PAPER, Document, Row, arm_cells, figure, paper_cells

_PRINTED = {
    **{"g_designer": "G-Designer", "agent_prune": "AgentPrune"},
    **{"arg_designer": "ARG-Designer", "ofa_mas": "OFA-MAS", "fast_labels": "ours"},
    **{"mmlu": "MMLU", "gsm8k": "GSM8K", "multiarith": "MultiArith", "svamp": "SVAMP"},
    **{"aqua": "AQuA", "humaneval": "HumanEval", "self_consistency": "self-consistency"},
    **{"math": "MATH", "mmlu_pro": "MMLU-Pro", "two_wiki": "2Wiki", "hotpotqa": "HotpotQA"},
}


def printed_name(name: str) -> str:
    return _PRINTED.get(name, name.replace("_", " "))


def paper_document(title: str, rows: Sequence[Row], notes: Sequence[str]) -> Document:
    """The last line has each data set's n, and a cell with fewer tasks has its own in brackets."""
    datasets = sorted(dict.fromkeys(row["dataset"] for row in rows), key=MEAN.__eq__)
    most = {name: max(row["n"] for row in rows if row["dataset"] == name) for name in datasets}
    budgets = {row["budget"] for row in rows} - {""}
    has_sizes = len({(r["topology"], r["agents"]) for r in rows}) > len(
        {r["topology"] for r in rows}
    )
    teams: dict[str, dict[str, dict[str, Row]]] = defaultdict(lambda: defaultdict(dict))
    for row in rows:
        team = printed_name(row["topology"]) + f", {row['agents']} agents" * has_sizes
        arm = f"+ {printed_name(row['pruner'])}" + f", {row['budget']}" * (len(budgets) > 1)
        cells = teams[team][team if row["pruner"] == UNPRUNED else arm]
        # Every budget has the unpruned team's row, and some have its published figure.
        cells[row["dataset"]] = max(cells.get(row["dataset"], row), row, key=_fullness)

    def ours(row: Row) -> str:
        is_short: bool = 0 < row["n"] < most[row["dataset"]]
        return (figure(row, "accuracy", ".1f") or "-") + f" ({row['n']:,})" * is_short

    lines, rules = list[dict[str, str]](), []
    for methods in teams.values():
        if lines and (len(methods) > 1 or lines[-1]["method"].startswith("+")):
            rules.append(len(lines))
        for method, cells in methods.items():
            line = {printed_name(d): ours(cells[d]) if d in cells else "-" for d in datasets}
            lines.append({"method": method} | line | _summary(cells.get(datasets[-1])))
            published = {printed_name(d): _published(cells[d]) for d in cells if d != datasets[-1]}
            if any(published.values()):
                lines.append({"method": PAPER} | published)
    lines.append({"method": "tasks (n)"} | {printed_name(d): f"{most[d]:,}" for d in datasets})
    setting = {"llm": rows[0]["llm"], "budget": min(budgets) if len(budgets) == 1 else ""}
    blank = dict.fromkeys((key for line in lines for key in line), "")
    document = Document.of_lines(title, [setting | blank | line for line in lines], notes)
    return replace(document, rules=[*rules, len(lines) - 1])


def _summary(row: Row | None) -> dict[str, str]:
    if row is None:
        return {}
    cells = arm_cells(row, row["pruner"] == UNPRUNED)
    return {key: cells[key] for key in ("change", "saved %")} | paper_cells(row)


def _published(row: Row) -> str:
    cells = paper_cells(row)
    return cells["paper accuracy"] or cells["paper change"]


def _fullness(row: Row) -> tuple[int, bool]:
    return row["n"], bool(_published(row))

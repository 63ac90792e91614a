"""Results in the paper's shape: a line for each method, a column for each data set."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from e2cam.evaluation.plan import UNPRUNED
from e2cam.evaluation.results import MEAN
from e2cam.report.columns import Row, cell, cells
from e2cam.report.documents import PAPER, PAPER_KEYS, Document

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
        own = teams[team][team if row["pruner"] == UNPRUNED else arm]
        # Every budget has the unpruned team's row, and some have its published figure.
        both = own.get(row["dataset"], row), row
        own[row["dataset"]] = max(both, key=lambda row: (row["n"], _published(row)))

    def ours(row: Row | None) -> str:
        if not row or row["accuracy"] is None:
            return "-"
        return f"{row['accuracy']:.1f}" + f" ({row['n']:,})" * int(row["n"] < most[row["dataset"]])

    lines, rules = list[dict[str, str]](), []
    for methods in teams.values():
        if lines and (len(methods) > 1 or lines[-1]["method"].startswith("+")):
            rules.append(len(lines))
        for method, own in methods.items():
            summary = cells(own.get(datasets[-1], {}), ("delta", "tokens_saved", *PAPER_KEYS))
            line = {printed_name(d): ours(own.get(d)) for d in datasets}
            lines.append({"method": method} | line | summary)
            published = {printed_name(d): _published(own[d]) for d in own if d != datasets[-1]}
            if any(published.values()):
                lines.append({"method": PAPER} | published)
    lines.append({"method": "tasks (n)"} | {printed_name(d): f"{most[d]:,}" for d in datasets})
    setting = {"llm": rows[0]["llm"], "budget": min(budgets) if len(budgets) == 1 else ""}
    blank = dict.fromkeys((key for line in lines for key in line), "")
    document = Document.of_lines(title, [setting | blank | line for line in lines], notes)
    return replace(document, rules=[*rules, len(lines) - 1])


def _published(row: Row) -> str:
    return cell(row, "paper_accuracy") or cell(row, "paper_delta")

"""How each figure of a row is headed and written, and tables of such rows for the terminal."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rich import box
from rich.table import Table
from rich.text import Text

from e2cam.evaluation.plan import EXPLAINER, RANDOM, RIVALS, UNPRUNED

Row = Mapping[str, Any]
SETTING = ("llm", "dataset", "topology", "pipeline", "agents", "features", "budget")
NAMES = (
    *(*SETTING, "setting", "method", "pruner", "arm"),
    *("feature", "category", "pair", "stage", "backend"),
)
_RELATIVE = ("delta", "tokens_saved", "money_saved")  # which say nothing of the reference arm
# A header and a format. Any other column is headed by its key, and has two decimals or none.
_COLUMNS = {
    "accuracy": ("accuracy", ".1f"),
    "agreement": ("agreement", ".1f"),
    "f1": ("F1", ".1f"),
    "delta": ("change", "+z.1f"),
    "vs_random": ("vs random", "+z.1f"),
    "vs_role_averages": ("vs roles", "+z.1f"),
    "vs_similarity": ("vs similarity", "+z.1f"),
    "vs_global": ("vs global", "+z.1f"),
    "tokens": ("tokens", ",.0f"),
    "tokens_saved": ("saved %", ".1f"),
    "money_saved": ("money saved %", ".1f"),
    "steps": ("steps", ".1f"),
    "paper_delta": ("paper change", "+z.2f"),
    "paper_tokens_saved": ("paper saved %", ".2f"),
    "joint_share": ("joint %", ".0f"),
    "paper_joint_share": ("paper joint %", ".1f"),
    "share": ("share %", ".0f"),
    "median_calls": ("median calls", ",.1f"),
    "omission_effect": ("omission", "+z.1f"),
    "stage_removal": ("stage removal", "+z.1f"),
    "nominated": ("nominated %", ".0f"),
    "auc": ("AUC", ".2f"),
    "agent_auc": ("agent AUC", ".2f"),
    "edge_auc": ("edge AUC", ".2f"),
    "agents_kept": ("agents kept %", ".0f"),
    "all_kept": ("all kept %", ".0f"),
    "calls": ("calls", ",.0f"),
}
_RIVALS = RIVALS | {"global": "the better global ranking"}
_BY_ARM = {
    "f1": "token F1",
    "money_saved": "money saved",
    "steps": "steps in sequence",
    "failed": "failed tasks",
    "cut_off": "replies cut off",
}
_PRINTED = {
    **{"g_designer": "G-Designer", "agent_prune": "AgentPrune"},
    **{"arg_designer": "ARG-Designer", "ofa_mas": "OFA-MAS", "fast_labels": "ours"},
    **{"mmlu": "MMLU", "gsm8k": "GSM8K", "multiarith": "MultiArith", "svamp": "SVAMP"},
    **{"aqua": "AQuA", "humaneval": "HumanEval", "self_consistency": "self-consistency"},
    **{"math": "MATH", "mmlu_pro": "MMLU-Pro", "two_wiki": "2Wiki", "hotpotqa": "HotpotQA"},
}


def printed_name(name: str) -> str:
    return _PRINTED.get(name, name.replace("_", " "))


def cells(row: Row, keys: Iterable[str]) -> dict[str, str]:
    """By header."""
    return {_COLUMNS[k][0] if k in _COLUMNS else k.replace("_", " "): cell(row, k) for k in keys}


def cell(row: Row, key: str, form: str = "") -> str:
    """With its interval, if the row has one. Blank where there is nothing to say."""
    if (value := row.get(key)) is None or (key in _RELATIVE and is_reference(row)):
        return ""
    if key in NAMES or isinstance(value, str):
        return str(value)
    usual = ",.2f" if isinstance(value, float) else ","
    form = form or (_COLUMNS[key][1] if key in _COLUMNS else usual)
    if row.get(f"{key}_low") is not None:
        return f"{value:{form}} [{row[f'{key}_low']:{form}}, {row[f'{key}_high']:{form}}]"
    is_doubtful = key.startswith("paper_") and row.get("paper_second_hand")
    return f"{value:{form}}†" if is_doubtful else f"{value:{form}}"


def is_reference(row: Row) -> bool:
    """Whether it is the arm that the others' changes are measured from."""
    return row.get("pruner") == UNPRUNED or row.get("delta_low") == row.get("delta_high") == 0


def measure_of(row: Row) -> str:
    return "accuracy" if "accuracy" in row else "agreement"


def rows_table(title: str, rows: Sequence[Row], keys: Sequence[str] = ()) -> Table:
    """By default, of every key. Cells are plain text, so brackets in a name are never markup."""
    keys = keys or list(rows[0])
    table = Table(
        title=Text(title),
        box=box.SIMPLE_HEAD,
        padding=(0, 1, 0, 0),
        pad_edge=False,
        show_edge=False,
    )
    for header, key in zip(cells({}, keys), keys, strict=True):
        has_intervals = any(row.get(f"{key}_low") is not None for row in rows)
        table.add_column(Text(header + " [95%]" * has_intervals), overflow="fold")
    for row in rows:
        table.add_row(*(Text(cell(row, key) or "-") for key in keys))
    return table


def results_table(rows: Sequence[Row]) -> Table:
    """Of one evaluation. It fits 80 columns, so what is seldom there goes in the caption."""
    first, measure = rows[0], measure_of(rows[0])
    remarks = [
        f"{EXPLAINER} against {name}: {lead}"
        for row in rows
        for arm, name in _RIVALS.items()
        if row["pruner"] == EXPLAINER and arm != RANDOM and (lead := cell(row, f"vs_{arm}", "+.1f"))
    ]
    for key, name in _BY_ARM.items():
        if any(row[key] for row in rows) and (key != "steps" or first["budget"].startswith("A")):
            unit = "%" * key.endswith("saved")
            by_arm = (f"{row['pruner']} {text}{unit}" for row in rows if (text := cell(row, key)))
            remarks.append(f"{name}: {', '.join(by_arm)}")
    if any(row["failed"] for row in rows):
        remarks.append("worst and best case with the failed tasks:")
        for row in rows:
            line = f"  {row['pruner']}: {measure} {_extremes(row, measure, '.1f')}"
            remarks.append(line + f", change {_extremes(row, 'delta', '+.1f')}" * (row != first))
    title = "{llm}\n{dataset} (n={n}), {topology}, size {agents}, {budget}".format_map(first)
    keys = ("pruner", measure, "delta", "vs_random", "tokens", "tokens_saved")
    narrow = [{**row, f"{measure}_low": None} for row in rows]
    table = rows_table(title.removesuffix(", "), narrow, keys)
    table.caption = Text("\n".join(remarks)) if remarks else None
    table.caption_justify = "left"
    return table


def _extremes(row: Row, key: str, form: str) -> str:
    return f"{cell(row, f'{key}_worst', form)} to {cell(row, f'{key}_best', form)}"


def scores_table(rows: Sequence[Row]) -> Table:
    overall = [{**row, "graphs": row["n"]} for row in rows if row["by"] == "all"]
    keys = ("pruner", "part", "graphs", "auc", "spearman", "top_k")
    return rows_table("On held-out labels", overall, keys)

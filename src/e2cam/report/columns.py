"""How each figure of a row is headed and written, in every table."""

from collections.abc import Iterable, Mapping
from typing import Any

from e2cam.evaluation.plan import UNPRUNED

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

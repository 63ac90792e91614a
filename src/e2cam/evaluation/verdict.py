"""What an evaluation says against the explainer, in plain words."""

from collections.abc import Mapping, Sequence
from typing import Any

from e2cam.evaluation.plan import EXPLAINER, MARKED, RIVALS, UNPRUNED

_CLOSE = 2.0  # points: an interval that ends under this rules out any lead worth having


def verdict(rows: Sequence[Mapping[str, Any]]) -> str:
    """Of one setting's rows. Empty where the explainer is clearly ahead of every rule."""
    arms = {row["pruner"]: row for row in rows if row["delta"] is not None}
    if (own := arms.get(EXPLAINER)) is None:
        return ""
    behind, unclear = list[str](), list[str]()
    for arm, name in RIVALS.items():
        if own.get(f"vs_{arm}") is not None and own[f"vs_{arm}_low"] <= 0:
            (behind if own[f"vs_{arm}_high"] < _CLOSE else unclear).append(name)
    cheaper = [
        arm
        for arm, row in arms.items()
        if arm not in (UNPRUNED, MARKED, *RIVALS)
        and row["tokens"] < own["tokens"]
        and row["delta"] >= own["delta"]
    ]
    clauses = [f"the explainer is not ahead of {' or of '.join(behind)}"] * bool(behind)
    if unclear:
        subject = "it" if behind else "the explainer"
        clauses.append(
            f"{own['n']:,} tasks are too few to tell whether {subject} beats {' or '.join(unclear)}"
        )
    if cheaper:
        clauses.append(f"{' and '.join(cheaper)} did as well for fewer tokens")
    text = "; ".join(clauses)
    return text and f"{text if cheaper and len(clauses) == 1 else text[0].upper() + text[1:]}."

"""What an evaluation says against the explainer, in plain words."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from e2cam.evaluation.plan import EXPLAINER, MARKED, RIVALS, UNPRUNED
from e2cam.evaluation.records import Record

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
        and None not in (row["tokens"], own["tokens"])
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


def idle_edge_quotas(records: Iterable[Record]) -> list[bool]:
    """For each of the explainer's teams, whether it lost no edge but those of removed agents."""
    firsts = [record for record in records if record.repeat == 0 and record.nodes]
    whole = {(r.task_id, r.graph_id): r.edges for r in firsts if r.pruner == UNPRUNED}
    return [
        len(record.edges) == sum({edge.source, edge.target} <= {*record.nodes} for edge in edges)
        for record in firsts
        if record.pruner == EXPLAINER and (edges := whole.get((record.task_id, record.graph_id)))
    ]


def quota_overlap(budget: str, idle: Sequence[bool]) -> str:
    """Empty unless the budget has two quotas, and the edges' was met by removing agents."""
    if not (any(idle) and (agents := re.fullmatch(r"E(?!0\+).+\+(N(?!0$).+)", budget))):
        return ""
    return (
        f"In {sum(idle):,} of the explainer's {len(idle):,} teams, {budget} removes no more than "
        f"E0+{agents[1]} would: no edge between the remaining agents is lost."
    )

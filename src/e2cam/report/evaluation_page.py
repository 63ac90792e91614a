"""The page of an evaluation: its arms, and the tasks that were broken, fixed or failed."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from e2cam.evaluation.plan import EXPLAINER, UNPRUNED
from e2cam.evaluation.records import Record, failures_by_task
from e2cam.evaluation.verdict import verdict
from e2cam.report.page import write_page
from e2cam.report.tables import Row, cells, measure_of
from e2cam.tasks.task import Task


def write_evaluation_page(
    path: Path,
    rows: Sequence[Row],
    records: Sequence[Record],
    tasks: Sequence[Task],
    notes: Sequence[str] = (),
) -> None:
    """Changes are measured from the first row's arm. The lists follow the explainer's."""
    arms, failed = [row["pruner"] for row in rows], failures_by_task(records)
    reference, lead = arms[0], EXPLAINER if EXPLAINER in arms else arms[-1]
    runs: dict[str, dict[str, list[Record]]] = defaultdict(lambda: {arm: [] for arm in arms})
    for record in records:
        runs[record.task_id][record.pruner].append(record)

    def moved(arm: str, sign: int) -> list[str]:
        """The tasks whose share of right runs moved that way, the largest moves first."""
        finished = ((task, own) for task, own in runs.items() if task not in failed)
        moves = {task: sign * (_right(own[arm]) - _right(own[reference])) for task, own in finished}
        return sorted((task for task in moves if moves[task] > 0), key=lambda task: -moves[task])

    def removed(part: Record) -> str:
        """Edges that went with an agent or a feature are not named."""
        whole = next(
            (r for r in runs[part.task_id][reference] if r.graph_id == part.graph_id), part
        )
        gone = [node for node in whole.nodes if node not in part.nodes]
        edges = [
            e for e in whole.edges if e not in part.edges and not {e.source, e.target} & {*gone}
        ]
        return ", ".join([*gone, *map(str, edges)])

    keys = ["pruner", measure_of(rows[0]), "delta", "vs_random", "vs_role_averages", "tokens"]
    keys += ["tokens_saved", *["money_saved"] * any(row["money"] for row in rows), "steps"]
    keys += ["broke", "fixed", "failed"]
    counts = {a: {"broke": len(moved(a, -1)), "fixed": len(moved(a, 1))} for a in arms[1:]}
    write_page(
        path,
        "evaluation",
        setting=rows[0],
        notes=notes,
        reference=reference,
        lead=lead,
        verdict=verdict(rows),
        is_pruning=reference == UNPRUNED,
        arms=[cells({**row, **counts.get(row["pruner"], {})}, keys) for row in rows],
        broken=moved(lead, -1),
        fixed=moved(lead, 1),
        failed=list(failed),
        tasks={task.id: task for task in tasks},
        runs=runs,
        removed=lambda own: list(filter(None, (removed(run) for run in own if run.nodes))),
    )


def _right(records: Sequence[Record]) -> float:
    return fmean(record.outcome.value for record in records if record.outcome)

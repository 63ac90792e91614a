"""The page of an evaluation: its arms, and the tasks that were broken, fixed or failed."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean

from e2cam.evaluation.plan import EXPLAINER, UNPRUNED
from e2cam.evaluation.records import Record
from e2cam.evaluation.results import ArmResult, Setting
from e2cam.evaluation.verdict import verdict
from e2cam.report.documents import arm_cells
from e2cam.report.page import write_page
from e2cam.tasks.task import Outcome, Task

_Arms = Mapping[str, Sequence[Record]]  # the runs of one task


@dataclass(frozen=True)
class _ArmRow:
    arm: str
    outcomes: list[Outcome]
    failures: list[str]
    removals: list[str]

    @property
    def score(self) -> str:
        return f"{sum(o.correct for o in self.outcomes)}/{len(self.outcomes) + len(self.failures)}"


def write_evaluation_page(
    path: Path,
    setting: Setting,
    results: Sequence[ArmResult],
    records: Sequence[Record],
    tasks: Sequence[Task],
    notes: Sequence[str] = (),
) -> None:
    """Changes are measured from the first result's arm. The lists follow the explainer's."""
    arms = [result.pruner for result in results]
    reference, lead = arms[0], EXPLAINER if EXPLAINER in arms else arms[-1]
    runs: dict[str, dict[str, list[Record]]] = defaultdict(lambda: {arm: [] for arm in arms})
    for record in records:
        runs[record.task_id].setdefault(record.pruner, []).append(record)
    failed = dict.fromkeys(record.task_id for record in records if record.failure)
    finished = {task_id: by_arm for task_id, by_arm in runs.items() if task_id not in failed}
    changes = {arm: _changes(finished, arm, reference) for arm in arms}
    largest_first = sorted(changes[lead], key=lambda task_id: -abs(changes[lead][task_id]))
    write_page(
        path,
        "evaluation",
        setting=setting,
        notes=notes,
        tasks_run=results[0].n,
        reference=reference,
        lead=lead,
        verdict=verdict(list(map(asdict, results))),
        is_pruning=reference == UNPRUNED,
        arms=[
            _arm_cells(r, setting.measure, changes[r.pruner].values(), r is results[0])
            for r in results
        ],
        broken=[task_id for task_id in largest_first if changes[lead][task_id] < 0],
        fixed=[task_id for task_id in largest_first if changes[lead][task_id] > 0],
        failed=list(failed),
        tasks={task.id: task for task in tasks},
        rows_of=lambda task_id: _rows(runs[task_id], reference),
    )


def _changes(runs: Mapping[str, _Arms], arm: str, reference: str) -> dict[str, float]:
    """For each task, the change in the share of its runs that are right."""

    def accuracy(records: Sequence[Record]) -> float:
        return fmean(record.outcome.value for record in records if record.outcome)

    return {
        task_id: accuracy(arms[arm]) - accuracy(arms[reference])
        for task_id, arms in runs.items()
        if arms[arm] and arms[reference]
    }


def _arm_cells(
    result: ArmResult, measure: str, changes: Iterable[float], is_reference: bool
) -> dict[str, str]:
    cells = arm_cells(vars(result), is_reference)
    signs = Counter((change > 0) - (change < 0) for change in changes)
    costs = ("tokens", "saved %", *(() if result.money is None else ("money saved %",)), "steps")
    return {
        "arm": result.pruner,
        f"{measure} % [95%]": cells["accuracy"],
        "change [95%]": cells["change"],
        "vs random [95%]": cells["vs random"],
        "vs role averages [95%]": cells["vs roles"],
        **{header: cells[header] for header in costs},
        "broke": "" if is_reference else f"{signs[-1]:,}",
        "fixed": "" if is_reference else f"{signs[1]:,}",
        "failed": f"{result.failed:,}",
    }


def _rows(arms: _Arms, reference: str) -> list[_ArmRow]:
    wholes = {record.graph_id: record for record in arms[reference]}

    def row(arm: str, records: Sequence[Record]) -> _ArmRow:
        removals = (_removed(wholes[r.graph_id], r) for r in records if r.graph_id in wholes)
        return _ArmRow(
            arm,
            outcomes=[record.outcome for record in records if record.outcome],
            failures=[record.failure.reason for record in records if record.failure],
            removals=list(filter(None, removals)),
        )

    return [row(arm, records) for arm, records in arms.items() if records]


def _removed(whole: Record, part: Record) -> str:
    """Edges that went with an agent or a feature are not named."""
    if not part.nodes:  # the run failed before anything was chosen
        return ""
    nodes = [node for node in whole.nodes if node not in part.nodes]
    edges = [e for e in whole.edges if e not in part.edges and not {e.source, e.target} & {*nodes}]
    return ", ".join([*nodes, *map(str, edges)])

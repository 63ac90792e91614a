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
from e2cam.report.documents import estimate, figure
from e2cam.report.page import write_page
from e2cam.runtime.runner import Outcome
from e2cam.tasks.task import Task

_MOST_TASKS = 100  # of each list, shown in full; the others are only named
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


@dataclass(frozen=True)
class _TaskCard:
    id: str
    task: Task | None
    rows: list[_ArmRow]


@dataclass(frozen=True)
class _TaskList:
    cards: list[_TaskCard]
    other_ids: Sequence[str]

    def __len__(self) -> int:
        return len(self.cards) + len(self.other_ids)


def write_evaluation_page(
    path: Path,
    setting: Setting,
    results: Sequence[ArmResult],
    records: Sequence[Record],
    tasks: Sequence[Task],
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
    by_id = {task.id: task for task in tasks}

    def listed(ids: Sequence[str]) -> _TaskList:
        cards = [_TaskCard(i, by_id.get(i), _rows(runs[i], reference)) for i in ids[:_MOST_TASKS]]
        return _TaskList(cards, ids[_MOST_TASKS:])

    largest_first = sorted(changes[lead], key=lambda task_id: -abs(changes[lead][task_id]))
    write_page(
        path,
        "evaluation",
        setting=setting,
        tasks_run=results[0].n,
        reference=reference,
        lead=lead,
        verdict=verdict(list(map(asdict, results))),
        is_pruning=reference == UNPRUNED,
        arms=[
            _arm_cells(r, setting.measure, changes[r.pruner].values(), r is results[0])
            for r in results
        ],
        broken=listed([task_id for task_id in largest_first if changes[lead][task_id] < 0]),
        fixed=listed([task_id for task_id in largest_first if changes[lead][task_id] > 0]),
        failed=listed(list(failed)),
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
    row, signs = asdict(result), Counter((change > 0) - (change < 0) for change in changes)

    def relative(cell: str) -> str:
        return "" if is_reference else cell

    return {
        "arm": result.pruner,
        f"{measure} % [95%]": estimate(row, "accuracy", ".1f"),
        "change [95%]": relative(estimate(row, "delta", "+.1f")),
        "vs random [95%]": estimate(row, "vs_random", "+.1f"),
        "vs role averages [95%]": estimate(row, "vs_role_averages", "+.1f"),
        "tokens": figure(row, "tokens", ",.0f"),
        "saved %": relative(figure(row, "tokens_saved", ".1f")),
        **(
            {}
            if result.money is None
            else {"money saved %": relative(figure(row, "money_saved", ".1f"))}
        ),
        "steps": figure(row, "steps", ".1f"),
        "broke": relative(f"{signs[-1]:,}"),
        "fixed": relative(f"{signs[1]:,}"),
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

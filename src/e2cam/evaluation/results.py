"""From per-run records to one row for each arm."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence, Sized
from dataclasses import asdict, dataclass, replace
from math import isnan, nan
from statistics import fmean
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from e2cam.evaluation.plan import EXPLAINER, GLOBAL, RANDOM, RIVALS, UNPRUNED
from e2cam.evaluation.records import Record
from e2cam.evaluation.statistics import Estimate, mean_of_strata

FORMAT = "e2cam-results/1"
MEAN = "mean"  # in place of a data set's name
Measure = Literal["accuracy", "agreement"]  # with the whole team, where tasks have no answer
_Table = NDArray[np.float64]  # a row for each training seed, and a column for each task


@dataclass(frozen=True)
class Setting:
    llm: str
    dataset: str
    topology: str
    agents: int
    budget: str
    measure: Measure = "accuracy"

    @property
    def title(self) -> str:
        return f"{self.dataset}-{self.topology}-{self.agents}-{self.budget}".rstrip("-")


@dataclass(frozen=True)
class ArmResult:
    """Accuracies and changes are in points. They are None where every task failed."""

    pruner: str
    n: int  # tasks that ran in every arm
    failed: int  # tasks that failed in this arm
    accuracy: float | None = None
    tokens: float | None = None  # the mean cost of one run
    tokens_saved: float | None = None
    delta: float | None = None
    delta_low: float | None = None
    delta_high: float | None = None
    accuracy_low: float | None = None
    accuracy_high: float | None = None
    vs_random: float | None = None
    vs_random_low: float | None = None
    vs_random_high: float | None = None
    vs_global: float | None = None  # against the better of a pipeline's global rankings
    vs_global_low: float | None = None
    vs_global_high: float | None = None
    agents_kept: float | None = None
    edges_kept: float | None = None
    overflow: int = 0  # of the failed tasks, those that overflowed the context
    cut_off: int = 0  # replies
    training_seeds: int = 1
    # Over every task, were the runs that failed all to go against this arm, or all for it.
    accuracy_worst: float | None = None
    accuracy_best: float | None = None
    delta_worst: float | None = None
    delta_best: float | None = None
    vs_role_averages: float | None = None
    vs_role_averages_low: float | None = None
    vs_role_averages_high: float | None = None
    vs_best_k: float | None = None
    vs_best_k_low: float | None = None
    vs_best_k_high: float | None = None
    vs_similarity: float | None = None
    vs_similarity_low: float | None = None
    vs_similarity_high: float | None = None
    vs_one_call: float | None = None
    vs_one_call_low: float | None = None
    vs_one_call_high: float | None = None
    f1: float | None = None  # of the answer's tokens, from 0 to 100, where it is a span
    money: float | None = None  # of a thousand runs, where every agent has a price
    money_saved: float | None = None
    steps: float | None = None  # the mean number of calls in sequence
    agreement: float | None = None  # in place of accuracy, where tasks have no gold answer
    agreement_low: float | None = None
    agreement_high: float | None = None

    def as_measure(self, measure: Measure) -> "ArmResult":
        """Arms are compared under the name accuracy, and must not be reported so."""
        if measure == "accuracy":
            return self
        unknown: dict[str, Any] = {key: None for key in vars(self) if key.startswith("accuracy")}
        low, high = self.accuracy_low, self.accuracy_high
        return replace(
            self, **unknown, agreement=self.accuracy, agreement_low=low, agreement_high=high
        )


@dataclass(frozen=True)
class ArmScores:
    accuracy: _Table
    tokens: _Table  # NaN where it is not known, as is money
    money: _Table
    steps: _Table
    f1: _Table
    agents: _Table
    edges: _Table
    failed: int
    overflow: int
    cut_off: int
    dropped: _Table  # a column for each dropped task: the lowest and highest accuracy it allows


Scored = Mapping[str, ArmScores]  # by arm
Cell = tuple[Setting, Scored]


def score_arms(records: Sequence[Record], names: Sequence[str] = ()) -> Scored:
    """A task that failed in any arm is left out of all of them, so that they stay paired.

    Arms in `names` are scored even if they have no record.
    """
    failed = sorted({record.task_id for record in records if record.failure})
    dropped = {task: set[tuple[str, int]]() for task in failed}  # with the runs planned for each
    tasks = sorted({record.task_id for record in records} - dropped.keys())
    arms: dict[str, list[Record]] = defaultdict(list, {name: [] for name in names})
    for record in records:
        arms[record.pruner].append(record)
        if record.task_id in dropped:
            dropped[record.task_id].add((record.graph_id, record.repeat))
    return {arm: _score(runs, tasks, dropped) for arm, runs in arms.items()}


def compare_arms(*datasets: Scored, reference: str = UNPRUNED) -> list[ArmResult]:
    """Each data set that has tasks counts alike in accuracy, and each run alike in tokens."""
    shared = [arm for arm in datasets[0] if all(arm in dataset for dataset in datasets)]
    datasets = tuple({arm: dataset[arm] for arm in shared} for dataset in datasets)
    return [_compare(arm, datasets, reference) for arm in shared]


def table_rows(
    cells: Sequence[Cell], reference: str = UNPRUNED, **provenance: Any
) -> list[dict[str, Any]]:
    """The means over the data sets come first, then each data set."""
    groups: dict[Setting, list[Scored]] = defaultdict(list)
    if len(datasets := dict.fromkeys(setting.dataset for setting, _ in cells)) > 1:
        for setting, scored in cells:
            groups[replace(setting, dataset=MEAN)].append(scored)
    for dataset in datasets:
        groups |= {setting: [scored] for setting, scored in cells if setting.dataset == dataset}
    return [
        result_row(setting, result, **provenance)
        for setting, scores in groups.items()
        for result in compare_arms(*scores, reference=reference)
    ]


def result_row(setting: Setting, result: ArmResult, **provenance: object) -> dict[str, Any]:
    row = asdict(setting) | {k: v for k, v in vars(result).items() if not k.startswith("agreement")}
    measure = row.pop("measure")
    named = {key.replace("accuracy", measure): value for key, value in row.items()}
    return named | provenance | {"format": FORMAT}


def _score(runs: Sequence[Record], tasks: Sequence[str], dropped: Mapping[str, Sized]) -> ArmScores:
    cells = defaultdict(list)
    for run in runs:
        cells[run.training, run.task_id].append(run)
    trainings = sorted({run.training for run in runs}) or [0]

    def table(value: Callable[[Any], float]) -> _Table:
        return np.array([[fmean(map(value, cells[t, task])) for task in tasks] for t in trainings])

    def allowed(task: str) -> tuple[float, float]:
        known = [run.outcome.value for t in trainings for run in cells[t, task] if run.outcome]
        planned = len(dropped[task]) * len(trainings)
        return 100 * sum(known) / planned, 100 * (1 - (len(known) - sum(known)) / planned)

    failures = [(run.task_id, run.failure.kind) for run in runs if run.failure]
    return ArmScores(
        accuracy=table(lambda run: 100 * run.outcome.value),
        tokens=table(lambda run: nan if run.outcome.tokens is None else run.outcome.tokens),
        money=table(lambda run: nan if run.outcome.money is None else 1000 * run.outcome.money),
        steps=table(lambda run: run.outcome.steps or nan),
        f1=table(lambda run: nan if run.outcome.f1 is None else 100 * run.outcome.f1),
        agents=table(lambda run: len(run.nodes)),
        edges=table(lambda run: len(run.edges)),
        failed=len({task for task, _ in failures}),
        overflow=len({task for task, kind in failures if kind == "overflow"}),
        cut_off=sum(run.outcome.cut_off for run in runs if run.outcome),
        dropped=np.array([allowed(task) for task in dropped]).reshape(-1, 2).T,
    )


def _compare(arm: str, datasets: Sequence[Scored], reference: str) -> ArmResult:
    scores = [dataset[arm] for dataset in datasets]
    sizes = [score.accuracy.shape[1] for score in scores]
    figures: dict[str, Any] = {
        "n": sum(sizes),
        "failed": sum(score.failed for score in scores),
        "overflow": sum(score.overflow for score in scores),
        "cut_off": sum(score.cut_off for score in scores),
        "training_seeds": len(scores[0].accuracy),
    }
    if extremes := _extremes(scores):
        figures["accuracy_worst"], figures["accuracy_best"] = worst, best = extremes
        lowest, highest = _extremes([dataset[reference] for dataset in datasets])
        deltas = (0.0, 0.0) if arm == reference else (worst - highest, best - lowest)
        figures["delta_worst"], figures["delta_best"] = deltas
    if not any(sizes):
        return ArmResult(arm, **figures)
    datasets = [dataset for dataset, size in zip(datasets, sizes, strict=True) if size]
    scores = [dataset[arm] for dataset in datasets]

    def lead_over(rival: str) -> Estimate:
        return mean_of_strata([d[arm].accuracy - d[rival].accuracy for d in datasets], -100, 100)

    def cost(name: str) -> dict[str, float | None]:
        own, whole = (_run_mean([getattr(d[a], name) for d in datasets]) for a in (arm, reference))
        saved = 100 * (1 - own / whole) if own is not None and whole else None
        return {name: own, f"{name}_saved": saved}

    figures |= {
        **mean_of_strata([score.accuracy for score in scores], 0, 100).columns("accuracy"),
        **(Estimate(0.0, 0.0, 0.0) if arm == reference else lead_over(reference)).columns("delta"),
        **cost("tokens"),
        **cost("money"),
        "steps": _run_mean([score.steps for score in scores]),
        "f1": _run_mean([score.f1.mean(keepdims=True) for score in scores]),
        "agents_kept": _run_mean([score.agents for score in scores]),
        "edges_kept": _run_mean([score.edges for score in scores]),
    }
    for rival in RIVALS:
        if rival in datasets[0] and arm not in (reference, RANDOM, rival):
            figures |= lead_over(rival).columns(f"vs_{rival}")
    if arm == EXPLAINER and (rivals := [name for name in datasets[0] if name.startswith(GLOBAL)]):
        figures |= min(map(lead_over, rivals), key=lambda lead: lead.mean).columns("vs_global")
    return ArmResult(arm, **figures)


def _extremes(scores: Sequence[ArmScores]) -> list[float]:
    """The lowest and the highest accuracy over every task. Empty where there is no task."""
    tables = [np.hstack([np.tile(s.accuracy.mean(axis=0), (2, 1)), s.dropped]) for s in scores]
    means = [table.mean(axis=1) for table in tables if table.size]
    return [float(value) for value in np.mean(means, axis=0)] if means else []


def _run_mean(tables: Sequence[_Table]) -> float | None:
    mean = float(np.concatenate(tables, axis=1).mean())
    return None if isnan(mean) else mean

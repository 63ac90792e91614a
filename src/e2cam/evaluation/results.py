"""From per-run records to one row for each arm."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, fields, replace
from math import isnan, nan
from operator import attrgetter
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from e2cam.evaluation.plan import EXPLAINER, GLOBAL, RANDOM, RIVALS, UNPRUNED
from e2cam.evaluation.records import Record, failures_by_task
from e2cam.evaluation.statistics import Estimate, mean_of_strata, task_means

FORMAT = "e2cam-results/1"
MEAN = "mean"  # in place of a data set's name
Measure = Literal["accuracy", "agreement"]  # with the whole team, where tasks have no answer
_FIGURES: dict[str, Callable[[Any], float]] = {  # of one run; NaN where it is not known
    "accuracy": lambda run: 100 * run.outcome.value,
    "tokens": lambda run: nan if run.outcome.tokens is None else run.outcome.tokens,
    "money": lambda run: nan if run.outcome.money is None else 1000 * run.outcome.money,
    "steps": lambda run: run.outcome.steps or nan,
    "f1": lambda run: nan if run.outcome.f1 is None else 100 * run.outcome.f1,
    "agents_kept": lambda run: len(run.nodes),
    "edges_kept": lambda run: len(run.edges),
}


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

    @classmethod
    def of(cls, row: Mapping[str, Any]) -> Self:
        return cls(**{field.name: row[field.name] for field in fields(cls) if field.name in row})


class ArmScores:
    """One arm on one data set. `dropped` has the tasks that are left out, and the runs of each."""

    def __init__(self, runs: Sequence[Record], dropped: Counter[str]) -> None:
        runs = sorted(runs, key=attrgetter("training", "task_id"))  # so that arms' columns pair up
        kept = [run for run in runs if run.task_id not in dropped]
        self.tables = {
            name: task_means((run.training, run.task_id, figure(run)) for run in kept)
            for name, figure in _FIGURES.items()
        }
        self.training_seeds = len({run.training for run in runs}) or 1
        failures = {(run.task_id, run.failure.kind) for run in runs if run.failure}
        self.counts = {
            "n": self.tables["accuracy"].shape[1],
            "failed": len({task for task, _ in failures}),
            "overflow": sum(kind == "overflow" for _, kind in failures),
            "cut_off": sum(run.outcome.cut_off for run in runs if run.outcome),
        }
        known: dict[str, list[float]] = defaultdict(list, {task: [] for task in dropped})
        for run in runs:
            known[run.task_id] += [run.outcome.value] if run.outcome else []
        self.extremes = []  # for every task, the lowest and the highest accuracy that it allows
        for task, own in known.items():
            planned = dropped[task] * self.training_seeds or len(own)
            right, unknown = sum(own), planned - len(own)
            self.extremes.append((100 * right / planned, 100 * (right + unknown) / planned))


Scored = Mapping[str, ArmScores]  # by arm
Cell = tuple[Setting, Scored]
_Arms = Mapping[str, Sequence[ArmScores]]  # by arm, and then data set


def score_arms(records: Sequence[Record], names: Sequence[str] = ()) -> Scored:
    """A task that failed in any arm is left out of all of them, so that they stay paired.

    Arms in `names` are scored even if they have no record.
    """
    failed = failures_by_task(records)
    lost = {(r.task_id, r.graph_id, r.repeat) for r in records if r.task_id in failed}
    dropped = Counter(task for task, _, _ in sorted(lost))
    arms = dict.fromkeys([*names, *(record.pruner for record in records)])
    return {arm: ArmScores([r for r in records if r.pruner == arm], dropped) for arm in arms}


def compare_arms(*datasets: Scored, reference: str = UNPRUNED) -> list[ArmResult]:
    """Each data set that has tasks counts alike in accuracy, and each run alike in tokens."""
    shared = [arm for arm in datasets[0] if all(arm in dataset for dataset in datasets)]
    arms = {arm: [dataset[arm] for dataset in datasets] for arm in shared}
    return [
        ArmResult(arm, **_counts(arm, arms, reference), **_estimates(arm, arms, reference))
        for arm in arms
    ]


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
    """Arms are always compared under the name accuracy. The row names what was measured."""
    row = asdict(setting) | {k: v for k, v in vars(result).items() if not k.startswith("agreement")}
    measure = row.pop("measure")
    named = {key.replace("accuracy", measure): value for key, value in row.items()}
    return named | provenance | {"format": FORMAT}


def _counts(arm: str, arms: _Arms, reference: str) -> dict[str, Any]:
    """What takes in the tasks that failed too."""

    def extremes(of: str) -> list[float]:
        means = [np.mean(scores.extremes, axis=0) for scores in arms[of] if scores.extremes]
        return list(map(float, np.mean(means, axis=0)))

    first = arms[arm][0]
    found: dict[str, Any] = {key: sum(s.counts[key] for s in arms[arm]) for key in first.counts}
    if any(scores.extremes for scores in arms[arm]):
        (worst, best), (lowest, highest) = extremes(arm), extremes(reference)
        found["accuracy_worst"], found["accuracy_best"] = worst, best
        deltas = (0.0, 0.0) if arm == reference else (worst - highest, best - lowest)
        found["delta_worst"], found["delta_best"] = deltas
    return found | {"training_seeds": first.training_seeds}


def _estimates(arm: str, arms: _Arms, reference: str) -> dict[str, Any]:
    """From the tasks that ran in every arm."""

    def tables(of: str, figure: str = "accuracy") -> list[NDArray[np.float64]]:
        return [scores.tables[figure] for scores in arms[of] if scores.counts["n"]]

    def lead_over(rival: str) -> Estimate:
        return mean_of_strata(list(map(np.subtract, tables(arm), tables(rival))), -100, 100)

    def mean(of: str, figure: str) -> float | None:
        """Over the runs. F1 is like accuracy, and is over the data sets."""
        parts = [t.mean(keepdims=True) if figure == "f1" else t for t in tables(of, figure)]
        return None if isnan(value := float(np.hstack(parts).mean())) else value

    if not tables(arm):
        return {}
    found: dict[str, Any] = {figure: mean(arm, figure) for figure in _FIGURES}
    found |= mean_of_strata(tables(arm), 0, 100).columns("accuracy")
    delta = Estimate(0.0, 0.0, 0.0) if arm == reference else lead_over(reference)
    found |= delta.columns("delta")
    for cost in ("tokens", "money"):
        if found[cost] is not None and (whole := mean(reference, cost)):
            found[f"{cost}_saved"] = 100 * (1 - found[cost] / whole)
    for rival in RIVALS:
        if rival in arms and arm not in (reference, RANDOM, rival):
            found |= lead_over(rival).columns(f"vs_{rival}")
    if arm == EXPLAINER and (rivals := [name for name in arms if name.startswith(GLOBAL)]):
        found |= min(map(lead_over, rivals), key=lambda lead: lead.mean).columns("vs_global")
    return found

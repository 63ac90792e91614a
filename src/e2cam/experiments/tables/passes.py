"""Evaluation in passes. A pass runs some arms and repeats of every cell, and keeps the records."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import inf
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING

from e2cam.evaluation.against_marks import Row, score_arms_by_marks
from e2cam.evaluation.plan import (
    EXPLAINER,
    MARKED,
    OURS,
    UNPRUNED,
    Choice,
    Comparison,
    Pruned,
    Trial,
    choices,
    explainer_arms,
    marked_arm,
)
from e2cam.evaluation.records import Record, failures_by_task
from e2cam.evaluation.trials import Outcomes, run_trial
from e2cam.experiments.tables.manifest import TableCell, store_records
from e2cam.graph.budget import Adaptive, AnyBudget, Budget
from e2cam.graph.pruning import prune
from e2cam.graph.team import Team
from e2cam.hashing import derive_seed
from e2cam.labeling.labels import Failure
from e2cam.pruners.static import BASELINES, random_scores
from e2cam.runtime.concurrency import for_each, width_to_fill
from e2cam.runtime.run import RunSpec
from e2cam.runtime.runner import Runner
from e2cam.workflows.workload import Workload

if TYPE_CHECKING:
    from e2cam.explainer.trained import TrainedExplainer

_RECORDS_IN_MEMORY = 20_000
_PUBLISH_EVERY = 600  # seconds


@dataclass(frozen=True, eq=False)
class Piece:
    """The work of one cell: all its arms and repeats, or those of one pass."""

    cell: TableCell
    load: Workload
    comparison: Comparison
    arms: Sequence[str]
    repeats: range
    # By arm, as each is trained. A dry run has an empty list for one that is missing.
    explainers: dict[str, list["TrainedExplainer"]] = field(default_factory=dict)

    @cached_property
    def pruned(self) -> Pruned:
        """The rules follow the explainer, so its teams are there in every pass."""
        cases, budget = self.load.largest_cases(), self.comparison.budget
        explainers = self.explainers.get(EXPLAINER, ())
        return explainer_arms(explainers, cases, budget) | self._other_arms()

    def against_marks(self) -> list[Row]:
        cases, explainers = self.load.largest_cases(), self.explainers.get(EXPLAINER)
        if not (explainers and any(task.has_marks for task, _ in cases)):
            return []
        dataset, comparison = self.load.dataset.title, self._comparison_of(self.arms)
        return score_arms_by_marks(dataset, cases, explainers, comparison, self._other_arms())

    def trial(self, index: int, only: str | None = None) -> Trial:
        arms = [only] if only else self.arms
        chosen = {arm: [teams[index] for teams in seeds] for arm, seeds in self.pruned.items()}
        trial = self._comparison_of(arms).trial(*self.load.largest_cases()[index], chosen)
        own = (e for e in trial.entries if e.pruner in arms and e.repeat in self.repeats)
        return replace(trial, entries=tuple(own))

    def _other_arms(self) -> dict[str, list[Sequence[Choice]]]:
        """Those that are neither the first explainer's nor rules."""
        cases, budget = self.load.largest_cases(), self.comparison.budget
        pruned = {
            arm: [choices(model, cases, budget) for model in models]
            for arm, models in self.explainers.items()
            if arm in self.arms and arm != EXPLAINER
        }
        return pruned | ({MARKED: marked_arm(cases)} if MARKED in self.arms else {})

    def _comparison_of(self, arms: Sequence[str]) -> Comparison:
        rivals = {name: rule for name, rule in self.comparison.rivals.items() if name in arms}
        comparison = replace(self.comparison, rivals=rivals, repeats=self.repeats.stop)
        if ours := self.explainers.get(OURS) or self.explainers.get(EXPLAINER):
            card = ours[0].card
            comparison = replace(comparison, averages=card.role_averages, encoder=card.encoder)
        return comparison

    def most_calls(self, arm: str, teams: Sequence[Team]) -> int:
        """For one training seed and one repeat."""
        rival, budget = self.comparison.rivals.get(arm), self.comparison.budget
        if arm in (UNPRUNED, MARKED) or (isinstance(budget, Adaptive) and arm in self.explainers):
            return sum(team.calls for team in teams)
        rivals = {arm: rival} if rival else {}
        alone = replace(self.comparison, budget=self._shares, rivals=rivals, repeats=1)
        return sum(n * alone.most_calls(t, not rival, 1)[1] for t, n in Counter(teams).items())

    def stand_in(self, arm: str, run: RunSpec, training: int) -> RunSpec:
        """A run that costs about as much as the arm's, and needs no explainer."""
        if (rival := self.comparison.rivals.get(arm)) and rival.is_alone:
            return replace(run, team=BASELINES["chain_of_thought"])
        if arm == UNPRUNED or not isinstance(self._shares, Budget):
            return run
        scores = random_scores(run.team, derive_seed(arm, run.task.id, training))
        return replace(run, team=prune(run.team, scores, self._shares, self.comparison.rule))

    @property
    def _shares(self) -> AnyBudget:
        budget = self.comparison.budget
        return budget.static if isinstance(budget, Adaptive) else budget


Unit = list[tuple[Path, Piece, int]]  # the trials of one task and topology, and where each is kept


class Pass:
    """Only leading units are kept, or a table that was stopped would favour quick tasks."""

    def __init__(self, units: Sequence[Unit], publish: Callable[[], object]) -> None:
        self.finished, self.failures = 0, dict[object, Failure]()
        self._units, self._publish = units, publish
        self._unsaved: dict[int, list[list[Record]]] = {}  # by unit, then trial
        self._saved, self._new_records, self._due = 0, 0, monotonic() + _PUBLISH_EVERY

    async def run(self, runner: Runner) -> None:
        async def run_unit(number: int) -> None:
            known: Outcomes = {}  # budgets share runs
            trials = (piece.trial(index) for _, piece, index in self._units[number])
            self._unsaved[number] = [await run_trial(trial, runner, known) for trial in trials]
            self.finished += 1
            self._new_records += sum(map(len, self._unsaved[number]))
            if monotonic() >= self._due:
                self._save()
                self._due = inf
                await asyncio.to_thread(self._publish)
                self._due = monotonic() + _PUBLISH_EVERY
            elif self._new_records >= _RECORDS_IN_MEMORY:
                self._save()

        width = width_to_fill(runner.llm, len(self._units[0][0][1].repeats))
        try:
            await for_each(range(len(self._units)), run_unit, width)
        finally:
            self._save()

    def _save(self) -> None:
        batches, self._new_records = defaultdict[Path, list[Record]](list), 0
        while results := self._unsaved.pop(self._saved, None):
            for (folder, piece, _), records in zip(self._units[self._saved], results, strict=True):
                batches[folder] += records
                for task, failure in failures_by_task(records).items():
                    self.failures[piece.cell.setting, task] = failure
            self._saved += 1
        for folder, records in batches.items():
            store_records(folder, records)

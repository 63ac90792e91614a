"""Evaluation in passes. A pass runs some arms and repeats of every cell, and keeps the records."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING

from e2cam.evaluation.plan import (
    EXPLAINER,
    MARKED,
    UNPRUNED,
    Comparison,
    Pruned,
    Trial,
    choices,
    explainer_arms,
    marked_arm,
)
from e2cam.evaluation.records import Record
from e2cam.evaluation.trials import Outcomes, run_trial
from e2cam.experiments.tables.manifest import store_records
from e2cam.graph.budget import Adaptive, AnyBudget, Budget
from e2cam.graph.pruning import prune
from e2cam.graph.team import Team
from e2cam.hashing import derive_seed
from e2cam.pruners.static import BASELINES, random_scores
from e2cam.runtime.concurrency import for_each, width_to_fill
from e2cam.runtime.run import Case
from e2cam.runtime.runner import Runner

if TYPE_CHECKING:
    from e2cam.explainer.trained import TrainedExplainer

_RECORDS_IN_MEMORY = 20_000
_PUBLISH_EVERY = 600  # seconds


@dataclass(frozen=True)
class Piece:
    """What one pass does for one cell."""

    comparison: Comparison
    arms: Sequence[str]
    repeats: range
    cases: Sequence[Case]
    explainers: Mapping[str, Sequence["TrainedExplainer"]]  # by arm, then training seed

    @cached_property
    def pruned(self) -> Pruned:
        """The rules follow the explainer, so its teams are there in every pass."""
        cases, budget = self.cases, self.comparison.budget
        pruned = explainer_arms(self.explainers.get(EXPLAINER, ()), cases, budget)
        for arm in (a for a in self.explainers if a in self.arms and a != EXPLAINER):
            pruned[arm] = [choices(model, cases, budget) for model in self.explainers[arm]]
        return pruned | ({MARKED: marked_arm(cases)} if MARKED in self.arms else {})

    def trial(self, index: int, only: str | None = None) -> Trial:
        arms = [only] if only else self.arms
        rivals = {name: rule for name, rule in self.comparison.rivals.items() if name in arms}
        comparison = replace(self.comparison, rivals=rivals, repeats=self.repeats.stop)
        pruned = {arm: [[teams[index]] for teams in own] for arm, own in self.pruned.items()}
        (trial,) = comparison.plan([self.cases[index]], pruned)
        own = (e for e in trial.entries if e.pruner in arms and e.repeat in self.repeats)
        return replace(trial, entries=tuple(own))

    def most_calls(self, arm: str, team: Team) -> int:
        """On one task, for one training seed."""
        rival, budget = self.comparison.rivals.get(arm), self.comparison.budget
        if arm in (UNPRUNED, MARKED) or (isinstance(budget, Adaptive) and arm in self.explainers):
            return len(self.repeats) * team.calls
        alone = replace(self.comparison, budget=self._shares, rivals={arm: rival} if rival else {})
        return len(self.repeats) * replace(alone, repeats=1).most_calls(team, not rival, 1)[1]

    def stand_in(self, arm: str, case: Case, training: int) -> Team:
        """A team that costs about as much as the arm's, and needs no explainer."""
        (task, team), rival = case, self.comparison.rivals.get(arm)
        if rival and rival.is_alone:
            return BASELINES["chain_of_thought"]
        if arm == UNPRUNED or not isinstance(self._shares, Budget):
            return team
        scores = random_scores(team, derive_seed(arm, task.id, training))
        return prune(team, scores, self._shares, self.comparison.rule)

    @property
    def _shares(self) -> AnyBudget:
        budget = self.comparison.budget
        return budget.static if isinstance(budget, Adaptive) else budget


Unit = list[tuple[Path, Piece, int]]  # the trials of one task and topology, and where each is kept


class Pass:
    """Only leading units are kept, or a table that was stopped would favour quick tasks."""

    def __init__(self, units: Sequence[Unit], publish: Callable[[], object]) -> None:
        self.finished, self.failed = 0, list[tuple[Path, Record]]()
        self._units, self._publish = units, publish
        self._ahead: dict[int, list[tuple[Path, list[Record]]]] = {}
        self._unsaved: dict[Path, list[Record]] = defaultdict(list)
        self._next, self._due = 0, monotonic() + _PUBLISH_EVERY

    async def run(self, runner: Runner) -> None:
        async def run_unit(number: int) -> None:
            known: Outcomes = {}  # budgets share runs
            self._ahead[number] = [
                (folder, await run_trial(piece.trial(index), runner, known))
                for folder, piece, index in self._units[number]
            ]
            await self._keep()

        width = width_to_fill(runner.llm, len(self._units[0][0][1].repeats))
        try:
            await for_each(range(len(self._units)), run_unit, width)
        finally:
            self._save()

    async def _keep(self) -> None:
        self.finished += 1
        while self._next in self._ahead:
            for folder, records in self._ahead.pop(self._next):
                self._unsaved[folder] += records
                self.failed += [(folder, record) for record in records if record.failure]
            self._next += 1
        if monotonic() >= self._due:
            self._save()
            self._due = inf
            await asyncio.to_thread(self._publish)
            self._due = monotonic() + _PUBLISH_EVERY
        elif sum(map(len, self._unsaved.values())) >= _RECORDS_IN_MEMORY:
            self._save()

    def _save(self) -> None:
        while self._unsaved:
            store_records(*self._unsaved.popitem())

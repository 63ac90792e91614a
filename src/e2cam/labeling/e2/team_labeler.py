"""What the labelers of teams, and their settings, have in common."""

import logging
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, fields
from itertools import accumulate
from typing import Any, ClassVar, Self

from e2cam.errors import E2camError
from e2cam.graph.budget import BUDGET_GRID, Budget
from e2cam.graph.pruning import PruningRule
from e2cam.graph.team import Team
from e2cam.hashing import digest
from e2cam.labeling.job import JUDGES, Labeler
from e2cam.labeling.labels import Label, LabelProtocol
from e2cam.labeling.utility import SignedRule, UtilityRule
from e2cam.llm.calls import Sampling
from e2cam.runtime.prompts import wording_digest
from e2cam.runtime.run import Case
from e2cam.settings import Count
from e2cam.tasks.task import Task

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TeamLabeler(Labeler):
    # These three turn outcomes into the rest of a label, so they can change at no cost.
    rule: UtilityRule | SignedRule = UtilityRule()
    pruning: PruningRule = PruningRule()
    budgets: tuple[Budget, ...] = BUDGET_GRID

    def _own_fields(self, task: Task, team: Team) -> dict[str, Any]:
        wording = wording_digest(task, team)
        judges = {key: name for key, name in self.conditions.options if key in JUDGES}
        # With the judges, so that a command refuses to add its own labels to theirs.
        inputs = digest(wording, judges)[:16] if judges else wording
        return {"kind": task.kind, "inputs": inputs}

    def derived(self, label: Label, team: Team) -> Label:
        return label.derived(team, self.rule, self.pruning, self.budgets)

    def within(self, cases: Sequence[Case], max_calls: int) -> tuple[Self, Sequence[Case]]:
        costs = list(accumulate(self.most_calls(*case) for case in cases))
        if costs[0] > max_calls:
            raise E2camError(
                f"max_calls={max_calls} is too few: the first graph takes {costs[0]}. Raise it, or "
                "lower the cost with labeler.paired=true or labeler.repetitions."
            )
        return self, cases[: bisect_right(costs, max_calls)]


@dataclass(frozen=True)
class LabelerOptions:
    """A labeler's settings are those of its rule of utility, and those that choose its runs."""

    name: ClassVar[str]
    _LABELER: ClassVar[type[TeamLabeler]]
    _RULE: ClassVar[type[UtilityRule | SignedRule]]

    repetitions: Count = 5  # M; for `fast`, at most

    def labeler(
        self,
        dataset: str,
        llm: str,
        sampling: Sampling,
        seed: int,
        pruning: PruningRule = PruningRule(),
        budgets: tuple[Budget, ...] = BUDGET_GRID,
    ) -> TeamLabeler:
        if sampling.temperature == 0 and self.repetitions > 1:
            _log.warning("At temperature 0 the repetitions are alike. Set labeler.repetitions=1.")
        own = {key.name: getattr(self, key.name) for key in fields(self)}
        rule = self._RULE(**{key.name: own.pop(key.name) for key in fields(self._RULE)})
        conditions = LabelProtocol(
            labeler=self.name,
            llm=llm,
            sampling=sampling,
            seed=seed,
            repetitions=own.pop("repetitions"),
            paired=own.pop("paired", True),
            options=tuple(own.items()),
        )
        return self._LABELER(dataset, conditions, rule, pruning, budgets)

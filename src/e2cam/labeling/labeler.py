"""What all labelers, and the settings of those of teams, have in common."""

import logging
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from itertools import accumulate
from typing import Any, ClassVar, Self

from e2cam.errors import E2camError
from e2cam.graph.budget import BUDGET_GRID, Budget
from e2cam.graph.pruning import PruningRule
from e2cam.graph.team import Team
from e2cam.graph.team_file import graph_id, team_to_dict
from e2cam.hashing import digest
from e2cam.labeling.labels import Failure, Label, LabelProtocol
from e2cam.labeling.utility import SignedRule, UtilityRule
from e2cam.llm.backend import CallFailedError
from e2cam.llm.calls import Sampling
from e2cam.runtime.prompts import wording_digest
from e2cam.runtime.run import Case, RunSpec
from e2cam.runtime.runner import Runner
from e2cam.settings import Count
from e2cam.tasks.grading.grader import GRADER_VERSION
from e2cam.tasks.task import Task

JUDGES = ("grader", "same_answer")
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Labeler(ABC):
    dataset: str
    conditions: LabelProtocol
    # These turn outcomes into the rest of a label, so they can change at no cost.
    rule: UtilityRule | SignedRule | None = None  # None: it gives the utilities as it measures
    pruning: PruningRule = PruningRule()
    budgets: tuple[Budget, ...] = BUDGET_GRID

    def judged_by(self, judges: Mapping[str, str]) -> Self:
        """With the names of the user's own functions, by their keys in JUDGES."""
        options = (*self.conditions.options, *judges.items())
        return replace(self, conditions=self.conditions.model_copy(update={"options": options}))

    def runs_at_once(self, team: Team) -> int:
        """The fewest that one graph has ready, which sets how many graphs are worked on."""
        # Paired runs begin with the same calls, so only their repetitions are sure to be ready.
        variants = 1 if self.conditions.paired else 1 + len(team.edges)
        return self.conditions.repetitions * variants

    def blank(self, task: Task, team: Team) -> Label:
        """The label with all that is known before any call."""
        return Label(
            task_id=task.id,
            graph_id=graph_id(team),
            status="ok",
            dataset=self.dataset,
            question=task.statement,
            team=team_to_dict(team),
            conditions=self.conditions,
            grader=GRADER_VERSION,
            **self._own_fields(task, team),
        )

    def _own_fields(self, task: Task, team: Team) -> dict[str, Any]:
        wording = wording_digest(task, team)
        judges = {key: name for key, name in self.conditions.options if key in JUDGES}
        # With the judges, so that a command refuses to add its own labels to theirs.
        inputs = digest(wording, judges)[:16] if judges else wording
        return {"kind": task.kind, "inputs": inputs}

    def is_complete(self, label: Label) -> bool:
        """Whether a stored label holds every outcome that this labeler needs."""
        return label.status == "ok" and label.grader >= GRADER_VERSION

    def derived(self, label: Label, team: Team) -> Label:
        return label.derived(team, self.rule, self.pruning, self.budgets) if self.rule else label

    async def label(self, task: Task, team: Team, runner: Runner) -> Label:
        blank = self.blank(task, team)
        try:
            runner = await runner.judging_by(self._reference(task, team))
            label = await self._measure(blank, task, team, runner)
        except CallFailedError as error:
            return blank.having(status="failed", failure=Failure.of(error))
        return self.derived(label, team).having(reference=runner.reference)

    def _reference(self, task: Task, team: Team) -> RunSpec:
        """The first intact run, unless seeds are not paired: then that would be favoured."""
        return self._spec(task, team, 0 if self.conditions.paired else -1)

    def _spec(self, task: Task, team: Team, repetition: int) -> RunSpec:
        apart = () if self.conditions.paired else (graph_id(team),)
        return RunSpec(team, task, ("label", self.conditions.seed, repetition, *apart))

    def within(self, cases: Sequence[Case], max_calls: int) -> tuple[Self, Sequence[Case]]:
        """A labeler, and the leading cases that it labels for `max_calls`, stored ones included."""
        costs = list(accumulate(self.most_calls(*case) for case in cases))
        if costs[0] > max_calls:
            raise E2camError(
                f"max_calls={max_calls} is too few: the first graph takes {costs[0]}. Raise it, or "
                "lower the cost with labeler.paired=true or labeler.repetitions."
            )
        return self, cases[: bisect_right(costs, max_calls)]

    @abstractmethod
    def most_calls(self, task: Task, team: Team) -> int: ...

    @abstractmethod
    async def _measure(self, label: Label, task: Task, team: Team, runner: Runner) -> Label: ...


@dataclass(frozen=True)
class LabelerOptions:
    """A labeler's settings are those of its rule of utility, and those that choose its runs."""

    name: ClassVar[str]
    _LABELER: ClassVar[type[Labeler]]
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
    ) -> Labeler:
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

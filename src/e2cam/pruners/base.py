"""A pruner gives a smaller team, or a strategy that decides as the run unfolds."""

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from e2cam.explainer.role_averages import RoleAverages
from e2cam.graph.budget import AnyBudget, Budget
from e2cam.graph.pruning import PruningRule, Scores, prune, prune_like
from e2cam.graph.team import Team
from e2cam.plugins import Spec
from e2cam.runtime.run import Run, RunSpec
from e2cam.runtime.runner import Runner


@dataclass(frozen=True)
class PruningCase:
    """All that a pruner may know. The gold answer is not in it."""

    question: str
    team: Team
    budget: AnyBudget
    rule: PruningRule
    seed: int
    like: Team | None = None  # what the explainer keeps
    averages: RoleAverages | None = None  # of the explainer's training labels
    encoder: Spec | None = None  # the explainer's

    def keep_best(self, scores: Scores, salt: str | None = None) -> Team:
        """Within the budget or, unless that is in percentages, as much as the explainer keeps."""
        salt = self.question if salt is None else salt
        if isinstance(self.budget, Budget):
            return prune(self.team, scores, self.budget, self.rule, salt)
        assert self.like is not None
        return prune_like(self.team, scores, self.like, self.rule, salt)


@runtime_checkable
class Strategy(Protocol):
    @property
    def name(self) -> str:
        """Equal for strategies that act alike, since stored evaluations are found by it."""

    async def run(self, spec: RunSpec, runner: Runner) -> Run:
        """Its team is the part that ran."""


class Pruner(Protocol):
    def prune(self, case: PruningCase) -> Team | Strategy: ...

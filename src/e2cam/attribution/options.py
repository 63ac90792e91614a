"""The settings of the two labelers of teams."""

import logging
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from e2cam.attribution.fast import FastLabeler
from e2cam.attribution.labels import Conditions, Derivation
from e2cam.attribution.paper import PaperLabeler
from e2cam.attribution.signed import Share, SignedRule
from e2cam.attribution.team_labeler import TeamLabeler
from e2cam.attribution.utility import NodeUtility, UtilityRule, Weight
from e2cam.graph.budget import BUDGET_GRID, Budget
from e2cam.graph.pruning import PruningRule
from e2cam.llm.calls import Sampling

_log = logging.getLogger(__name__)


class _Options(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    name: str
    repetitions: Annotated[int, Field(ge=1)] = 5


class PaperOptions(_Options):
    name: Literal["paper"] = "paper"
    paired: bool = False
    nodes: NodeUtility = UtilityRule.nodes
    alpha: Weight = UtilityRule.alpha
    beta: Weight = UtilityRule.beta
    normalise: Literal["graph_max", "none"] = UtilityRule.normalise
    scale_entropy: bool = UtilityRule.scale_entropy
    equivalence: Literal["answer", "correctness"] = UtilityRule.equivalence

    def labeler(
        self,
        dataset: str,
        llm: str,
        sampling: Sampling,
        seed: int,
        pruning: PruningRule = PruningRule(),
        budgets: tuple[Budget, ...] = BUDGET_GRID,
    ) -> PaperLabeler:
        _warn_if_alike(sampling, self.repetitions)
        conditions = Conditions(
            llm=llm, sampling=sampling, seed=seed, repetitions=self.repetitions, paired=self.paired
        )
        utility = UtilityRule(**self.model_dump(exclude={"name", "repetitions", "paired"}))
        return PaperLabeler(dataset, conditions, Derivation(utility, pruning, budgets))


class FastOptions(_Options):
    name: Literal["fast"] = "fast"
    joint: bool = True
    agent_weight: Share = SignedRule.agent_weight

    def labeler(
        self,
        dataset: str,
        llm: str,
        sampling: Sampling,
        seed: int,
        pruning: PruningRule = PruningRule(),
        budgets: tuple[Budget, ...] = BUDGET_GRID,
    ) -> TeamLabeler:
        _warn_if_alike(sampling, self.repetitions)
        conditions = Conditions(
            labeler="fast",
            llm=llm,
            sampling=sampling,
            seed=seed,
            repetitions=self.repetitions,
            paired=True,
            options=(("joint", self.joint),),
        )
        utility = SignedRule(self.agent_weight)
        return FastLabeler(dataset, conditions, Derivation(utility, pruning, budgets))


LabelerOptions = PaperOptions | FastOptions


def _warn_if_alike(sampling: Sampling, repetitions: int) -> None:
    if sampling.temperature == 0 and repetitions > 1:
        _log.warning("At temperature 0 the repetitions are alike. Set labeler.repetitions=1.")

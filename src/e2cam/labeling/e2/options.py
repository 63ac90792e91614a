"""The settings of the labelers of teams."""

import logging
from abc import abstractmethod
from typing import ClassVar, Literal

from pydantic import BaseModel

from e2cam.graph.budget import BUDGET_GRID, Budget
from e2cam.graph.pruning import PruningRule
from e2cam.hashing import digest
from e2cam.labeling.e2.fast import FastLabeler
from e2cam.labeling.e2.own import OwnLabeler
from e2cam.labeling.e2.paper import PaperLabeler
from e2cam.labeling.e2.team_labeler import TeamLabeler
from e2cam.labeling.labels import LabelProtocol, LabelRules
from e2cam.labeling.utility import NodeUtility, Share, SignedRule, UtilityRule, Weight
from e2cam.llm.calls import Sampling
from e2cam.plugins import Spec, build, code_digest
from e2cam.settings import Count, Section

_log = logging.getLogger(__name__)


class _Options(Section):
    _LABELER: ClassVar[type[TeamLabeler]]

    name: str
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
        rules = LabelRules(self._utility(), pruning, budgets)
        return self._LABELER(dataset, self.conditions(llm, sampling, seed), rules)

    @abstractmethod
    def conditions(self, llm: str, sampling: Sampling, seed: int) -> LabelProtocol: ...

    @abstractmethod
    def _utility(self) -> UtilityRule | SignedRule: ...


class PaperOptions(_Options):
    _LABELER = PaperLabeler

    name: Literal["paper"] = "paper"
    # True: share seeds, and so calls, between the intact team and each removal.
    paired: bool = False
    # Or removal, which also runs the team without each agent.
    nodes: NodeUtility = UtilityRule.nodes
    alpha: Weight = UtilityRule.alpha  # the weight of the task effect
    beta: Weight = UtilityRule.beta  # the weight of the change in entropy
    normalise: Literal["graph_max", "none"] = UtilityRule.normalise  # or none
    scale_entropy: bool = UtilityRule.scale_entropy  # divide by log M
    equivalence: Literal["answer", "correctness"] = UtilityRule.equivalence  # or correctness

    def conditions(self, llm: str, sampling: Sampling, seed: int) -> LabelProtocol:
        return LabelProtocol(
            llm=llm, sampling=sampling, seed=seed, repetitions=self.repetitions, paired=self.paired
        )

    def _utility(self) -> UtilityRule:
        return UtilityRule(**self.model_dump(exclude={"name", "repetitions", "paired"}))


class FastOptions(_Options):
    _LABELER = FastLabeler

    name: Literal["fast"] = "fast"
    joint: bool = True  # find redundant parts with joint removals, and keep one of each set
    # Of the agents' own answers, beside the final one; 0: they are not graded.
    agent_weight: Share = SignedRule.agent_weight

    def conditions(self, llm: str, sampling: Sampling, seed: int) -> LabelProtocol:
        return LabelProtocol(
            labeler="fast",
            llm=llm,
            sampling=sampling,
            seed=seed,
            repetitions=self.repetitions,
            paired=True,
            options=(("joint", self.joint),),
        )

    def _utility(self) -> SignedRule:
        return SignedRule(self.agent_weight)


class OwnOptions(BaseModel):
    """A labeler that a config names by `_target_`."""

    name: Literal["own"] = "own"
    spec: Spec

    def labeler(
        self, dataset: str, llm: str, sampling: Sampling, seed: int, *_: object
    ) -> TeamLabeler:
        return OwnLabeler(dataset, self.conditions(llm, sampling, seed), method=build(self.spec))

    def conditions(self, llm: str, sampling: Sampling, seed: int) -> LabelProtocol:
        """Labels from before an edit of its code are never mixed with new ones."""
        own = ("settings", digest(self.spec)[:12]), ("code", code_digest(self.spec))
        return LabelProtocol(
            labeler="own",
            llm=llm,
            sampling=sampling,
            seed=seed,
            repetitions=1,
            paired=True,
            options=own,
        )


LabelerOptions = PaperOptions | FastOptions

"""The `labeler` config group, for teams."""

import logging
from typing import Literal

from e2cam.attribution.labels import Conditions, Derivation
from e2cam.attribution.paper import PaperLabeler
from e2cam.attribution.utility import NodeUtility, UtilityRule, Weight
from e2cam.cli.settings import Count, Section
from e2cam.graph.budget import Budget
from e2cam.graph.pruning import PruningRule
from e2cam.llm.calls import Sampling

_log = logging.getLogger(__name__)


class LabelerSettings(Section):
    name: Literal["paper"]
    repetitions: Count
    paired: bool
    nodes: NodeUtility
    alpha: Weight
    beta: Weight
    normalise: Literal["graph_max", "none"]
    scale_entropy: bool
    equivalence: Literal["answer", "correctness"]

    def labeler(
        self,
        dataset: str,
        llm: str,
        sampling: Sampling,
        seed: int,
        pruning: PruningRule,
        budgets: tuple[Budget, ...],
    ) -> PaperLabeler:
        if sampling.temperature == 0 and self.repetitions > 1:
            _log.warning("At temperature 0 the repetitions are alike. Set labeler.repetitions=1.")
        conditions = Conditions(
            llm=llm, sampling=sampling, seed=seed, repetitions=self.repetitions, paired=self.paired
        )
        utility = UtilityRule(**self.model_dump(exclude={"name", "repetitions", "paired"}))
        return PaperLabeler(dataset, conditions, Derivation(utility, pruning, budgets))

"""The settings of the labelers of teams."""

import logging
from dataclasses import dataclass, fields
from typing import ClassVar, Literal

from pydantic import BaseModel

from e2cam.graph.budget import BUDGET_GRID, Budget
from e2cam.graph.pruning import PruningRule
from e2cam.hashing import digest
from e2cam.labeling.e2.fast import FastLabeler
from e2cam.labeling.e2.paper import PaperLabeler
from e2cam.labeling.e2.team_labeler import OwnLabeler, TeamLabeler
from e2cam.labeling.labels import LabelProtocol, LabelRules
from e2cam.labeling.utility import SignedRule, UtilityRule
from e2cam.llm.calls import Sampling
from e2cam.plugins import Spec, build, code_digest
from e2cam.settings import Count, checked

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Options:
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
        return self._LABELER(dataset, conditions, LabelRules(rule, pruning, budgets))


@checked
class PaperOptions(UtilityRule, _Options):
    name, _LABELER, _RULE = "paper", PaperLabeler, UtilityRule

    # True: share seeds, and so calls, between the intact team and each removal.
    paired: bool = False


@checked
class FastOptions(SignedRule, _Options):
    name, _LABELER, _RULE = "fast", FastLabeler, SignedRule

    joint: bool = True  # find redundant parts with joint removals, and keep one of each set


class OwnOptions(BaseModel):
    """A labeler that a config names by `_target_`."""

    name: Literal["own"] = "own"
    spec: Spec

    def labeler(
        self, dataset: str, llm: str, sampling: Sampling, seed: int, *_: object
    ) -> TeamLabeler:
        """Labels from before an edit of its code are never mixed with new ones."""
        conditions = LabelProtocol(
            labeler="own",
            llm=llm,
            sampling=sampling,
            seed=seed,
            repetitions=1,
            paired=True,
            options=(("settings", digest(self.spec)[:12]), ("code", code_digest(self.spec))),
        )
        return OwnLabeler(dataset, conditions, method=build(self.spec))


LabelerOptions = PaperOptions | FastOptions

"""Labels as training examples: what each budget keeps of each graph."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import ClassVar, TypeVar

from e2cam.errors import E2camError
from e2cam.explainer.options import EdgeTargets
from e2cam.graph.budget import Budget
from e2cam.graph.pruning import PruningRule, Scores, retention, top_k_chances
from e2cam.graph.team import Edge, Part, Team
from e2cam.graph.team_file import team_from_dict
from e2cam.hashing import digest, question_digest
from e2cam.labeling.cam.analysis import global_means
from e2cam.labeling.e2.allowance import WITH_SEARCH, first_pass
from e2cam.labeling.labels import Label
from e2cam.labeling.signed import NEUTRAL, SignedRule
from e2cam.labeling.utility import UtilityRule

_Part = TypeVar("_Part", str, Edge)
_KEEPER, _KEEPER_AT_MOST = 5.0, 40.0  # its weight in the loss
_GAIN = 4.0  # an effect of a quarter is a sure target, so one lucky run weighs no more than that
_EFFECT, _NO_EFFECT = 5.0, 0.5  # in the loss, so that a typical graph weighs about 1 an item


@dataclass(frozen=True)
class Example:
    question: str
    team: Team
    utilities: Scores
    llm: str
    neutral: ClassVar[float] = 0.0  # the utility of a part whose removal changed nothing

    @property
    def responsibility(self) -> Mapping[str, float]:
        return {}

    @property
    def weights(self) -> Scores:
        """Of each item in the loss. Items that are not listed weigh 1."""
        return Scores({}, {})

    @property
    def has_signal(self) -> bool:
        utilities = (*self.utilities.agents.values(), *self.utilities.edges.values())
        return any(u != self.neutral for u in utilities) or any(self.responsibility.values())

    @classmethod
    def from_label(cls, label: Label, rule: UtilityRule) -> "Example":
        measured = label.measurements()
        return cls(label.question, measured.team, rule.utilities(measured), label.conditions.llm)

    def targets(self, budget: Budget, rule: PruningRule, edge_targets: EdgeTargets) -> Scores:
        """Membership of the pruned team or, for `top_k` edges, of the edges before projection."""
        team, utilities = self.team, self.utilities
        kept = retention(team, utilities, budget, rule)
        if edge_targets == "subgraph":
            return kept
        edges = top_k_chances(team.edges, utilities.edges, rule.edges_kept(team, budget))
        return Scores(kept.agents, edges)


@dataclass(frozen=True)
class SignedExample(Example):
    """The utilities are soft targets, at every budget, so their noise averages out over graphs."""

    keepers: frozenset[Part] = frozenset()  # each is the one to keep of a redundant set
    searched: bool = True  # it had the calls to find them
    keeper_weight: float = _KEEPER
    neutral: ClassVar[float] = NEUTRAL

    @classmethod
    def of(cls, label: Label, rule: SignedRule) -> "SignedExample":
        measured = label.measurements()
        utilities, keepers = rule.utilities(measured), frozenset(measured.joint)
        team, calls = measured.team, label.allowance
        searched = calls is None or calls >= WITH_SEARCH * first_pass(team)
        return cls(label.question, team, utilities, label.conditions.llm, keepers, searched)

    def targets(self, budget: Budget, rule: PruningRule, edge_targets: EdgeTargets) -> Scores:
        return Scores(self._soft(self.utilities.agents), self._soft(self.utilities.edges))

    @property
    def weights(self) -> Scores:
        return Scores(
            {agent: self.keeper_weight for agent in self.team.agent_ids if agent in self.keepers},
            {edge: self.keeper_weight for edge in self.team.edges if edge in self.keepers},
        )

    def _soft(self, utilities: Mapping[_Part, float]) -> dict[_Part, float]:
        """Every effect in a graph holds the luck of one intact run, so their mean is taken off."""
        centre = fmean([NEUTRAL, *utilities.values()])  # the intact run counts as one of the runs
        soft = {p: min(1.0, max(0.0, NEUTRAL + _GAIN * (u - centre))) for p, u in utilities.items()}
        return soft | {part: 1.0 for part in soft if part in self.keepers}


def with_keepers_weighed(examples: Sequence[Example]) -> list[Example]:
    """A keeper speaks for the graphs that had no search, and no more, since some are by chance."""
    searched = [example.searched for example in examples if isinstance(example, SignedExample)]
    weight = min(_KEEPER_AT_MOST, _KEEPER * len(searched) / max(1, sum(searched)))
    return [
        replace(e, keeper_weight=weight) if isinstance(e, SignedExample) else e for e in examples
    ]


@dataclass(frozen=True)
class FeatureExample(Example):
    """A pipeline's graph. Its scores hold only what was measured, and the rest is masked."""

    label: Label

    @property
    def responsibility(self) -> Mapping[str, float]:
        return self.label.responsibilities

    @classmethod
    def of(cls, label: Label) -> "FeatureExample":
        effects = Scores(
            {node.id: node.effect for node in label.nodes if node.effect is not None},
            {edge.edge: edge.effect for edge in label.edges if edge.effect is not None},
        )
        return cls(label.question, team_from_dict(label.team), effects, label.conditions.llm, label)

    def targets(self, budget: Budget, rule: PruningRule, edge_targets: EdgeTargets) -> Scores:
        """Above a half where omitting a part hurts, and below where it helps, at any budget."""
        return self._of_effects(lambda e: (_EFFECT * max(e, 0) + _NO_EFFECT / 2) / _weight(e))

    @property
    def weights(self) -> Scores:
        """Most omissions change nothing, and at full weight they would drown the few that do."""
        return self._of_effects(_weight)

    def _of_effects(self, value: Callable[[float], float]) -> Scores:
        return Scores(
            {name: value(effect) for name, effect in self.utilities.agents.items()},
            {edge: value(effect) for edge, effect in self.utilities.edges.items()},
        )


def _weight(effect: float) -> float:
    return _EFFECT * abs(effect) + _NO_EFFECT


def feature_means(examples: Sequence[Example]) -> dict[str, dict[str, dict[str, float]]]:
    """The global rankings of each pipeline's graph."""
    graphs = defaultdict(list)
    for example in examples:
        if isinstance(example, FeatureExample):
            graphs[example.label.graph_id].append(example.label)
    return {graph: global_means(labels) for graph, labels in graphs.items()}


def split_by_task(
    examples: Sequence[Example], validation_share: float, seed: int
) -> tuple[list[Example], list[Example]]:
    """Training and validation examples. All graphs of one question fall on the same side."""
    tasks = sorted({question_digest(e.question) for e in examples}, key=lambda t: digest(seed, t))
    if len(tasks) < 2:
        raise E2camError(
            f"The labels cover {len(tasks)} task(s), and training needs at least 2, so that one "
            "can validate. Label more tasks."
        )
    held_out = set(tasks[: min(len(tasks) - 1, max(1, round(validation_share * len(tasks))))])
    return (
        [example for example in examples if question_digest(example.question) not in held_out],
        [example for example in examples if question_digest(example.question) in held_out],
    )

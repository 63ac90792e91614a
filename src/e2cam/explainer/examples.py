"""Labels as training examples: what each budget keeps of each graph."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from e2cam.attribution.labels import Label
from e2cam.attribution.utility import UtilityRule
from e2cam.errors import E2camError
from e2cam.explainer.options import EdgeTargets
from e2cam.graph.budget import Budget
from e2cam.graph.pruning import PruningRule, Scores, retention, top_k_chances
from e2cam.graph.team import Team
from e2cam.graph.team_file import graph_id, team_from_dict
from e2cam.hashing import digest, question_digest


@dataclass(frozen=True)
class Example:
    question: str
    team: Team
    utilities: Scores
    llm: str

    @property
    def responsibility(self) -> Mapping[str, float]:
        return {}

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
class FeatureExample(Example):
    """A pipeline's graph. Its scores hold only what was measured, and the rest is masked."""

    blame: Mapping[str, float]

    @property
    def responsibility(self) -> Mapping[str, float]:
        return self.blame

    @classmethod
    def of(cls, label: Label) -> "FeatureExample":
        effects = Scores(
            {node.id: node.effect for node in label.nodes if node.effect is not None},
            {edge.edge: edge.effect for edge in label.edges if edge.effect is not None},
        )
        blame = {n.id: n.responsibility for n in label.nodes if n.responsibility is not None}
        return cls(label.question, team_from_dict(label.team), effects, label.conditions.llm, blame)

    def targets(self, budget: Budget, rule: PruningRule, edge_targets: EdgeTargets) -> Scores:
        """The signed effect of omission, moved to between 0 and 1, whatever the budget."""
        return Scores(
            {name: (1 + effect) / 2 for name, effect in self.utilities.agents.items()},
            {edge: (1 + effect) / 2 for edge, effect in self.utilities.edges.items()},
        )


def feature_means(examples: Sequence[Example]) -> dict[str, dict[str, dict[str, float]]]:
    """For each pipeline's graph, the global rankings: each feature's mean, by measure."""
    seen: dict[tuple[str, str, str], list[float]] = defaultdict(list)
    for example in examples:
        if isinstance(example, FeatureExample):
            graph = graph_id(example.team)
            measures = {"responsibility": example.blame, "omission": example.utilities.agents}
            for measure, values in measures.items():
                for feature, value in values.items():
                    seen[graph, measure, feature].append(value)
    means: dict[str, dict[str, dict[str, float]]] = {}
    for (graph, measure, feature), found in seen.items():
        means.setdefault(graph, {}).setdefault(measure, {})[feature] = fmean(found)
    return means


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

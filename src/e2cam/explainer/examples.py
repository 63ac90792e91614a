"""Labels as training examples: what each budget keeps of each graph."""

from collections.abc import Sequence
from dataclasses import dataclass

from e2cam.attribution.labels import Label
from e2cam.attribution.utility import UtilityRule
from e2cam.errors import E2camError
from e2cam.explainer.options import EdgeTargets
from e2cam.graph.budget import Budget
from e2cam.graph.pruning import PruningRule, Scores, retention, top_k_chances
from e2cam.graph.team import Team
from e2cam.hashing import digest, question_digest


@dataclass(frozen=True)
class Example:
    question: str
    team: Team
    utilities: Scores
    llm: str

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

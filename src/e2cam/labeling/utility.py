"""E2-Explainer's utility, derived from raw outcomes with no LLM call."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import TYPE_CHECKING, Annotated, Literal, TypeVar

from pydantic import Field

from e2cam.errors import E2camError
from e2cam.graph.pruning import Scores
from e2cam.graph.team import Edge, Team
from e2cam.labeling.effects import semantic_entropy
from e2cam.tasks.task import Outcome

if TYPE_CHECKING:
    from e2cam.labeling.labels import Label

_Part = TypeVar("_Part", str, Edge)
NodeUtility = Literal["incident", "removal"]
Weight = Annotated[float, Field(ge=0, allow_inf_nan=False)]
DIGITS = 9  # utilities that differ only by float error must tie


@dataclass(frozen=True)
class UtilityRule:
    alpha: Weight = 0.8
    beta: Weight = 0.2
    nodes: NodeUtility = "incident"
    normalise: Literal["graph_max", "none"] = "graph_max"
    scale_entropy: bool = True
    equivalence: Literal["answer", "correctness"] = "answer"

    def utilities(self, label: "Label", team: Team) -> Scores:
        baseline, without = label.baseline, label.without
        edges = self._combine(baseline, {edge: without[edge] for edge in team.edges})
        if self.nodes == "incident":
            return Scores({a: _mean_incident(a, edges) for a in team.agent_ids}, edges)
        if len(team.agents) == 1:
            return Scores({team.agent_ids[0]: 0.0}, edges)
        if not (agents := {a: without[a] for a in team.agent_ids if a in without}):
            raise E2camError(
                "These labels did not remove agents. Label again with labeler.nodes=removal; "
                "the calls already stored are reused."
            )
        removed = self._combine(baseline, agents)
        return Scores({agent: removed.get(agent, 0.0) for agent in team.agent_ids}, edges)

    def entropy_change(self, baseline: Sequence[Outcome], without: Sequence[Outcome]) -> float:
        change = self._entropy(without) - self._entropy(baseline)
        scale = math.log(len(baseline)) if self.scale_entropy and len(baseline) > 1 else 1.0
        return round(change / scale, DIGITS)

    def _entropy(self, outcomes: Sequence[Outcome]) -> float:
        by_answer = self.equivalence == "answer"
        return semantic_entropy([o.answer_class if by_answer else o.correct for o in outcomes])

    def _combine(
        self, baseline: Sequence[Outcome], without: Mapping[_Part, Sequence[Outcome]]
    ) -> dict[_Part, float]:
        pairs = [(baseline[: len(outcomes)], outcomes) for outcomes in without.values()]
        task = self._normalised([_accuracy(intact) - _accuracy(o) for intact, o in pairs])
        semantic = self._normalised([self.entropy_change(*pair) for pair in pairs])
        return {
            part: round(min(1.0, self.alpha * lost + self.beta * unsettled), DIGITS)
            for part, lost, unsettled in zip(without, task, semantic, strict=True)
        }

    def _normalised(self, signal: list[float]) -> list[float]:
        clipped = [max(0.0, value) for value in signal]
        peak = max(clipped, default=0.0) if self.normalise == "graph_max" else 1.0
        return [value / (peak or 1.0) for value in clipped]


def _accuracy(outcomes: Sequence[Outcome]) -> float:
    return sum(outcome.value for outcome in outcomes) / len(outcomes)


def _mean_incident(agent_id: str, edges: Mapping[Edge, float]) -> float:
    incident = [value for edge, value in edges.items() if agent_id in (edge.source, edge.target)]
    return round(fmean(incident), DIGITS) if incident else 0.0

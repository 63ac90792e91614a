"""A part's effect and its utility, derived from a label's outcomes with no LLM call."""

import math
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from statistics import fmean
from typing import TYPE_CHECKING, Annotated, Literal, TypeVar

from pydantic import Field

from e2cam.errors import E2camError
from e2cam.graph.pruning import Scores
from e2cam.graph.team import Edge, Part, Team
from e2cam.tasks.task import Outcome

if TYPE_CHECKING:
    from e2cam.labeling.labels import Label

_Part = TypeVar("_Part", str, Edge)
NodeUtility = Literal["incident", "removal"]
Weight = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Share = Annotated[float, Field(ge=0, le=1)]
NEUTRAL = 0.5  # the signed utility of no effect
_DIGITS = 9  # utilities that differ only by float error must tie
_Z_95 = 1.959964


def task_effect(
    with_part: Sequence[float], without: Sequence[float], paired: bool
) -> tuple[float, float, float]:
    """The accuracy lost by a removal, from -1 to 1, and the two ends of its 95% interval.

    That is Bonett and Price's for paired runs, else Agresti and Caffo's. Both add pseudo-counts:
    with five runs, a plain interval often has no width at all.
    """
    runs = len(with_part)
    padded = runs + 2
    if paired:
        losses = [a - b for a, b in zip(with_part, without, strict=True)]
        broke, fixed = ((1 + sum(max(0, s * loss) for loss in losses)) / padded for s in (1, -1))
        centre = broke - fixed
        variance = (broke + fixed - centre**2) / padded
    else:
        before, after = (sum(with_part) + 1) / padded, (sum(without) + 1) / padded
        centre = before - after
        variance = (before * (1 - before) + after * (1 - after)) / padded
    margin = _Z_95 * math.sqrt(variance)
    value = (sum(with_part) - sum(without)) / runs
    return value, max(-1.0, centre - margin), min(1.0, centre + margin)


def semantic_entropy(classes: Sequence[Hashable]) -> float:
    """In nats. Counts are sorted, so that equal splits give exactly equal floats."""
    runs = len(classes)
    return sum(count / runs * math.log(runs / count) for count in sorted(Counter(classes).values()))


@dataclass(frozen=True)
class UtilityRule:
    """E2-Explainer's."""

    alpha: Weight = 0.8  # the weight of the task effect
    beta: Weight = 0.2  # the weight of the change in entropy
    nodes: NodeUtility = "incident"  # or removal, which also runs the team without each agent
    normalise: Literal["graph_max", "none"] = "graph_max"  # or none
    scale_entropy: bool = True  # divide by log M
    equivalence: Literal["answer", "correctness"] = "answer"  # or correctness

    def utilities(self, label: "Label", team: Team) -> Scores:
        baseline, without = label.baseline, label.without
        edges = self._combine(baseline, {edge: without[edge] for edge in team.edges})
        if self.nodes == "incident":
            return Scores({a: _mean_incident(a, edges) for a in team.agent_ids}, edges)
        agents = {agent: without[agent] for agent in team.agent_ids if agent in without}
        if not agents and len(team.agents) > 1:
            raise E2camError(
                "These labels did not remove agents. Label again with labeler.nodes=removal; "
                "the calls already stored are reused."
            )
        removed = self._combine(baseline, agents)
        return Scores({agent: removed.get(agent, 0.0) for agent in team.agent_ids}, edges)

    def entropy_change(self, baseline: Sequence[Outcome], without: Sequence[Outcome]) -> float:
        same = attrgetter("answer_class" if self.equivalence == "answer" else "correct")
        before, after = (semantic_entropy(list(map(same, runs))) for runs in (baseline, without))
        scale = math.log(len(baseline)) if self.scale_entropy and len(baseline) > 1 else 1.0
        return round((after - before) / scale, _DIGITS)

    def _combine(
        self, baseline: Sequence[Outcome], without: Mapping[_Part, Sequence[Outcome]]
    ) -> dict[_Part, float]:
        pairs = [(baseline[: len(outcomes)], outcomes) for outcomes in without.values()]
        task = self._normalised([_accuracy(intact) - _accuracy(o) for intact, o in pairs])
        semantic = self._normalised([self.entropy_change(*pair) for pair in pairs])
        return {
            part: round(min(1.0, self.alpha * lost + self.beta * unsettled), _DIGITS)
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
    return round(fmean(incident), _DIGITS) if incident else 0.0


def support_lost(part: Part, before: Outcome, after: Outcome) -> float:
    """The share of agents that a removal turns wrong, less the share that it turns right.

    One run gives one bit, and each agent's own answer gives several more, with no call. Only
    agents that are on both sides count: a removed one may be wrong itself, and still be needed.
    Where there are none to compare, the final answer stands for them.
    """
    if before.grades is not None and after.grades is not None:
        pairs = [(before.grades[a], now) for a, now in after.grades.items() if a in before.grades]
        if changes := [(a or 0) - (b or 0) for a, b in pairs if (a, b) != (None, None)]:
            return fmean(changes)
    elif isinstance(part, Edge) and before.support is not None and after.support is not None:
        return before.support - after.support
    return before.value - after.value


@dataclass(frozen=True)
class SignedRule:
    """The fast labeler's: the signed effect, moved to lie between 0 and 1."""

    # Of the agents' own answers, beside the final one; 0: they are not graded. Above a half, they
    # could outweigh a broken final answer.
    agent_weight: Share = 0.5

    def utilities(self, label: "Label", team: Team) -> Scores:
        baseline, without = label.baseline, label.without
        joint = {joint.part: label.joint_outcomes(joint) for joint in label.joint}

        def utility(part: Part) -> float:
            effect = self._effect(part, baseline, without.get(part, ()))
            if part in joint:
                effect = max(effect, self._effect(part, *joint[part]))
            return round(NEUTRAL + effect / 2, _DIGITS)

        return Scores({a: utility(a) for a in team.agent_ids}, {e: utility(e) for e in team.edges})

    def _effect(self, part: Part, baseline: Sequence[Outcome], without: Sequence[Outcome]) -> float:
        weight = self.agent_weight
        effects = [
            (1 - weight) * (a.value - b.value) + weight * support_lost(part, a, b)
            for a, b in zip(baseline, without, strict=False)  # a settled part has fewer runs
        ]
        return fmean(effects or [0.0])

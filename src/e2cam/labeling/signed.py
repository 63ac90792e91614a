"""The fast labeler's utility: the signed effect, with 0.5 for none."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from e2cam.graph.pruning import Scores
from e2cam.graph.team import Edge, Part, Team
from e2cam.labeling.utility import DIGITS
from e2cam.tasks.task import Outcome

if TYPE_CHECKING:
    from e2cam.labeling.labels import Label

NEUTRAL = 0.5
Share = Annotated[float, Field(ge=0, le=1)]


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
    # Of the agents' own answers. Above a half, they could outweigh a broken final answer.
    agent_weight: Share = 0.5

    def utilities(self, label: "Label", team: Team) -> Scores:
        baseline, without = label.baseline, label.without
        joint = {joint.part: label.joint_outcomes(joint) for joint in label.joint}

        def utility(part: Part) -> float:
            effect = self._effect(part, baseline, without.get(part, ()))
            if part in joint:
                effect = max(effect, self._effect(part, *joint[part]))
            return round(NEUTRAL + effect / 2, DIGITS)

        return Scores({a: utility(a) for a in team.agent_ids}, {e: utility(e) for e in team.edges})

    def _effect(self, part: Part, baseline: Sequence[Outcome], without: Sequence[Outcome]) -> float:
        weight = self.agent_weight
        effects = [
            (1 - weight) * (a.value - b.value) + weight * support_lost(part, a, b)
            for a, b in zip(baseline, without, strict=False)  # a settled part has fewer runs
        ]
        return fmean(effects or [0.0])

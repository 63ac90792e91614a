"""The fast labeler's utility: the signed effect, with 0.5 for none."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Annotated

from pydantic import Field

from e2cam.graph.pruning import Scores
from e2cam.labeling.utility import DIGITS, Measurements, Part
from e2cam.runtime.runner import Outcome

NEUTRAL = 0.5
Share = Annotated[float, Field(ge=0, le=1)]


@dataclass(frozen=True)
class SupportedOutcome(Outcome):
    """One run gives one bit. Grading each agent's own answer gives several more, with no call."""

    support: float  # the share that is right, of the agents that gave an answer


def support_of(outcome: Outcome) -> float:
    """Where the agents were not graded, the final answer stands for them."""
    return outcome.support if isinstance(outcome, SupportedOutcome) else float(outcome.correct)


@dataclass(frozen=True)
class SignedRule:
    agent_weight: Share = 0.9  # of the support, beside the final answer

    def utilities(self, measured: Measurements) -> Scores:
        def utility(part: Part, without: Sequence[Outcome]) -> float:
            effect = self._effect(measured.baseline, without)
            if joint := measured.joint.get(part):
                effect = max(effect, self._effect(joint.baseline, joint.outcomes))
            return round(NEUTRAL + effect / 2, DIGITS)

        return Scores(
            {a: utility(a, measured.without_agent.get(a, ())) for a in measured.team.agent_ids},
            {edge: utility(edge, outcomes) for edge, outcomes in measured.without_edge.items()},
        )

    def _effect(self, baseline: Sequence[Outcome], without: Sequence[Outcome]) -> float:
        pairs = zip(baseline, without, strict=False)  # a settled part has fewer runs
        return fmean([self._score(a) - self._score(b) for a, b in pairs] or [0.0])

    def _score(self, outcome: Outcome) -> float:
        return (1 - self.agent_weight) * outcome.correct + self.agent_weight * support_of(outcome)

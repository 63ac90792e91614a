"""The adaptive explainer, run against a model."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from e2cam.graph.budget import Adaptive
from e2cam.graph.team import Team
from e2cam.labeling.calls import Said
from e2cam.runtime.executor import Run, Trace
from e2cam.runtime.runner import Runner
from e2cam.runtime.stepwise import Stepwise

if TYPE_CHECKING:
    from e2cam.explainer.adaptive.policy import Decision
    from e2cam.explainer.trained import TrainedExplainer


@dataclass(frozen=True)
class AdaptiveStrategy:
    explainer: "TrainedExplainer"
    budget: Adaptive

    @property
    def name(self) -> str:
        return f"{self.explainer.card.weights_sha256} {self.budget}"

    async def run(self, run: Run, runner: Runner) -> tuple[Team, Trace]:
        ran, trace, _ = await self.explained(run, runner)
        return ran, trace

    async def explained(self, run: Run, runner: Runner) -> tuple[Team, Trace, list["Decision"]]:
        """With each decision, of which the last is to stop."""
        policy = self.explainer.policy(run.team, run.task.statement)
        threshold, left = self.explainer.threshold(self.budget), self.budget.max_steps
        talk, decisions = Stepwise(run, runner), list["Decision"]()
        while True:
            state = {
                turn: Said.of(reply, talk.answers[turn]) for turn, reply in talk.replies.items()
            }
            decisions.append(decision := policy.decide(state, threshold, left))
            if decision.answer and not decision.step:
                return *talk.ended_with(talk.replies[decision.answer].text), decisions
            await talk.take(decision.step)
            left = left and left - 1

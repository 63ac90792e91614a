"""The adaptive explainer, run against a model."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from e2cam.explainer.scope import rates_of
from e2cam.graph.budget import Adaptive
from e2cam.graph.team import Team
from e2cam.hashing import digest
from e2cam.proxy.transcript import Gate
from e2cam.runtime.run import Run, RunSpec
from e2cam.runtime.runner import Executor, Prices, Runner
from e2cam.runtime.threads import computed

if TYPE_CHECKING:
    from e2cam.explainer.policy import Decision, Policy
    from e2cam.explainer.trained import TrainedExplainer


@dataclass(frozen=True)
class AdaptiveStrategy:
    explainer: "TrainedExplainer"
    budget: Adaptive

    @property
    def name(self) -> str:
        live = (digest(gauge.savings) for gauge in self.explainer.live_gauges)
        return " ".join([self.explainer.card.weights_sha256, str(self.budget), *live])

    async def run(self, spec: RunSpec, runner: Runner) -> Run:
        if spec.team.program:
            return await runner.run(spec, self.gate(spec.team, spec.task.statement, runner.prices))
        return (await self.explained(spec, runner))[0]

    def gate(self, team: Team, question: str, prices: Prices) -> Gate:
        """For a program, which orders its own calls. A service must not keep every policy."""
        policy = self.explainer.policy.__wrapped__(team, question, rates_of(team, prices))
        return partial(computed, policy.admits, self.explainer.threshold(self.budget, team, prices))

    async def explained(self, spec: RunSpec, runner: Runner) -> tuple[Run, list["Decision"]]:
        """With each decision, of which the last is to stop."""
        threshold = self.explainer.threshold(self.budget, spec.team, runner.prices)
        rates, talk = rates_of(spec.team, runner.prices), Executor(spec, runner.speak)
        policy = await computed(self.explainer.policy, spec.team, spec.task.statement, rates)
        decisions = await follow(policy, talk, threshold, self.budget.max_steps)
        assert decisions[-1].answer
        return talk.ended_with(talk.calls[decisions[-1].answer].reply.text), decisions


async def follow(
    policy: "Policy", talk: Executor, threshold: float, max_steps: int | None
) -> list["Decision"]:
    """A step in which every call failed does not count, so that others can still answer."""
    decisions, left = list["Decision"](), max_steps
    while True:
        decisions.append(decision := await computed(policy.decide, talk.calls, threshold, left))
        if decision.answer and not decision.step:
            return decisions
        await talk.take(decision.step)
        if left and not decision.step.keys() <= talk.failures.keys():
            left -= 1

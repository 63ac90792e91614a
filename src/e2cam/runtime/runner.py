"""Runs teams, each agent on its own model, and grades their answers."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated

from pydantic import Field

from e2cam.graph.price import Price
from e2cam.graph.team import Team
from e2cam.llm.calls import Sampling
from e2cam.llm.client import LLM
from e2cam.runtime.executor import DECIDER, Run, Trace, execute
from e2cam.tasks.grading.grader import Grader

DEFAULT_BACKEND = "default"
_IF_ANY = Field(exclude_if=lambda value: value is None)


@dataclass(frozen=True)
class Outcome:
    """One graded run, as labels and evaluation records store it."""

    answer: str | None
    answer_class: str
    correct: bool
    tokens: int
    cut_off: int
    # Each agent's own last answer, or None where it gave none. The first labels had only a share.
    grades: Annotated[dict[str, bool | None] | None, _IF_ANY] = None
    support: Annotated[float | None, _IF_ANY] = None


@dataclass(frozen=True)
class Runner:
    llm: LLM
    sampling: Sampling
    grader: Grader
    others: Mapping[str, "Runner"] = field(default_factory=dict)  # named back ends
    model: str = ""
    price: Price | None = None

    def on(self, backend: str) -> "Runner":
        return self if backend == DEFAULT_BACKEND else self.others[backend]

    def at_temperature(self, temperature: float) -> "Runner":
        others = {name: other.at_temperature(temperature) for name, other in self.others.items()}
        sampling = replace(self.sampling, temperature=temperature)
        return replace(self, sampling=sampling, others=others)

    @cached_property
    def by_model(self) -> dict[str, "Runner"]:
        """An agent's `model` may name a back end, or the model that one serves."""
        return {other.model: other for other in self.others.values()} | dict(self.others)

    async def trace(self, run: Run) -> Trace:
        return await execute(run, self.llm, self.sampling, self.by_model, self.grader)

    async def run(self, run: Run) -> tuple[Outcome, Trace]:
        trace = await self.trace(run)
        grade = await self.grader.grade(run.task, trace.answer)
        outcome = Outcome(
            grade.extracted, grade.answer_class, grade.correct, trace.tokens, trace.cut_off
        )
        return outcome, trace

    def prices(self, team: Team) -> dict[str, Price] | None:
        """Of each agent and the decider, or None unless all are known."""
        prices = {DECIDER: self.price} if team.calls_decider else {}
        for agent in team.agents:
            host = self if agent.model in (None, self.model) else self.by_model.get(agent.model)
            prices[agent.id] = agent.price or (host.price if host else None)
        known = {speaker: price for speaker, price in prices.items() if price}
        return known if len(known) == len(prices) else None

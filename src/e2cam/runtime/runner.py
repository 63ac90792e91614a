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
from e2cam.runtime.executor import DECIDER, Run, Trace, Usage, depth, execute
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
    # In an evaluation: the tokens of each agent and of "(decider)", and the calls in sequence.
    usage: Annotated[dict[str, Usage] | None, _IF_ANY] = None
    money: Annotated[float | None, _IF_ANY] = None
    steps: Annotated[int | None, _IF_ANY] = None

    @property
    def share_right(self) -> float | None:
        """Of the agents that gave an answer."""
        grades = [grade for grade in (self.grades or {}).values() if grade is not None]
        return sum(grades) / len(grades) if grades else self.support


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
        return await self._graded(run, trace), trace

    async def accounted(self, run: Run, trace: Trace, ran: Team | None = None) -> Outcome:
        """With its costs. `ran` is the team behind the trace, where a strategy chose that."""
        usage, prices = trace.usage, self._prices(run.team) | self._prices(ran or run.team)
        spent = [p.of(u.input, u.output) for a, u in usage.items() if (p := prices[a])]
        return replace(
            await self._graded(run, trace),
            usage={agent or "(decider)": own for agent, own in usage.items()},
            money=sum(spent) if len(spent) == len(usage) else None,
            steps=trace.steps or depth(ran or run.team),
        )

    async def _graded(self, run: Run, trace: Trace) -> Outcome:
        grade = await self.grader.grade(run.task, trace.answer)
        return Outcome(
            grade.extracted, grade.answer_class, grade.correct, trace.tokens, trace.cut_off
        )

    def _prices(self, team: Team) -> dict[str, Price | None]:
        prices = {DECIDER: self.price}
        for agent in team.agents:
            host = self if agent.model in (None, self.model) else self.by_model.get(agent.model)
            prices[agent.id] = agent.price or (host.price if host else None)
        return prices

"""Runs teams, each agent on its own model, and grades their answers."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated

from pydantic import Field

from e2cam.graph.price import Price
from e2cam.graph.team import Team
from e2cam.llm.backend import CallFailedError
from e2cam.llm.calls import Sampling
from e2cam.llm.client import LLM
from e2cam.runtime.executor import DECIDER, Run, Trace, Usage, execute, in_steps
from e2cam.tasks.grading.answers import extract_answer
from e2cam.tasks.grading.grader import Grader
from e2cam.tasks.task import Grade, Task

DEFAULT_BACKEND = "default"
Prices = Mapping[str | None, Price | None]  # by the `model` that an agent may name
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
    score: Annotated[float | None, _IF_ANY] = None  # a user's grader's, between 0 and 1
    f1: Annotated[float | None, _IF_ANY] = None  # of a span's tokens

    @property
    def value(self) -> float:
        return self.correct if self.score is None else self.score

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
    reference: str | None = None  # the whole team's answer, in place of a gold one

    async def judging_by(self, whole: Run) -> "Runner":
        """Where the task has no gold answer, one that grades by agreement with this run."""
        if not self.grader.needs_reference(whole.task):
            return self
        if (answer := extract_answer(whole.task, (await self.trace(whole)).answer)) is None:
            raise CallFailedError("no_answer", "The whole team gave no answer to agree with.")
        return replace(self, reference=answer)

    async def grade(self, task: Task, reply: str) -> Grade:
        return await self.grader.grade(task, reply, self.reference)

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

    @cached_property
    def prices(self) -> Prices:
        hosts = [(None, self), (self.model, self), *self.by_model.items()]
        return {model: host.price for model, host in hosts}

    async def trace(self, run: Run) -> Trace:
        return await execute(run, self.llm, self.sampling, self.by_model, self.grader)

    async def run(self, run: Run) -> tuple[Outcome, Trace]:
        trace = await self.trace(run)
        return await self._graded(run, trace), trace

    async def accounted(self, run: Run, trace: Trace, ran: Team | None = None) -> Outcome:
        """With its costs. `ran` is the team behind the trace, where a strategy chose that."""
        return replace(
            await self._graded(run, trace),
            usage={agent or "(decider)": own for agent, own in trace.usage.items()},
            money=self.money(trace, ran or run.team),
            steps=trace.steps or len(in_steps(ran or run.team)),
        )

    def money(self, trace: Trace, team: Team) -> float | None:
        """None unless every model that was asked has a price."""
        usage, prices = trace.usage, prices_of(team, self.prices)
        spent = [p.of(u.input, u.output) for a, u in usage.items() if (p := prices[a])]
        return sum(spent) if len(spent) == len(usage) else None

    async def _graded(self, run: Run, trace: Trace) -> Outcome:
        grade = await self.grade(run.task, trace.answer)
        return Outcome(
            grade.extracted,
            grade.answer_class,
            grade.correct,
            trace.tokens,
            trace.cut_off,
            score=grade.score,
            f1=grade.f1,
        )


def prices_of(team: Team, prices: Prices) -> dict[str, Price | None]:
    """Each agent's own, or else that of its model. The decider's is under DECIDER."""
    own = {agent.id: agent.price or prices.get(agent.model) for agent in team.agents}
    return own | {DECIDER: prices.get(None)}

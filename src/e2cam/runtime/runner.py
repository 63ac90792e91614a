"""Runs teams, each agent on its own model, and grades their answers."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import cast

from e2cam.graph.team import Team
from e2cam.llm.backend import CallFailedError
from e2cam.llm.calls import Completion, Price, Sampling
from e2cam.llm.client import LLM
from e2cam.runtime.executor import Executor, inbox_of, request_of
from e2cam.runtime.functions import FunctionRequest
from e2cam.runtime.run import DECIDER, Run, RunSpec, Turn
from e2cam.runtime.running_code import complete_running_code, run_examples
from e2cam.tasks.grading.answers import extract_answer
from e2cam.tasks.grading.grader import Grader
from e2cam.tasks.task import Outcome, Task

DEFAULT_BACKEND = "default"
Prices = Mapping[str | None, Price | None]  # by the `model` that an agent may name


@dataclass(frozen=True)
class Runner:
    llm: LLM
    sampling: Sampling
    grader: Grader
    others: Mapping[str, "Runner"] = field(default_factory=dict)  # named back ends
    model: str = ""
    prices: Prices = field(default_factory=dict)
    # Users' functions have a client of their own, so a slow tool keeps no slot of the model's busy.
    functions: LLM | None = None
    reference: str | None = None  # the whole team's answer, in place of a gold one

    async def judging_by(self, whole: RunSpec) -> "Runner":
        """Where the task has no gold answer, one that grades by agreement with this run."""
        if not self.grader.needs_reference(whole.task):
            return self
        if (answer := extract_answer(whole.task, (await self.run(whole)).answer)) is None:
            raise CallFailedError("no_answer", "The whole team gave no answer to agree with.")
        return replace(self, reference=answer)

    async def grade(self, task: Task, reply: str) -> Outcome:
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

    async def run(self, spec: RunSpec, gate: object = None) -> Run:
        """Every labeler and evaluation gets its whole runs here, whatever produces them."""
        if spec.team.program and spec.team.program.run:
            return cast(Run, await spec.team.program.run(spec, self, gate))
        return await Executor(spec, self.speak).take_all()

    async def speak(self, spec: RunSpec, turn: Turn, heard: Mapping[Turn, str]) -> Completion:
        """One turn of an agent, or of the decider. A model with no back end is asked of `llm`."""
        team, host = spec.team, self
        agent = None if turn[0] == DECIDER else team.agent(turn[0])
        if agent and agent.model and agent.model in self.by_model:
            host, agent = self.by_model[agent.model], replace(agent, model=None)
        inbox = inbox_of(team, heard, turn[1])
        request = request_of(team, agent, spec.task, inbox, host.sampling, spec.seed(*turn))
        if self.functions and isinstance(request, FunctionRequest):
            return await self.functions.complete(request)
        if not (agent and agent.runs_code):
            return await host.llm.complete(request)
        run_code = partial(run_examples, spec.task, self.grader)
        reply, report = await complete_running_code(
            request, host.llm.complete, run_code, agent.runs_code, list(heard.values())
        )
        return replace(reply, text=reply.text + report.text)

    async def measure(self, spec: RunSpec) -> tuple[Outcome, Run]:
        run = await self.run(spec)
        return await self.outcome(spec.task, run), run

    async def outcome(self, task: Task, run: Run) -> Outcome:
        return replace(await self.grade(task, run.answer), tokens=run.tokens, cut_off=run.cut_off)

    async def accounted(self, task: Task, run: Run) -> Outcome:
        """With the costs that an evaluation reports."""
        usage: dict[str, dict[str, int]] = {}
        for call in (call for call in run.calls if call.reply.is_counted):
            own = usage.setdefault(call.agent or "(decider)", {"input": 0, "output": 0})
            own["input"] += call.reply.prompt_tokens
            own["output"] += call.reply.completion_tokens
        outcome, steps = await self.outcome(task, run), run.steps or len(run.levels)
        return replace(outcome, usage=usage, money=self.money(run), steps=steps)

    def money(self, run: Run) -> float | None:
        """None unless every call has a price and a count of tokens."""
        prices = prices_of(run.team, self.prices)
        spent = [
            price.of(
                call.reply.prompt_tokens, call.reply.completion_tokens, call.reply.cached_tokens
            )
            for call in run.calls
            if call.reply.is_counted and (price := prices.get(call.agent))
        ]
        return sum(spent) if len(spent) == len(run.calls) else None


def prices_of(team: Team, prices: Prices) -> dict[str, Price | None]:
    """Each agent's own, or else that of its model. The decider's is under DECIDER."""
    own = {agent.id: agent.price or prices.get(agent.model) for agent in team.agents}
    return own | {DECIDER: prices.get(None)}

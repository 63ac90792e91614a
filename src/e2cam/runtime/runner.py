"""Runs a team: the Executor orders its turns, and the Runner has a model speak each of them."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, cast

from e2cam.graph.team import Agent, Team
from e2cam.hashing import derive_seed
from e2cam.llm.backend import CallFailedError
from e2cam.llm.calls import Completion, Price, Request, Sampling
from e2cam.llm.client import LLM
from e2cam.runtime import functions
from e2cam.runtime.concurrency import settle
from e2cam.runtime.prompts import Message, only_reports, prompt_of
from e2cam.runtime.run import DECIDER, Call, Run, RunSpec, Step, Turn, senders_by_turn
from e2cam.runtime.running_code import complete_running_code, run_examples
from e2cam.tasks.grading.answers import extract_answer
from e2cam.tasks.grading.grader import Grader
from e2cam.tasks.task import Outcome, Task

DEFAULT_BACKEND = "default"
Prices = Mapping[str | None, Price | None]  # by the `model` that an agent may name
Speak = Callable[[RunSpec, Turn, Mapping[Turn, str]], Awaitable[Completion]]  # given what it hears
_SILENCE = Completion("", "stop", 0, 0)


class Executor:
    """One run under way. If any call fails, so does the run.

    With `spares_voters`, a turn that fails is silent, unless the team cannot do without it. That
    is for serving alone: in a measurement it would pass for the removal of an agent.
    """

    def __init__(self, spec: RunSpec, speak: Speak, spares_voters: bool = False) -> None:
        functions.require_code(spec.team)
        self._spec, self._speak = spec, speak
        self._spares = spares_voters and spec.team.output is None
        self.calls: dict[Turn, Call] = {}  # those of `failures` are silent
        self.failures: dict[Turn, CallFailedError] = {}
        self.steps: list[Step] = []

    async def take_all(self, with_answers: bool = False) -> Run:
        """Each agent starts once its inputs are ready.

        Only `with_answers` is each call's answer read, since that costs more than all the rest.
        """
        spec, team, senders = self._spec, self._spec.team, senders_by_turn(self._spec.team)

        async def take(turn: Turn) -> Call:
            for sender in senders[turn]:
                await turns[sender]
            self.calls[turn] = await self._call(turn, senders[turn], with_answers)
            return self.calls[turn]

        turns = {turn: asyncio.create_task(take(turn)) for turn in senders}
        # In an order that timing cannot change.
        self.calls = dict(zip(turns, await settle(turns.values()), strict=True))
        if team.calls_decider:
            return Run(team, self._spoken, self.calls[DECIDER, 0].reply.text)
        last_words = self._said([(agent, team.rounds - 1) for agent in team.agent_ids])
        answer = own_answer(team, spec.task, last_words, spec.seed(None, 0)) if last_words else ""
        return Run(team, self._spoken, answer)

    async def take(self, step: Step) -> None:
        calls = await settle(self._call(turn, senders, True) for turn, senders in step.items())
        self.calls.update(zip(step, calls, strict=True))
        self.steps.append(step)

    def ended_with(self, answer: str) -> Run:
        """The steps that were taken, as a run of the part of the team that took them."""
        team, spoke = self._spec.team, {agent for agent, _ in self.calls}
        read = {(s, a, i != j) for step in self.steps for (a, i), of in step.items() for s, j in of}
        edges = [edge for edge in team.edges if (edge.source, edge.target, edge.temporal) in read]
        agents = [agent for agent in team.agents if agent.id in spoke]
        ran = Team(agents or team.agents[:1], edges, rounds=team.rounds)
        return Run(ran, self._spoken, answer, len(self.steps))

    @property
    def _spoken(self) -> tuple[Call, ...]:
        return tuple(call for turn, call in self.calls.items() if turn not in self.failures)

    def _said(self, turns: Sequence[Turn]) -> dict[Turn, str]:
        return {turn: self.calls[turn].reply.text for turn in turns if turn not in self.failures}

    async def _call(self, turn: Turn, senders: Sequence[Turn], with_answer: bool) -> Call:
        heard = self._said(senders)
        try:
            if turn[0] == DECIDER and senders and not heard:
                raise self.failures[senders[0]]
            reply = await self._speak(self._spec, turn, heard)
        except CallFailedError as error:
            if not self._spares or turn[0] in self._spec.team.pinned:
                raise
            self.failures[turn], reply = error, _SILENCE
        team, task, name = self._spec.team, self._spec.task, turn[0]
        # As in labels: an agent that was asked for no answer has none read into its reply.
        with_answer = with_answer and (
            name == DECIDER or not only_reports(team, team.agent(name), task)
        )
        answer = extract_answer(task, reply.text) if with_answer else None
        return Call(*turn, tuple(heard), reply, answer)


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
        team, host, seed = spec.team, self, spec.seed(*turn)
        agent = None if turn[0] == DECIDER else team.agent(turn[0])
        if agent and agent.model and agent.model in self.by_model:
            host, agent = self.by_model[agent.model], replace(agent, model=None)
        request = request_of(team, agent, turn[1], spec.task, heard, host.sampling, seed)
        if self.functions and isinstance(request, functions.FunctionRequest):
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
        prices, spent = prices_of(run.team, self.prices), 0.0
        for call in run.calls:
            if not ((reply := call.reply).is_counted and (price := prices.get(call.agent))):
                return None
            spent += price.of(reply.prompt_tokens, reply.completion_tokens, reply.cached_tokens)
        return spent


def request_of(
    team: Team,
    agent: Agent | None,
    round_index: int,
    task: Task,
    heard: Mapping[Turn, str],
    sampling: Sampling,
    seed: int,
) -> Request:
    """The call that an agent makes or, for None, that the decider makes."""
    inbox = tuple(
        Message(sender, team.agent(sender).role, text, index < round_index)
        for (sender, index), text in heard.items()
    )
    prompt = prompt_of(team, agent, task, inbox)
    if function := agent.function if agent else team.decider_function:
        chat = [dict(vars(message)) for message in prompt]
        turn = functions.Turn(agent.id if agent else None, task.statement, inbox, seed, chat)
        return functions.function_request(function, (turn,), functions.read_reply, seed)
    if agent and agent.sampling:
        own: dict[str, Any] = dict(agent.sampling)
        sampling = replace(sampling, **own)
    return Request(prompt, sampling, seed, model=agent.model if agent else None, affinity=task.id)


def own_answer(team: Team, task: Task, last_words: Mapping[Turn, str], seed: int) -> str:
    """Of a team that calls no decider."""
    if team.output:
        return last_words[team.output, team.rounds - 1]
    return vote(task, [*last_words.values()], seed)


def vote(task: Task, replies: Sequence[str], seed: int) -> str:
    """A reply with the commonest answer. Ties fall by the seed, never by an agent's position."""
    answers = [extract_answer(task, reply) for reply in replies]
    tally = Counter(answer for answer in answers if answer is not None)
    winner = max(tally, key=lambda a: (tally[a], derive_seed(seed, a)), default=None)
    return replies[answers.index(winner)]


def prices_of(team: Team, prices: Prices) -> dict[str, Price | None]:
    """Each agent's own, or else that of its model. The decider's is under DECIDER."""
    own = {agent.id: agent.price or prices.get(agent.model) for agent in team.agents}
    return own | {DECIDER: prices.get(None)}

"""Takes a team's turns: all of them, or those that a strategy chooses as the run unfolds."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from e2cam.graph.team import Agent, Team
from e2cam.hashing import derive_seed
from e2cam.llm.backend import CallFailedError
from e2cam.llm.calls import Completion, Request, Sampling
from e2cam.runtime.concurrency import settle
from e2cam.runtime.functions import require_code, turn_request
from e2cam.runtime.prompts import Delivery, agent_prompt, decider_prompt, only_reports
from e2cam.runtime.run import DECIDER, Call, Run, RunSpec, Step, Turn
from e2cam.tasks.grading.answers import extract_answer
from e2cam.tasks.task import Task

Case = tuple[Task, Team]
Speak = Callable[[RunSpec, Turn, Mapping[Turn, str]], Awaitable[Completion]]  # given what it hears
_SILENCE = Completion("", "stop", 0, 0)


@lru_cache(maxsize=512)
def senders_by_turn(team: Team) -> dict[Turn, tuple[Turn, ...]]:
    """Every turn of a run, each after those that it hears."""
    senders = {
        (agent.id, index): tuple(
            (edge.source, index - edge.temporal)
            for edge in team.edges_into(agent.id)
            if index >= edge.temporal
        )
        for index in range(team.rounds)
        for agent in team.speaking_order
    }
    if team.calls_decider:
        senders[DECIDER, 0] = tuple((agent, team.rounds - 1) for agent in team.agent_ids)
    return senders


class Executor:
    """One run under way. If any call fails, so does the run.

    With `spares_voters`, a turn that fails is silent, unless the team cannot do without it. That
    is for serving alone: in a measurement it would pass for the removal of an agent.
    """

    def __init__(self, spec: RunSpec, speak: Speak, spares_voters: bool = False) -> None:
        require_code(spec.team)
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


def inbox_of(team: Team, heard: Mapping[Turn, str], round_index: int = 0) -> list[Delivery]:
    return [Delivery(team.agent(name), text, i < round_index) for (name, i), text in heard.items()]


def request_of(
    team: Team,
    agent: Agent | None,
    task: Task,
    inbox: Sequence[Delivery],
    sampling: Sampling,
    seed: int,
) -> Request:
    """The call that an agent makes or, for None, that the decider makes."""
    if agent:
        prompt, function = agent_prompt(team, agent, task, inbox), agent.function
    else:
        prompt, function = decider_prompt(team.decider, task, inbox), team.decider_function
    if function:
        return turn_request(function, agent, task, inbox, prompt, seed)
    if agent and agent.sampling:
        own: dict[str, Any] = dict(agent.sampling)
        sampling = replace(sampling, **own)
    return Request(prompt, sampling, seed, model=agent.model if agent else None, affinity=task.id)


def own_answer(team: Team, task: Task, last_words: Mapping[Turn, str], seed: int) -> str:
    """Of a team that calls no decider."""
    if team.output:
        return last_words[team.output, team.rounds - 1]
    return vote(task, inbox_of(team, last_words), seed)


def vote(task: Task, ballots: Sequence[Delivery], seed: int) -> str:
    """A reply with the commonest answer. Ties fall by the seed, never by an agent's position."""
    answers = [extract_answer(task, ballot.text) for ballot in ballots]
    tally = Counter(answer for answer in answers if answer is not None)
    winner = max(tally, key=lambda a: (tally[a], derive_seed(seed, a)), default=None)
    return ballots[answers.index(winner)].text

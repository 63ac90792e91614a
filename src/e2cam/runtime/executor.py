"""Runs a team on a task. An intervention is simply a smaller team."""

from collections import Counter, defaultdict
from collections.abc import Awaitable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any, Protocol

from e2cam.graph.team import Agent, Team
from e2cam.hashing import derive_seed
from e2cam.llm.calls import Reply, Request, Sampling
from e2cam.runtime.concurrency import run_graph
from e2cam.runtime.functions import require_code, turn_request
from e2cam.runtime.prompts import Delivery, agent_prompt, decider_prompt
from e2cam.runtime.running_code import complete_running_code, run_examples
from e2cam.tasks.grading.answers import extract_answer
from e2cam.tasks.grading.grader import Grader
from e2cam.tasks.task import Task

DECIDER = ""  # in place of an id, which no agent's can be
Case = tuple[Task, Team]
Turn = tuple[str, int]  # an agent's id and a round, from 0


class Completer(Protocol):
    async def complete(self, request: Request) -> Reply: ...


class Host(Protocol):
    """A back end other than the job's own."""

    @property
    def llm(self) -> Completer: ...

    @property
    def sampling(self) -> Sampling: ...


@dataclass(frozen=True)
class Run:
    """Runs with equal `stream` are paired: an agent has the same seed in all of them.

    A paired agent that hears the same messages makes the same call, which the store answers. So
    removing an edge costs only the calls downstream of it.
    """

    team: Team
    task: Task
    stream: tuple[str | int, ...]

    @property
    def calls(self) -> int:
        return self.team.calls

    def seed(self, agent_id: str | None, round_index: int) -> int:
        """The decider has no id, and its seed does not depend on the number of rounds."""
        return derive_seed(self.stream, self.task.id, agent_id, round_index)


@dataclass(frozen=True)
class Usage:
    """Tokens."""

    input: int
    output: int


@dataclass(frozen=True)
class Trace:
    replies: Mapping[Turn, Reply]
    verdict: Reply | None  # the decider's, where the team calls one
    answer: str  # the reply to grade
    steps: int | None = None  # of calls, one after another, where a strategy chose them

    @property
    def tokens(self) -> int:
        """What the run would cost without the call store."""
        return sum(reply.tokens for reply in self.turns.values())

    @property
    def usage(self) -> dict[str, Usage]:
        """By agent, over all rounds. The decider's is under DECIDER."""
        usage: dict[str, Usage] = {}
        for (agent, _), reply in self.turns.items():
            so_far = usage.get(agent, Usage(0, 0))
            usage[agent] = Usage(
                so_far.input + reply.prompt_tokens, so_far.output + reply.completion_tokens
            )
        return usage

    @property
    def cut_off(self) -> int:
        return sum(reply.cut_off for reply in self.turns.values())

    @property
    def turns(self) -> Mapping[Turn, Reply]:
        """The decider's too."""
        return {**self.replies, (DECIDER, 0): self.verdict} if self.verdict else self.replies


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


@lru_cache(maxsize=512)
def in_steps(team: Team) -> list[Mapping[Turn, Sequence[Turn]]]:
    """The turns of a whole run, grouped by the longest chain of calls that each waits for."""
    depths: dict[Turn, int] = {}
    steps = defaultdict[int, dict[Turn, tuple[Turn, ...]]](dict)
    for turn, senders in senders_by_turn(team).items():
        depths[turn] = 1 + max((depths[sender] for sender in senders), default=0)
        steps[depths[turn]][turn] = senders
    return list(steps.values())


async def execute(
    run: Run,
    llm: Completer,
    sampling: Sampling,
    hosts: Mapping[str, Host] | None = None,
    grader: Grader | None = None,
) -> Trace:
    """Each agent starts once its inputs are ready. If any call fails, so does the run.

    `hosts` serve some of the agents' models. Any other model is asked of `llm`. Code runs in
    the sandbox of `grader`.
    """
    team, senders = run.team, senders_by_turn(run.team)
    require_code(team)

    async def speak(turn: Turn, turns: Mapping[Turn, Awaitable[Reply]]) -> Reply:
        heard = {sender: (await turns[sender]).text for sender in senders[turn]}
        return await ask(run, turn, heard, llm, sampling, hosts, grader)

    replies = await run_graph(((a, i) for i in range(team.rounds) for a in team.agent_ids), speak)
    last_words = {turn: reply.text for turn, reply in replies.items() if turn[1] == team.rounds - 1}
    if not team.calls_decider:
        return Trace(replies, None, own_answer(team, run.task, last_words, run.seed(None, 0)))
    verdict = await ask(run, (DECIDER, 0), last_words, llm, sampling)
    return Trace(replies, verdict, verdict.text)


async def ask(
    run: Run,
    turn: Turn,
    heard: Mapping[Turn, str],
    llm: Completer,
    sampling: Sampling,
    hosts: Mapping[str, Host] | None = None,
    grader: Grader | None = None,
) -> Reply:
    """One turn of an agent, or of the decider."""
    name, round_index = turn
    agent = None if name == DECIDER else run.team.agent(name)
    seed = run.seed(agent.id if agent else None, round_index)
    if agent and agent.model and hosts and (host := hosts.get(agent.model)):
        agent, llm, sampling = replace(agent, model=None), host.llm, host.sampling
    inbox = inbox_of(run.team, heard, round_index)
    request = request_of(run.team, agent, run.task, inbox, sampling, seed)
    if not (agent and agent.runs_code):
        return await llm.complete(request)
    run_code = partial(run_examples, run.task, grader)
    reply, report = await complete_running_code(
        request, llm.complete, run_code, agent.runs_code, list(heard.values())
    )
    return replace(reply, text=reply.text + report.text)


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

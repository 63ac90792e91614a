"""Runs a team on a task. An intervention is simply a smaller team."""

from collections import Counter
from collections.abc import Awaitable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from e2cam.graph.team import VOTE, Agent, Team
from e2cam.hashing import derive_seed
from e2cam.llm.calls import Reply, Request, Sampling
from e2cam.runtime.concurrency import run_graph
from e2cam.runtime.functions import require_code, turn_request
from e2cam.runtime.prompts import Delivery, agent_prompt, decider_prompt
from e2cam.tasks.grading.answers import extract_answer
from e2cam.tasks.task import Task

Case = tuple[Task, Team]
_Turn = tuple[str, int]  # an agent's id and a round, from 0


class Completer(Protocol):
    async def complete(self, request: Request) -> Reply: ...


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
class Trace:
    replies: Mapping[_Turn, Reply]
    verdict: Reply | None  # the decider's, unless the team votes
    answer: str  # the reply to grade

    @property
    def tokens(self) -> int:
        """What the run would cost without the call store."""
        return sum(reply.tokens for reply in self._all_replies)

    @property
    def cut_off(self) -> int:
        return sum(reply.cut_off for reply in self._all_replies)

    @property
    def _all_replies(self) -> list[Reply]:
        return [*self.replies.values(), *([self.verdict] if self.verdict else [])]


async def execute(run: Run, llm: Completer, sampling: Sampling) -> Trace:
    """Each agent starts once its inputs are ready. If any call fails, so does the run."""
    team, task = run.team, run.task
    require_code(team)

    async def speak(turn: _Turn, turns: Mapping[_Turn, Awaitable[Reply]]) -> Reply:
        agent, round_index, inbox = team.agent(turn[0]), turn[1], []
        for edge in team.edges_into(agent.id):
            if (sent_in := round_index - edge.temporal) >= 0:
                reply = await turns[edge.source, sent_in]
                inbox.append(Delivery(team.agent(edge.source), reply.text, edge.temporal))
        seed = run.seed(agent.id, round_index)
        return await llm.complete(request_of(team, agent, task, inbox, sampling, seed))

    replies = await run_graph(((a, i) for i in range(team.rounds) for a in team.agent_ids), speak)

    last_words = [Delivery(a, replies[a.id, team.rounds - 1].text) for a in team.agents]
    decider_seed = run.seed(None, 0)
    if team.decider == VOTE:
        return Trace(replies, None, vote(task, last_words, decider_seed))
    verdict = await llm.complete(request_of(team, None, task, last_words, sampling, decider_seed))
    return Trace(replies, verdict, verdict.text)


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
        prompt, function = agent_prompt(agent, task, inbox), agent.function
    else:
        prompt, function = decider_prompt(team.decider, task, inbox), team.decider_function
    if function:
        return turn_request(function, agent, task, inbox, prompt, seed)
    return Request(prompt, sampling, seed, affinity=task.id)


def vote(task: Task, ballots: Sequence[Delivery], seed: int) -> str:
    """A reply with the commonest answer. Ties fall by the seed, never by an agent's position."""
    answers = [extract_answer(task, ballot.text) for ballot in ballots]
    tally = Counter(answer for answer in answers if answer is not None)
    winner = max(tally, key=lambda a: (tally[a], derive_seed(seed, a)), default=None)
    return ballots[answers.index(winner)].text

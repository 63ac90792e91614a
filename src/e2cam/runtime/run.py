"""A run is a graph of calls. A team, a pipeline and a user's program each produce one."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from e2cam.graph.team import Team
from e2cam.hashing import derive_seed
from e2cam.llm.calls import Completion
from e2cam.tasks.task import Task

DECIDER = ""  # in place of an id, which no agent's can be
Case = tuple[Task, Team]
Turn = tuple[str, int]  # an agent's id, and how often it has spoken before: in a team, the round
Step = Mapping[Turn, Sequence[Turn]]  # turns that are taken together, and what each reads


@dataclass(frozen=True)
class Call:
    agent: str
    nth: int  # from 0
    read: tuple[Turn, ...]  # earlier calls of the same run
    reply: Completion
    # Equal for replies that agree. It is read only where a call is graded or a choice rests on it.
    answer: str | None = None
    correct: bool | None = None  # None where it was not graded

    @property
    def turn(self) -> Turn:
        return self.agent, self.nth


@dataclass(frozen=True)
class Run:
    """What happened, which may be less than the team allows. Only `calls` says who spoke."""

    team: Team
    calls: tuple[Call, ...]  # each after those that it read
    answer: str = ""  # the reply to grade; empty where there is none, or none yet
    steps: int | None = None  # of calls in sequence, where a strategy chose them

    @property
    def by_turn(self) -> dict[Turn, Call]:
        return {call.turn: call for call in self.calls}

    @property
    def tokens(self) -> int | None:
        """What it would cost without the call store. None if that of any call is unknown."""
        replies = [call.reply for call in self.calls]
        return sum(r.tokens for r in replies) if all(r.is_counted for r in replies) else None

    @property
    def cut_off(self) -> int:
        return sum(call.reply.cut_off for call in self.calls)

    @property
    def levels(self) -> list[Step]:
        """The turns, grouped by the longest chain of calls that each waited for."""
        depths, levels = dict[Turn, int](), defaultdict[int, dict[Turn, Sequence[Turn]]](dict)
        for call in self.calls:
            depths[call.turn] = 1 + max((depths[turn] for turn in call.read), default=0)
            levels[depths[call.turn]][call.turn] = call.read
        return list(levels.values())


@dataclass(frozen=True)
class RunSpec:
    """What to run. A mask is a smaller team.

    Runs with equal `stream` are paired: an agent has the same seed in all of them. If it also
    hears the same messages it makes the same call, which the store answers. So removing an edge
    costs only the calls downstream of it.
    """

    team: Team
    task: Task
    stream: tuple[str | int, ...]

    def seed(self, agent_id: str | None, nth: int) -> int:
        """The decider has no id, and its seed does not depend on the number of rounds."""
        return derive_seed(self.stream, self.task.id, agent_id or None, nth)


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

"""Paired runs of the parts of a team, and the calls that they take, counted before any is sent."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache, reduce
from itertools import count
from operator import or_

from e2cam.errors import E2camError
from e2cam.graph.team import Edge, Part, Team
from e2cam.graph.team_file import graph_id
from e2cam.hashing import digest
from e2cam.labeling.labels import MeasuredRun
from e2cam.runtime.concurrency import all_or_none
from e2cam.runtime.executor import Case, senders_by_turn
from e2cam.runtime.prompts import only_reports
from e2cam.runtime.run import DECIDER, Call, RunSpec, Turn, call_names
from e2cam.runtime.runner import Runner
from e2cam.tasks.task import Outcome, Task

# In first passes. A search for redundancy is of no use unless it can be finished and confirmed, so
# under a tight max_calls a few graphs get enough for that, and the others only their first pass.
WITH_SEARCH = 4
_LEAST_ON_AVERAGE = 1.25


def removable_agents(team: Team) -> list[str]:
    """Neither a team's only agent, nor the one that gives its answer, nor a program's routers."""
    fixed = team.pinned if team.program else [team.output]
    return [agent for agent in team.agent_ids if agent not in fixed and len(team.agents) > 1]


def parts_of(team: Team) -> list[Part]:
    return [*removable_agents(team), *team.edges]


def calls_taken(runs: Iterable[MeasuredRun], paired: bool) -> int:
    """From an empty call store. Runs share a call where its seed and all it reads are equal."""
    taken = set()
    for run in runs:
        seeds, said = (run.repetition, paired or run.removed), {c.turn: c.reply for c in run.calls}
        taken |= {(seeds, c.turn, *((t, said[t].text) for t in c.read)) for c in run.calls}
    return len(taken)


class PairedRuns:
    """The seeds are those of the paper's paired protocol, so the two share their calls."""

    def __init__(
        self, task: Task, team: Team, runner: Runner, seed: int, grades_agents: bool
    ) -> None:
        self._task, self._team, self._runner, self._seed = task, team, runner, seed
        self._grades_agents = grades_agents
        self._reporters = {agent.id for agent in team.agents if only_reports(team, agent, task)}
        self._graded: dict[Call, Call] = {}
        self._runs: dict[tuple[int, tuple[Part, ...]], MeasuredRun] = {}

    @property
    def measured(self) -> tuple[MeasuredRun, ...]:
        """In an order that timing cannot change."""
        order = sorted(self._runs, key=lambda key: (key[0], len(key[1]), str(key[1])))
        return tuple(self._runs[key] for key in order)

    async def run(self, team: Team, repetition: int, searched: bool = False) -> Outcome:
        """Of any part of the whole team."""
        key = repetition, self._team.lacking_in(team)
        if key not in self._runs:
            spec = RunSpec(team, self._task, ("label", self._seed, repetition))
            outcome, run = await self._runner.measure(spec)
            if self._grades_agents:
                if new := [call for call in run.calls if call not in self._graded]:
                    await all_or_none(map(self._grade, new))
                run = replace(run, calls=tuple(self._graded[call] for call in run.calls))
                last = {call.agent: call for call in run.calls if call.agent != DECIDER}
                grades = {a: None if c.answer is None else c.correct for a, c in last.items()}
                outcome = replace(outcome, grades=grades if run.answer else None)  # it broke
            self._runs[key] = MeasuredRun.of(key[1], repetition, outcome, run)
        elif searched:
            return self._runs[key].outcome
        if self._runs[key].searched != searched:
            self._runs[key] = self._runs[key].model_copy(update={"searched": searched})
        return self._runs[key].outcome

    async def _grade(self, call: Call) -> None:
        if call.agent in self._reporters:  # it was asked for no answer, so none is read into it
            self._graded[call] = replace(call, answer=None, correct=False)
            return
        grade = await self._runner.grade(self._task, call.reply.text)
        self._graded[call] = replace(call, answer=grade.answer, correct=grade.correct)


class CallQuota:
    """Stored calls count too, so the same limit always buys the same runs."""

    def __init__(self, calls: int) -> None:
        self._limit = calls
        self._spent: set[tuple[int, str]] = set()

    def spend(self, teams: Iterable[Team], repetition: int) -> bool:
        """Pay for a run of each team, or for none if that would pass the limit."""
        new = {(repetition, call) for team in teams for call in _calls(team)} - self._spent
        if len(self._spent) + len(new) > self._limit:
            return False
        self._spent |= new
        return True


def share_out(cases: Sequence[Case], max_calls: int, searches: bool) -> dict[tuple[str, str], int]:
    """The calls of each leading case, by task and graph. More graphs come before more passes."""
    shares, total = dict[tuple[str, str], int](), 0
    for task, team in cases:
        cost = first_pass(team)
        if not shares and cost > max_calls:
            raise E2camError(
                f"max_calls={max_calls} is too few: the first graph takes {cost}. Raise it."
            )
        if shares and total + cost > max_calls / (_LEAST_ON_AVERAGE if searches else 1):
            break
        shares[task.id, graph_id(team)], total = cost, total + cost
    spare = max_calls - total
    for name in sorted(shares, key=digest):
        cost = shares[name]
        extra = cost * (max_calls - total) // total
        if searches:
            extra = min(spare, max(extra, cost * (WITH_SEARCH - 1)))
        shares[name], spare = cost + extra, spare - extra
    return shares


@lru_cache(maxsize=256)
def first_pass(team: Team, removes_agents: bool = True) -> int:
    """The calls of the team and of the team without each part. Equal replies make them fewer.

    Paired runs share a call where the same messages lead up to it. Each message is a bit, since
    building a team for each of a thousand parts is too slow.
    """
    senders, bits = senders_by_turn(team), (1 << n for n in count())
    inboxes = {turn: [(sender, next(bits)) for sender in heard] for turn, heard in senders.items()}
    carried = defaultdict[Part | None, int](int)
    for turn, inbox in inboxes.items():
        for (source, index), bit in inbox:
            carried[source] |= bit
            carried[Edge(source, turn[0], index < turn[1])] |= bit
    calls = set[tuple[Turn, int]]()
    for part in (None, *(parts_of(team) if removes_agents else team.edges)):
        gone, behind = carried[part], dict[Turn, int]()
        for turn, inbox in inboxes.items():
            if turn[0] != part:
                behind[turn] = reduce(or_, [b | behind[s] for s, b in inbox if not b & gone], 0)
        calls.update(behind.items())
    mending = {agent.id: agent.runs_code for agent in team.agents}
    return sum(1 + mending.get(agent, 0) for (agent, _), _ in calls)


@lru_cache(maxsize=512)
def _calls(team: Team) -> list[str]:
    """With the turns that an agent may take to mend its code."""
    turns = {agent.id: agent.runs_code for agent in team.agents}
    names = call_names(senders_by_turn(team))
    named = ((name, turns.get(agent, 0)) for (agent, _), name in names.items())
    return [name + "+" * turn for name, more in named for turn in range(1 + more)]

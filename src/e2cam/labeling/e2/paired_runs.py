"""Paired runs of the parts of a team, and the calls that they take, counted before any is sent."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache, lru_cache
from math import inf

from e2cam.graph.team import Edge, Mask, Part, Team
from e2cam.labeling.labels import MeasuredRun
from e2cam.runtime.concurrency import all_or_none
from e2cam.runtime.prompts import only_reports
from e2cam.runtime.run import DECIDER, Call, Run, RunSpec, Turn, senders_by_turn
from e2cam.runtime.runner import Runner
from e2cam.tasks.task import Outcome


def parts_of(team: Team) -> list[Part]:
    """That can go: not a team's only agent, the one that answers, or a program's routers."""
    fixed = team.pinned if team.program else [team.output]
    return [*(a for a in team.agent_ids if a not in fixed and len(team.agents) > 1), *team.edges]


class CallQuota:
    """Stored calls count too, so the same limit always buys the same runs."""

    def __init__(self, team: Team, limit: float = inf) -> None:
        self._senders, self._limit = senders_by_turn(team), limit
        self._mending = {agent.id: agent.runs_code for agent in team.agents}
        self._numbers: dict[object, int] = {}  # of each turn, with the calls that it reads
        self._calls = cache(self._calls_under)
        self.spent: set[tuple[int, int, int]] = set()

    def spend(self, masks: Iterable[Mask], repetition: int) -> bool:
        """Pay for a run under each mask, or for none if that would pass the limit."""
        new = {(repetition, *call) for mask in masks for call in self._calls(mask)} - self.spent
        if is_affordable := len(self.spent) + len(new) <= self._limit:
            self.spent |= new
        return is_affordable

    def _calls_under(self, mask: Mask) -> list[tuple[int, int]]:
        """Paired runs share a call where the same calls lead up to it. Mending code adds more."""
        cut = {(part.source, part.target, part.temporal) for part in mask if isinstance(part, Edge)}
        numbers: dict[Turn, int] = {}
        for (agent, nth), senders in self._senders.items():
            if agent not in mask:
                heard = (s for s in senders if (s[0], agent, s[1] < nth) not in cut)
                call = agent, nth, *(numbers[sender] for sender in heard if sender in numbers)
                numbers[agent, nth] = self._numbers.setdefault(call, len(self._numbers))
        return [(n, k) for (a, _), n in numbers.items() for k in range(1 + self._mending.get(a, 0))]


@lru_cache(maxsize=256)
def first_pass(team: Team, removes_agents: bool = True) -> int:
    """The calls of the team and of the team without each part. Equal replies make them fewer."""
    quota, parts = CallQuota(team), parts_of(team) if removes_agents else team.edges
    quota.spend([(), *((part,) for part in parts)], 0)
    return len(quota.spent)


def calls_taken(runs: Iterable[MeasuredRun], paired: bool) -> int:
    """From an empty call store. Runs share a call where its seed and all it reads are equal."""
    taken = set()
    for run in runs:
        seeds = run.repetition, paired or str(run.removed)
        said = {call.turn: call.reply.text for call in run.calls}
        taken |= {(seeds, c.agent, c.nth, c.read, *map(said.get, c.read)) for c in run.calls}
    return len(taken)


class PairedRuns:
    """Of one team on one task. Each is made once, and `spec` gives it by team and repetition."""

    def __init__(
        self, team: Team, spec: Callable[[Team, int], RunSpec], runner: Runner, grades_agents: bool
    ) -> None:
        self.team, self._spec, self._runner = team, spec, runner
        self._grades_agents, self._without = grades_agents, cache(team.without)
        self._task = task = spec(team, 0).task
        self._reporters = {agent.id for agent in team.agents if only_reports(team, agent, task)}
        self._grades: dict[str, Outcome] = {}  # by reply
        self._runs: dict[tuple[Mask, int], tuple[Outcome, Run]] = {}
        self._fair: set[tuple[Mask, int]] = set()  # which a pass asked for, and not just the search

    @property
    def measured(self) -> tuple[MeasuredRun, ...]:
        """In an order that timing cannot change."""
        keys = sorted(self._runs, key=lambda key: (key[1], len(key[0]), str(key[0])))
        return tuple(MeasuredRun.of(*k, *self._runs[k], searched=k not in self._fair) for k in keys)

    async def run(self, mask: Mask, repetition: int, searched: bool = False) -> Outcome:
        key = mask, repetition
        if not searched:
            self._fair.add(key)
        if key not in self._runs:
            result = await self._runner.measure(self._spec(self._without(mask), repetition))
            self._runs[key] = await self._graded(*result) if self._grades_agents else result
        return self._runs[key][0]

    async def _graded(self, outcome: Outcome, run: Run) -> tuple[Outcome, Run]:
        """An agent that was asked for no answer has none read into its reply."""
        texts = [call.reply.text for call in run.calls if call.agent not in self._reporters]
        if new := [text for text in texts if text not in self._grades]:
            verdicts = await all_or_none(self._runner.grade(self._task, text) for text in new)
            self._grades.update(zip(new, verdicts, strict=True))

        def graded(call: Call) -> Call:
            if call.agent in self._reporters:
                return Call(call.agent, call.nth, call.read, call.reply, None, False)
            grade = self._grades[call.reply.text]
            return Call(call.agent, call.nth, call.read, call.reply, grade.answer, grade.correct)

        run = replace(run, calls=tuple(map(graded, run.calls)))
        own = (call for call in run.calls if call.agent != DECIDER)  # the last of each holds
        grades = {call.agent: None if call.answer is None else call.correct for call in own}
        return replace(outcome, grades=grades if run.answer else None), run  # with none, it broke

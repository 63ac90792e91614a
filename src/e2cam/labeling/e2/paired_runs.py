"""Paired runs of the parts of one team on one task."""

from collections.abc import Iterable
from dataclasses import replace

from e2cam.graph.team import Part, Team
from e2cam.labeling.labels import MeasuredRun
from e2cam.runtime.concurrency import all_or_none
from e2cam.runtime.prompts import only_reports
from e2cam.runtime.run import DECIDER, Call, RunSpec
from e2cam.runtime.runner import Runner
from e2cam.tasks.task import Outcome, Task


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

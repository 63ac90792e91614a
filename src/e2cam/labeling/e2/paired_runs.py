"""Paired runs of the parts of one team on one task."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace

from e2cam.graph.team import Part, Team
from e2cam.labeling.calls import Call, Said, call_names, calls_taken
from e2cam.runtime.concurrency import all_or_none
from e2cam.runtime.executor import Run, Trace
from e2cam.runtime.runner import Outcome, Runner
from e2cam.tasks.task import Grade, Task


def removable_agents(team: Team) -> list[str]:
    """Neither a team's only agent, nor the one that gives its answer."""
    return [agent for agent in team.agent_ids if agent != team.output and len(team.agents) > 1]


def parts_of(team: Team) -> list[Part]:
    return [*removable_agents(team), *team.edges]


def without(team: Team, parts: Collection[Part]) -> Team:
    agents = [agent for agent in team.agent_ids if agent not in parts]
    return team.keeping(agents, (edge for edge in team.edges if edge not in parts))


class PairedRuns:
    """The seeds are those of the paper's paired protocol, so the two share their calls."""

    def __init__(self, task: Task, runner: Runner, seed: int, grades_agents: bool) -> None:
        self._task, self._runner, self._seed = task, runner, seed
        self._grades_agents = grades_agents
        self._grades: dict[str, Grade] = {}
        self._calls = defaultdict[int, dict[str, Call]](dict)
        self.taken: set[object] = set()

    def calls(self, repetitions: int) -> tuple[dict[str, Call], ...]:
        """By repetition and name. They are known only where agents are graded."""
        known = range(repetitions if self._grades_agents else 0)
        return tuple(dict(sorted(self._calls[index].items())) for index in known)

    async def run(self, team: Team, repetition: int) -> tuple[Outcome, Trace]:
        run = Run(team, self._task, ("label", self._seed, repetition))
        outcome, trace = await self._runner.run(run)
        self.taken |= calls_taken(run, trace)
        if not self._grades_agents:
            return outcome, trace
        replies, calls, names = trace.turns, self._calls[repetition], call_names(team)
        if texts := {reply.text for reply in replies.values()} - self._grades.keys():
            await all_or_none(map(self._grade, texts))
        for turn, (name, heard) in names.items():
            if name not in calls:
                grade = self._grades[replies[turn].text]
                calls[name] = Call(
                    *turn, heard, Said.of(replies[turn], grade.extracted), grade.correct
                )
        last = {agent: calls[names[agent, team.rounds - 1][0]] for agent in team.agent_ids}
        grades = {a: None if call.said.answer is None else call.correct for a, call in last.items()}
        return replace(outcome, grades=grades), trace

    async def _grade(self, reply: str) -> None:
        self._grades[reply] = await self._runner.grade(self._task, reply)

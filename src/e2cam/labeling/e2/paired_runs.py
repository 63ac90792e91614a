"""Paired runs of the parts of one team on one task."""

from collections.abc import Collection

from e2cam.graph.team import Team
from e2cam.labeling.signed import SupportedOutcome
from e2cam.labeling.utility import Part
from e2cam.runtime.concurrency import all_or_none
from e2cam.runtime.executor import Run, Trace
from e2cam.runtime.runner import Outcome, Runner
from e2cam.tasks.task import Grade, Task


def parts_of(team: Team) -> list[Part]:
    """All that can be removed. A team's only agent cannot."""
    return [*(team.agent_ids if len(team.agents) > 1 else ()), *team.edges]


def without(team: Team, parts: Collection[Part]) -> Team:
    agents = [agent for agent in team.agent_ids if agent not in parts]
    return team.keeping(agents, (edge for edge in team.edges if edge not in parts))


class PairedRuns:
    """The seeds are those of the paper's paired protocol, so the two share their calls."""

    def __init__(self, task: Task, runner: Runner, seed: int, grades_agents: bool) -> None:
        self._task, self._runner, self._seed = task, runner, seed
        self._grades_agents = grades_agents
        self._grades: dict[str, Grade] = {}

    async def run(self, team: Team, repetition: int) -> tuple[Outcome, Trace]:
        run = Run(team, self._task, ("label", self._seed, repetition))
        outcome, trace = await self._runner.run(run)
        if not self._grades_agents:
            return outcome, trace
        replies = [trace.replies[agent, team.rounds - 1].text for agent in team.agent_ids]
        await all_or_none(map(self._grade, set(replies) - self._grades.keys()))
        grades = [self._grades[reply] for reply in replies]
        right = [grade.correct for grade in grades if grade.extracted is not None]
        support = sum(right) / len(right) if right else float(outcome.correct)
        return SupportedOutcome(**vars(outcome), support=round(support, 6)), trace

    async def _grade(self, reply: str) -> None:
        self._grades[reply] = await self._runner.grader.grade(self._task, reply)

"""Dealing a task's documents among a team's agents."""

from dataclasses import replace

from e2cam.errors import E2camError
from e2cam.graph.team import Team
from e2cam.hashing import digest
from e2cam.tasks.task import Task


def dealt(team: Team, task: Task) -> Team:
    """Evenly, by a shuffle that the task's id seeds. Agents get the texts, and never the marks.

    A team that was dealt these documents before stays as it is, however it has been pruned.
    """
    if not (texts := [document.shown for document in task.documents]):
        return team
    if held := {text for agent in team.agents for text in agent.documents}:
        if not held.issubset(texts):
            raise E2camError(
                f"Task {task.id} has documents to deal, and the team holds others already. "
                "Remove `documents` from its agents."
            )
        return team
    order = sorted(range(len(texts)), key=lambda index: digest("deal", task.id, index))
    agents = (
        replace(agent, documents=tuple(texts[i] for i in order[place :: len(team.agents)]))
        for place, agent in enumerate(team.agents)
    )
    return replace(team, agents=tuple(agents))

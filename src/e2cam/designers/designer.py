"""The interface of everything that proposes a team."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from e2cam.errors import E2camError
from e2cam.graph.team import Team
from e2cam.graph.team_file import read_team
from e2cam.runtime.dealing import dealt
from e2cam.runtime.executor import Case
from e2cam.runtime.roles import with_role_prompts
from e2cam.tasks.task import Task


class Designer(Protocol):
    def propose(self, task: Task, draw: int = 0) -> Team:
        """A team with every prompt spelled out; the same one for the same task and draw."""


@dataclass(frozen=True)
class FixedTeam:
    team: Team

    @classmethod
    def from_file(cls, path: Path) -> "FixedTeam":
        team = read_team(path)
        try:
            return cls(with_role_prompts(team))
        except E2camError as error:
            raise E2camError(f"{path}: {error}") from error

    def propose(self, task: Task, draw: int = 0) -> Team:
        return self.team


def pinning(cases: Sequence[Case], keep: Sequence[str]) -> Sequence[Case]:
    """Each team pins those parts that it has. A part that none has is refused."""
    teams = {team: team for _, team in cases} if keep else {}
    for part in keep:
        errors = []
        for team in teams:
            try:
                teams[team] = teams[team].pinning([part])
            except E2camError as error:
                errors.append(error)
        if errors and len(errors) == len(teams):
            raise errors[0]
    return [(task, teams[team]) for task, team in cases] if keep else cases


def propose_all(designer: Designer, tasks: list[Task], graphs: int) -> list[Case]:
    """Up to `graphs` distinct teams for each task. Equal teams are one object, to save memory."""
    shared: dict[Team, Team] = {}
    return [
        (task, dealt(shared.setdefault(team, team), task))
        for task in tasks
        for team in dict.fromkeys(designer.propose(task, draw) for draw in range(graphs))
    ]


def spelled_out(team: Team) -> Team:
    """From code, as it would come back from a file, so its graph id and its calls are the same."""
    require_team(team)
    for agent in team.agents:
        if not all(name and name == name.strip() for name in (agent.id, agent.role)):
            raise E2camError(
                f"Agent {agent.id!r} needs an id and a role with no space at the ends."
            )
    agents = tuple(replace(agent, prompt=agent.prompt.strip()) for agent in team.agents)
    return with_role_prompts(replace(team, agents=agents))


def require_team(team: object) -> None:
    if not isinstance(team, Team):
        raise E2camError(
            f"Expected a Team, and got a {type(team).__name__}. Make one with e2cam.read_team, "
            "e2cam.Team, or an importer such as e2cam.from_langgraph."
        )

"""What `topology=` chooses: the base class, and the teams that a file or code gives."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import Field

from e2cam.errors import E2camError
from e2cam.graph.team import Team
from e2cam.graph.team_file import graph_id, read_team
from e2cam.io.bundled import TEAMS
from e2cam.plugins import build, code_digest
from e2cam.runtime.roles import dealt, with_role_prompts
from e2cam.runtime.run import Case
from e2cam.settings import Count, UserPath, checked, part
from e2cam.tasks.task import Task


class Topology:
    name: str
    graphs: int = 1  # teams for each task

    @property
    def title(self) -> str:
        """The name in labels and results."""
        return self.name

    def propose(self, task: Task, draw: int = 0) -> Team:
        """A team with every prompt spelled out; the same one for the same task and draw."""
        raise NotImplementedError

    def cases(self, tasks: list[Task]) -> list[Case]:
        return propose_all(self.propose, tasks, self.graphs)


@checked
class TeamFile(Topology):
    name = "file"

    path: UserPath

    @property
    def title(self) -> str:
        return self.path.stem

    def cases(self, tasks: list[Task]) -> list[Case]:
        team = self.read()
        return [(task, dealt(team, task)) for task in tasks]

    def read(self) -> Team:
        team = read_team(self.path)
        try:
            return with_role_prompts(team)
        except E2camError as error:
            raise E2camError(f"{self.path}: {error}") from error


@checked
class RecordedTeam(Topology):
    """Five recorded models of the data set, which vote."""

    name: Literal["even", "uneven"]

    def cases(self, tasks: list[Task]) -> list[Case]:
        dataset = tasks[0].id.partition("/")[0]
        if not (path := TEAMS / f"{dataset}_{self.name}.yaml").exists():
            raise E2camError(
                f"topology={self.name} is for dataset=gsm8k, math or mmlu_pro. For other tasks, "
                f"give a file of {TEAMS} as topology.path."
            )
        return TeamFile(path).cases(tasks)


@checked
class OwnTopology(Topology):
    """A team or a designer from code, or a user's designer that a config names."""

    name = "own"

    called: str
    source: dict[str, Any]  # what its teams depend on
    designer: Annotated[Any, Field(exclude=True)]
    graphs: Count = 1

    @property
    def title(self) -> str:
        return self.called

    def propose(self, task: Task, draw: int = 0) -> Team:
        if isinstance(self.designer, Team):
            return self.designer
        return spelled_out(self.designer.propose(replace(task, answer="", documents=()), draw))


def _own(value: Any) -> Topology:
    if isinstance(value, dict):
        spec = {key: item for key, item in value.items() if key != "graphs"}
        designer, source = build(spec), spec | {"code": code_digest(spec)}
        return OwnTopology(type(designer).__name__, source, designer, value.get("graphs", 1))
    if hasattr(value, "propose"):
        return OwnTopology(type(value).__name__, {}, value)
    team = spelled_out(value)
    return OwnTopology("team", {"graph_id": graph_id(team)}, team)


AnyTopology = Annotated[Topology, part(Topology, _own)]


def pinning(cases: Sequence[Case], keep: Sequence[str]) -> Sequence[Case]:
    """Each team pins those parts that it has. A part that none has is refused."""
    teams = {team: team for _, team in cases} if keep else {}
    for name in keep:
        errors = []
        for team in teams:
            try:
                teams[team] = teams[team].pinning([name])
            except E2camError as error:
                errors.append(error)
        if errors and len(errors) == len(teams):
            raise errors[0]
    return [(task, teams[team]) for task, team in cases] if keep else cases


def propose_all(propose: Callable[[Task, int], Team], tasks: list[Task], graphs: int) -> list[Case]:
    """Up to `graphs` distinct teams for each task. Equal teams are one object, to save memory."""
    shared: dict[Team, Team] = {}
    return [
        (task, dealt(shared.setdefault(team, team), task))
        for task in tasks
        for team in dict.fromkeys(propose(task, draw) for draw in range(graphs))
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

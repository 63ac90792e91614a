"""What `topology=` chooses: the base class, and the teams that a file or code gives."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import Field

from e2cam.designers.designer import FixedTeam, propose_all, spelled_out
from e2cam.errors import E2camError
from e2cam.graph.team import Team
from e2cam.graph.team_file import graph_id
from e2cam.io.bundled import TEAMS
from e2cam.plugins import build, code_digest
from e2cam.runtime.executor import Case
from e2cam.settings import Count, UserPath, checked, part
from e2cam.tasks.task import Task


class Topology(ABC):
    name: str
    graphs: int = 1  # teams for each task

    @property
    def title(self) -> str:
        """The name in labels and results."""
        return self.name

    @abstractmethod
    def cases(self, tasks: list[Task]) -> list[Case]: ...


@checked
class TeamFile(Topology):
    name = "file"

    path: UserPath

    @property
    def title(self) -> str:
        return self.path.stem

    def cases(self, tasks: list[Task]) -> list[Case]:
        return propose_all(FixedTeam.from_file(self.path), tasks, 1)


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

    def cases(self, tasks: list[Task]) -> list[Case]:
        designer = self.designer if isinstance(self.designer, FixedTeam) else self
        return propose_all(designer, tasks, self.graphs)

    def propose(self, task: Task, draw: int = 0) -> Team:
        return spelled_out(self.designer.propose(replace(task, answer="", documents=()), draw))


def _own(value: Any) -> Topology:
    if isinstance(value, dict):
        spec = {key: item for key, item in value.items() if key != "graphs"}
        designer, source = build(spec), spec | {"code": code_digest(spec)}
        return OwnTopology(type(designer).__name__, source, designer, value.get("graphs", 1))
    if hasattr(value, "propose"):
        return OwnTopology(type(value).__name__, {}, value)
    team = spelled_out(value)
    return OwnTopology("team", {"graph_id": graph_id(team)}, FixedTeam(team))


AnyTopology = Annotated[Topology, part(Topology, _own)]

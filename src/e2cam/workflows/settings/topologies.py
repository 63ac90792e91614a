"""The `topology` config group."""

from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from e2cam.designers.designer import FixedTeam, propose_all
from e2cam.designers.options import OPTIONS, DesignerOptions
from e2cam.designers.shapes import Shape, ShapeName
from e2cam.designers.specialists import SpecialistsTeam
from e2cam.errors import E2camError, describe_invalid, suggest
from e2cam.graph.team import Team
from e2cam.graph.team_file import check_decider, graph_id
from e2cam.io.bundled import TEAMS
from e2cam.plugins import TARGET, build, code_digest
from e2cam.runtime.executor import Case
from e2cam.tasks.task import Task
from e2cam.workflows.settings.common import Count, Named, OneOrMany, Temperature, UserPath
from e2cam.workflows.settings.datasets import DatasetName, FileSource
from e2cam.workflows.settings.given import CheckedDesigner, spelled_out

if TYPE_CHECKING:
    from e2cam.designers.learned import LearnedDesigner

DesignerName = Literal["g_designer", "agent_prune", "arg_designer", "ofa_mas"]


class HandMade(Named):
    name: Literal[ShapeName, "readers"]
    agents: Count
    rounds: Count
    decider: str | None
    roles: Annotated[tuple[str, ...], OneOrMany]
    density: Annotated[float, Field(ge=0, le=1)] = 0.5
    seed: int = 0
    graphs: Count = 1

    def cases(self, tasks: list[Task]) -> list[Case]:
        check_decider(self.decider, "topology.decider")
        return propose_all(Shape(**self.model_dump(exclude={"graphs"})), tasks, self.graphs)


class _TeamFile(FileSource):
    def cases(self, tasks: list[Task]) -> list[Case]:
        return propose_all(FixedTeam.from_file(self.path), tasks, 1)


class _Shipped(Named):
    name: Literal["shipped"]
    team: Literal["even", "uneven"]

    @property
    def title(self) -> str:
        return self.team

    def cases(self, tasks: list[Task]) -> list[Case]:
        dataset = tasks[0].id.partition("/")[0]
        if not (path := TEAMS / f"{dataset}_{self.team}.yaml").exists():
            raise E2camError(
                f"topology={self.team} is for dataset=gsm8k, math or mmlu_pro. For other tasks, "
                f"give a file of {TEAMS} as topology.path."
            )
        return propose_all(FixedTeam.from_file(path), tasks, 1)


class _Specialists(Named):
    name: Literal["specialists"]

    def cases(self, tasks: list[Task]) -> list[Case]:
        return propose_all(SpecialistsTeam(), tasks, 1)


class Learned(Named):
    """The keys that all designers share. Any other key is one of the designer's own options."""

    model_config = ConfigDict(extra="allow")

    name: DesignerName
    path: UserPath | None
    graphs: Count
    limit: Count | None
    temperature: Temperature
    fit_on: Annotated[tuple[DatasetName, ...], OneOrMany]

    @property
    def options(self) -> DesignerOptions:
        return TypeAdapter(OPTIONS[self.name]).validate_python(self.model_extra)

    def load(self, folder: Path) -> "LearnedDesigner":
        from e2cam.designers.learned import load_designer

        designer = load_designer(folder)
        if (name := designer.card.name) != self.name:
            raise E2camError(f"{folder} holds another designer. Use topology={name}.")
        return designer

    def cases(self, tasks: list[Task]) -> list[Case]:
        """For a job that has no model to fit with."""
        if self.path is None:
            raise E2camError(
                f"topology={self.name} has to be fitted with an LLM. Run `e2cam design "
                f"topology={self.name} out=DIR`, and add topology.path=DIR."
            )
        return propose_all(self.load(self.path), tasks, self.graphs)

    @model_validator(mode="after")
    def _check_options(self) -> Self:
        known = [field.name for field in fields(OPTIONS[self.name])]
        for key in self.model_extra or ():
            if key not in known:
                raise E2camError(f"{self.name} has no setting {key!r}. {suggest(key, known)}")
        try:
            _ = self.options
        except ValidationError as error:
            raise E2camError(f"Bad setting of {self.name}. {describe_invalid(error)}") from error
        return self


class _Own(Named):
    """A team or a designer from code, or a designer that a config names by `_target_`."""

    name: Literal["own"] = "own"
    called: str
    source: dict[str, Any]  # what its teams depend on
    graphs: Count = 1
    designer: Any = Field(exclude=True)

    @property
    def title(self) -> str:
        return self.called

    def cases(self, tasks: list[Task]) -> list[Case]:
        return propose_all(self.designer, tasks, self.graphs)


def _own(value: Any) -> object:
    if isinstance(value, Team):
        team = spelled_out(value)
        return _Own(called="team", source={"graph_id": graph_id(team)}, designer=FixedTeam(team))
    if isinstance(value, dict) and TARGET in value:
        spec = {key: item for key, item in value.items() if key != "graphs"}
        designer, source = build(spec), spec | {"code": code_digest(spec)}
    elif hasattr(value, "propose"):
        designer, source, value = value, {}, {}
    else:
        return value
    own = {"called": type(designer).__name__, "source": source, "graphs": value.get("graphs", 1)}
    return _Own(**own, designer=CheckedDesigner(designer))


TopologySettings = Annotated[
    HandMade | _TeamFile | _Shipped | _Specialists | Learned | _Own,
    Field(discriminator="name"),
    BeforeValidator(_own),
]

"""The `dataset` and `topology` config groups."""

import os
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from e2cam.cli.settings import Count, OneOrMany, Section, UserPath
from e2cam.designers.designer import FixedTeam, propose_all
from e2cam.designers.shapes import Shape, ShapeName
from e2cam.runtime.executor import Case
from e2cam.simulation.synthetic import synthetic_tasks
from e2cam.tasks.benchmarks import Split, load_benchmark
from e2cam.tasks.task import Task
from e2cam.tasks.task_file import read_tasks


class _Named(Section):
    name: str

    @property
    def title(self) -> str:
        """The name in labels and results."""
        return self.name


class FileSource(_Named):
    name: Literal["file"]
    path: UserPath

    @property
    def title(self) -> str:
        return self.path.stem


class _Benchmark(_Named):
    name: Literal["gsm8k", "aqua", "multiarith", "svamp", "mmlu", "humaneval"]
    split: Split | None

    def load(self, usual_split: Split) -> list[Task]:
        folder = os.environ.get("E2CAM_DATA_DIR")
        return load_benchmark(
            self.name, self.split or usual_split, Path(folder) if folder else None
        )


class _Synthetic(_Named):
    name: Literal["synthetic"]
    split: Split | None
    size: Count

    def load(self, usual_split: Split) -> list[Task]:
        return synthetic_tasks(self.split or usual_split, self.size)


class _TaskFile(FileSource):
    def load(self, usual_split: Split) -> list[Task]:
        return read_tasks(self.path)


class _Shape(_Named):
    name: ShapeName
    agents: Count
    rounds: Count
    decider: str | None
    roles: Annotated[tuple[str, ...], OneOrMany]
    density: Annotated[float, Field(ge=0, le=1)] = 0.5
    seed: int = 0
    graphs: Count = 1

    def cases(self, tasks: list[Task]) -> list[Case]:
        return propose_all(Shape(**self.model_dump(exclude={"graphs"})), tasks, self.graphs)


class _TeamFile(FileSource):
    def cases(self, tasks: list[Task]) -> list[Case]:
        return propose_all(FixedTeam.from_file(self.path), tasks, 1)


DatasetSettings = Annotated[_Benchmark | _Synthetic | _TaskFile, Field(discriminator="name")]
TopologySettings = Annotated[_Shape | _TeamFile, Field(discriminator="name")]

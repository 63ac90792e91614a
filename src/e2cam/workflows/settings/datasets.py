"""The `dataset` config group."""

from abc import abstractmethod
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, PlainSerializer, PlainValidator, TypeAdapter

from e2cam.errors import E2camError
from e2cam.hashing import digest
from e2cam.io.downloads import data_dir
from e2cam.simulation.synthetic import synthetic_problems, synthetic_tasks
from e2cam.tasks.datasets import codecontests, codereval, mbpp
from e2cam.tasks.datasets.benchmarks import (
    Split,
    Splits,
    load_benchmark,
    pick_split,
    split_shuffled,
)
from e2cam.tasks.datasets.multihop import is_guessable
from e2cam.tasks.datasets.specialists import Roles, specialist_tasks
from e2cam.tasks.datasets.task_file import read_tasks
from e2cam.tasks.task import Task
from e2cam.workflows.settings.common import IF_SET, Count, Named, UserPath
from e2cam.workflows.settings.given import listed_tasks

BenchmarkName = Literal["mmlu", "gsm8k", "multiarith", "svamp", "aqua", "humaneval"]
CodeBenchmarkName = Literal["mbpp", "codecontests", "codereval"]
OtherBenchmarkName = Literal["math", "mmlu_pro"]  # not in the papers' tables
MultihopName = Literal["two_wiki", "hotpotqa"]
DatasetName = Literal[
    MultihopName,
    BenchmarkName,
    OtherBenchmarkName,
    CodeBenchmarkName,
    "specialists",
    "synthetic",
    "synthetic_code",
]
Command = str | tuple[str, ...]
_load_benchmark = cache(load_benchmark)  # a table asks for each many times


class FileSource(Named):
    name: Literal["file"]
    path: UserPath

    @property
    def title(self) -> str:
        return self.path.stem


class _Splits(Named):
    split: Split | None = None

    def split_for(self, usual: Split) -> Split:
        return self.split or usual


class Benchmark(_Splits):
    name: Literal[BenchmarkName, OtherBenchmarkName]

    def load(self, split: Split) -> list[Task]:
        return list(_load_benchmark(self.name, split, data_dir()))


class Multihop(_Splits):
    name: MultihopName
    guessable: bool = True

    @property
    def title(self) -> str:
        return self.name if self.guessable else f"{self.name}-unguessable"

    def load(self, split: Split) -> list[Task]:
        tasks = _load_benchmark(self.name, split, data_dir())
        return [task for task in tasks if self.guessable or not is_guessable(task)]


class _CodeBenchmark(_Splits):
    def load(self, split: Split) -> list[Task]:
        splits = self._splits()
        if not pick_split(self.title, splits, split):
            sizes = " and ".join(f"{len(tasks)} for {name}" for name, tasks in splits.items())
            raise E2camError(
                f"{self.title} has too few problems that can be graded: {sizes}. "
                "Give a longer file, or choose the other split with dataset.split."
            )
        return splits[split]

    @abstractmethod
    def problems(self) -> list[Task]:
        """All of them, with those that neither split holds."""

    @abstractmethod
    def _splits(self) -> Splits: ...


class Mbpp(_CodeBenchmark):
    name: Literal["mbpp"]
    version: mbpp.Version = "sanitized"

    @property
    def title(self) -> str:
        return self.name if self.version == "sanitized" else f"{self.name}-{self.version}"

    def problems(self) -> list[Task]:
        return mbpp.mbpp_problems(self.version, data_dir())

    def _splits(self) -> Splits:
        return mbpp.mbpp_splits(self.version, data_dir())


class CodeContests(_CodeBenchmark):
    name: Literal["codecontests"]
    path: UserPath | None = None
    several_outputs: bool = False

    @property
    def title(self) -> str:
        source = f"{self.name}-{self.path.stem}" if self.path else self.name
        return f"{source}-all" if self.several_outputs else source

    def problems(self) -> list[Task]:
        return [problem.task for problem in codecontests.contest_problems(self.path, data_dir())]

    def _splits(self) -> Splits:
        problems = codecontests.contest_problems(self.path, data_dir())
        return codecontests.contest_splits(problems, self.several_outputs)


class CoderEval(_CodeBenchmark):
    name: Literal["codereval"]
    version: codereval.Version = "raw"
    path: UserPath | None = None
    command: Command | None = None

    @property
    def title(self) -> str:
        return self.name if self.version == "raw" else f"{self.name}-{self.version}"

    def problems(self) -> list[Task]:
        return codereval.codereval_problems(self.version, self.path, data_dir())

    def _splits(self) -> Splits:
        return codereval.codereval_splits(self.problems())


class _Synthetic(_Splits):
    name: Literal["synthetic", "synthetic_code"]
    split: Literal["calibration", "test", "holdout"] | None = None
    size: Count = 200

    def load(self, split: Split) -> list[Task]:
        generate = synthetic_tasks if self.name == "synthetic" else synthetic_problems
        return generate(split, self.size)


class _Specialists(_Splits):
    name: Literal["specialists"]
    split: Literal["calibration", "test", "holdout"] | None = None
    size: Count = 120
    roles: Roles = "seen"

    @property
    def title(self) -> str:
        return self.name if self.roles == "seen" else f"{self.name}-{self.roles}"

    def load(self, split: Split) -> list[Task]:
        return specialist_tasks(split, self.size, self.roles)


class TaskFile(FileSource):
    columns: dict[str, str | tuple[str, ...] | None] | None = Field(
        None, exclude_if=lambda columns: not any((columns or {}).values())
    )
    open_ended: Annotated[bool, IF_SET] = False

    def split_for(self, usual: Split) -> Split:
        return usual

    def load(self, split: Split) -> list[Task]:
        tasks = read_tasks(self.path, self.columns)
        is_open = ("text", "span", "number") * self.open_ended
        return [replace(task, kind="open") if task.kind in is_open else task for task in tasks]


class GivenTasks(Named):
    """From code. Every task is used."""

    name: Literal["given"] = "given"
    called: str = "tasks"
    tasks: Annotated[
        list[Task],
        PlainValidator(listed_tasks),
        PlainSerializer(lambda tasks: digest([task.plain for task in tasks])[:12]),
    ]

    @property
    def title(self) -> str:
        return self.called

    def split_for(self, usual: Split) -> Split:
        return usual

    def load(self, split: Split) -> list[Task]:
        return self.tasks


class _SplitFile(TaskFile):
    """In place of a benchmark, so it needs both splits."""

    replaces: str

    @property
    def title(self) -> str:
        return f"{self.replaces}-{self.path.stem}"

    def load(self, split: Split) -> list[Task]:
        if not (tasks := pick_split(self.title, split_shuffled(read_tasks(self.path)), split)):
            raise E2camError(f"{self.path} has too few distinct tasks to split. Give more.")
        return tasks


CodeBenchmark = Mbpp | CodeContests | CoderEval
DatasetSettings = Annotated[
    Benchmark | Multihop | CodeBenchmark | _Specialists | _Synthetic | TaskFile | GivenTasks,
    Field(discriminator="name"),
    BeforeValidator(lambda value: GivenTasks(tasks=value) if isinstance(value, list) else value),
]


def dataset_named(name: DatasetName, path: Path | None = None) -> DatasetSettings:
    """With its default settings. A `path` is in the publisher's format, or else a task file."""
    if path and name not in ("codecontests", "codereval"):
        return _SplitFile(name="file", path=path, replaces=name)
    given = {"name": name} | ({"path": str(path)} if path else {})
    return TypeAdapter(DatasetSettings).validate_python(given)


def has_contest_sample() -> bool:
    return bool((folder := data_dir()) and (folder / codecontests.SAMPLE.path).exists())

"""The `dataset` config group."""

import os
from functools import cache
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from e2cam.cli.settings import Count, Named, UserPath
from e2cam.simulation.synthetic import synthetic_tasks
from e2cam.tasks.benchmarks import Split, load_benchmark
from e2cam.tasks.task import Task
from e2cam.tasks.task_file import read_tasks

BenchmarkName = Literal["mmlu", "gsm8k", "multiarith", "svamp", "aqua", "humaneval"]
DatasetName = BenchmarkName | Literal["synthetic"]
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
    name: BenchmarkName

    def load(self, split: Split) -> list[Task]:
        folder = os.environ.get("E2CAM_DATA_DIR")
        return list(_load_benchmark(self.name, split, Path(folder).resolve() if folder else None))


class _Synthetic(_Splits):
    name: Literal["synthetic"]
    size: Count = 200

    def load(self, split: Split) -> list[Task]:
        return synthetic_tasks(split, self.size)


class _TaskFile(FileSource):
    def split_for(self, usual: Split) -> Split:
        return usual

    def load(self, split: Split) -> list[Task]:
        return read_tasks(self.path)


DatasetSettings = Annotated[Benchmark | _Synthetic | _TaskFile, Field(discriminator="name")]


def dataset_named(name: DatasetName) -> DatasetSettings:
    return _Synthetic(name=name) if name == "synthetic" else Benchmark(name=name)

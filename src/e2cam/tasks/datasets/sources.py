"""What `dataset=` chooses."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable
from dataclasses import KW_ONLY, replace
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, PlainSerializer, PlainValidator, TypeAdapter, ValidationError

from e2cam.errors import E2camError, describe_invalid
from e2cam.hashing import digest
from e2cam.plugins import TARGET, shipped, target_of
from e2cam.settings import Count, UserPath, checked, part
from e2cam.tasks.datasets import codecontests, codereval, mbpp
from e2cam.tasks.datasets.benchmarks import (
    CALIBRATION_SIZE,
    Split,
    is_guessable,
    load_benchmark,
    pick_split,
    split_shuffled,
)
from e2cam.tasks.datasets.pinned import data_folder_with
from e2cam.tasks.datasets.specialists import Roles, specialist_tasks
from e2cam.tasks.datasets.task_file import read_tasks
from e2cam.tasks.task import Task

BenchmarkName = Literal["mmlu", "gsm8k", "multiarith", "svamp", "aqua", "humaneval"]  # the paper's
MultihopName = Literal["two_wiki", "hotpotqa"]
Command = str | tuple[str, ...]


class Dataset(ABC):
    name: str

    @property
    def title(self) -> str:
        """The name in labels and results."""
        return self.name

    def split_for(self, usual: Split) -> Split:
        return usual

    @abstractmethod
    def load(self, split: Split) -> list[Task]: ...


@checked
class _WithSplits(Dataset):
    _: KW_ONLY
    split: Split | None = None  # null: calibration when labelling, and test when evaluating

    def split_for(self, usual: Split) -> Split:
        return self.split or usual


@checked
class Generated(_WithSplits):
    _: KW_ONLY
    split: Literal["calibration", "test", "holdout"] | None = None


@checked
class PublicBenchmark(_WithSplits):
    name: Literal[BenchmarkName, "math", "mmlu_pro"]

    def load(self, split: Split) -> list[Task]:
        return list(load_benchmark(self.name, split))


@checked
class Multihop(_WithSplits):
    name: MultihopName
    guessable: bool = True  # false leaves out yes or no, answers in the question, and nationalities

    @property
    def title(self) -> str:
        return self.name if self.guessable else f"{self.name}-unguessable"

    def load(self, split: Split) -> list[Task]:
        tasks = load_benchmark(self.name, split)
        return [task for task in tasks if self.guessable or not is_guessable(task)]


@checked
class Mbpp(_WithSplits):
    name = "mbpp"

    version: mbpp.Version = "sanitized"  # or full

    @property
    def title(self) -> str:
        return self.name if self.version == "sanitized" else f"{self.name}-{self.version}"

    def load(self, split: Split) -> list[Task]:
        return pick_split(self.title, mbpp.mbpp_splits(self.version), split)


@checked
class CodeContests(_WithSplits):
    name = "codecontests"

    path: UserPath | None = None  # in the publisher's format; null: the sample in E2CAM_DATA_DIR

    @property
    def title(self) -> str:
        return f"{self.name}-{self.path.stem}" if self.path else self.name

    def load(self, split: Split) -> list[Task]:
        problems = codecontests.contest_problems(self.path)
        return pick_split(self.title, codecontests.contest_splits(problems), split)


@checked
class CoderEval(_WithSplits):
    name = "codereval"

    path: UserPath | None = None  # CoderEval4Python.json, which adds reference solutions
    command: Command | None = None  # tests {predictions} in the authors' Docker image

    def load(self, split: Split) -> list[Task]:
        problems = codereval.codereval_problems(self.path)
        return pick_split(self.title, codereval.codereval_splits(problems), split)


@checked
class Specialists(Generated):
    name = "specialists"

    size: Count = 120  # questions, a third for each region
    roles: Roles = "seen"  # or unseen: five other specialists, to test an explainer on new roles

    @property
    def title(self) -> str:
        return self.name if self.roles == "seen" else f"{self.name}-{self.roles}"

    def load(self, split: Split) -> list[Task]:
        return specialist_tasks(split, self.size, self.roles)


@checked
class TaskFile(Dataset):
    """Every row is used."""

    name = "file"

    path: UserPath
    # For names that e2cam does not know, as in {question:stem,choices:[opa,opb]}.
    columns: dict[str, str | tuple[str, ...] | None] | None = None
    open_ended: bool = False  # true: agents are asked for no short answer, and your grader judges

    @property
    def title(self) -> str:
        return self.path.stem

    def load(self, split: Split) -> list[Task]:
        tasks = read_tasks(self.path, self.columns)
        is_open = ("text", "span", "number") * self.open_ended
        return [replace(task, kind="open") if task.kind in is_open else task for task in tasks]


@checked
class _SplitFile(Dataset):
    """In place of a benchmark, so it needs both splits."""

    name: str
    path: UserPath

    @property
    def title(self) -> str:
        return f"{self.name}-{self.path.stem}"

    def load(self, split: Split) -> list[Task]:
        return pick_split(self.title, split_shuffled(read_tasks(self.path)), split)


def _listed(tasks: Iterable[Task]) -> list[Task]:
    """Checked as a file's would be."""
    found: list[Task] = list(tasks) if isinstance(tasks, Iterable) else []
    if not found or not all(isinstance(task, Task) for task in found):
        raise E2camError("Give a list of tasks, from e2cam.read_tasks or e2cam.make_task.")
    try:
        found = TypeAdapter(list[Task]).validate_python(task.plain for task in found)
    except ValidationError as error:
        raise E2camError(f"Bad task {describe_invalid(error)}. Use e2cam.make_task.") from None
    task_id, count = Counter(task.id for task in found).most_common(1)[0]
    if count > 1:
        raise E2camError(f"{count} tasks have the id {task_id!r}. Give each an id of its own.")
    return found


@checked
class GivenTasks(Dataset):
    """From code. Every task is used."""

    tasks: Annotated[
        Iterable[Task],
        PlainValidator(_listed),
        PlainSerializer(lambda tasks: digest([task.plain for task in tasks])[:12]),
    ]
    name: str = "tasks"

    def load(self, split: Split) -> list[Task]:
        return list(self.tasks)


AnyDataset = Annotated[Dataset, part(Dataset, GivenTasks)]


def dataset_named(name: str, path: Path | None = None) -> Dataset:
    """With its default settings. A `path` is in the publisher's format, or else a task file."""
    spec = shipped("dataset", name)
    if path and name not in ("codecontests", "codereval"):
        return _SplitFile(name, path)
    spec = spec.get("dataset", spec) | ({"path": path} if path else {})
    dataset: Dataset = target_of(spec)(**{key: spec[key] for key in spec if key != TARGET})
    return dataset


DatasetName = Annotated[str, AfterValidator(lambda name: dataset_named(name).name)]


def has_contest_sample() -> bool:
    return bool(data_folder_with(codecontests.SAMPLE))


def training_share(limit: int | None) -> float:
    """Training shrinks as `limit` falls below a benchmark's number of calibration tasks."""
    return min(1.0, (limit or CALIBRATION_SIZE) / CALIBRATION_SIZE)

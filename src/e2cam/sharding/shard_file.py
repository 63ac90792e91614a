"""shard.json: a shard writes it last, with all that a merge needs beside its labels or records."""

import hashlib
import shlex
from collections.abc import Iterator, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from e2cam.evaluation import records
from e2cam.evaluation.results import Setting
from e2cam.hashing import digest
from e2cam.io.console import say
from e2cam.io.files import read_card, write_json
from e2cam.labeling import label_file
from e2cam.labeling.labels import Failure
from e2cam.report.ranking_files import RankingInputs
from e2cam.sharding.shard import Shard
from e2cam.tasks.grading.grader import GRADER_VERSION
from e2cam.tasks.task import Task

FORMAT = "e2cam-shard/1"
FILE_NAME = "shard.json"
FIX = "Run that shard's command again: it sends no call."

_OUTPUTS = {"label": label_file.FILE_NAME, "evaluate": records.FILE_NAME}
# Paths and servers may differ between machines. What they lead to is compared in their place.
_LOCAL_KEYS = (
    *("llm", "backends", "dataset", "topology", "pipeline", "explainer"),
    *("cache_dir", "sandbox", "codereval_command"),
)


class EvaluationInputs(BaseModel):
    """What the results of an evaluation need beside the records."""

    setting: Setting
    reference: str
    provenance: dict[str, Any]
    tasks: list[Task]
    spent: dict[str, int]


class ShardFile(BaseModel):
    format: str = FORMAT
    command: Literal["label", "evaluate"]
    shard: Shard
    job: dict[str, Any]  # equal in all the shards of one job
    places: list[int]  # for each of its labels or records, a key that gives a single run's order
    failures: list[Failure]
    sha256: str = ""  # of its labels or records
    ranking: RankingInputs | None = None
    evaluation: EvaluationInputs | None = None

    def write(self, folder: Path, cache_dir: Path) -> str:
        """Gives the next step."""
        self.sha256 = self._output_sha256(folder)
        write_json(folder / FILE_NAME, self.model_dump())
        merge = shlex.join(["e2cam", "merge", f"shards={folder.parent}", f"cache_dir={cache_dir}"])
        step = f"Once all have finished, join them: {merge}"
        say(f"This shard is in {folder}. {step}")
        return step

    @classmethod
    def read(cls, folder: Path) -> "ShardFile | None":
        """None if the shard has not finished, or has been at work again since."""
        path = folder / FILE_NAME
        if not path.exists():
            return None
        found = read_card(path, cls, FORMAT, FIX)
        is_whole = (folder / _OUTPUTS[found.command]).exists()
        return found if is_whole and found._output_sha256(folder) == found.sha256 else None

    def unlike(self, other: "ShardFile") -> str:
        """The first ways in which their jobs differ. A shard with no task knows fewer keys."""
        own, usual = ({"command": file.command, **file.job} for file in (self, other))
        keys = [key for key in own if usual.get(key, own[key]) != own[key]]
        return ", ".join(f"{key}={own[key]} (not {usual[key]})" for key in keys[:4])

    def _output_sha256(self, folder: Path) -> str:
        with (folder / _OUTPUTS[self.command]).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()


def describe_job(
    config: Mapping[str, Any], inputs: Mapping[str, Any], title: str, tasks: Sequence[Task]
) -> dict[str, Any]:
    """All that the results of the whole job depend on, by dotted key."""
    job = {key: value for key, value in config.items() if key not in _LOCAL_KEYS}
    found = {"title": title, "tasks": digest([digest(task.plain) for task in tasks])[:12]}
    release = {"e2cam": version("e2cam"), "grader": GRADER_VERSION}
    return dict(_dotted({**job, **found, **inputs, **release}))


def _dotted(tree: Mapping[str, Any], at: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        yield from _dotted(value, f"{at}{key}.") if isinstance(value, dict) else [(at + key, value)]

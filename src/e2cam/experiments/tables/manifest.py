"""stages.json: all that a table is printed from. Its stages fill it, and a pack carries it."""

import json
from collections.abc import Callable, Sequence
from itertools import groupby
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ValidationError, ValidationInfo

from e2cam.errors import E2camError, describe_invalid
from e2cam.evaluation.records import Record, failures_by_task, read_records, write_records
from e2cam.evaluation.results import Setting
from e2cam.hashing import digest
from e2cam.io.files import check_format
from e2cam.report.ranking_files import RankingInputs

FORMAT = "e2cam-stages/2"
FILE_NAME = "stages.json"


def _located(folder: Path, info: ValidationInfo) -> Path:
    return Path(info.context(folder)) if info.context else folder


_Folder = Annotated[Path, AfterValidator(_located)]


class TableCell(BaseModel):
    """One team on one data set at one budget, with all its arms."""

    setting: Setting
    comparison: str = "pruning"
    arms: list[str] = []  # in the order of their rows
    tasks: int = 0  # that each pass covers
    records: list[_Folder] = []  # a folder for each pass

    def read(self) -> tuple[list[Record], bool]:
        """With whether that is all. Arms stay paired, so a later pass counts once it is whole."""
        found: list[Record] = []
        for number, folder in enumerate(self.records):
            stored = stored_records(folder)
            if number == 0 or len(stored) >= self.tasks:
                found += (record for own in stored.values() for record in own)
            if len(stored) < self.tasks:
                return found, False
        return found, True


class LabelledPipeline(RankingInputs):
    labels: _Folder


class Manifest(BaseModel):
    format: str = FORMAT
    job: str  # a digest of the settings
    name: str
    title: str
    figure: str = "changes"
    provenance: dict[str, Any]  # the last columns of results.csv
    caption: list[str] = []  # what the figures are evidence of
    notes: list[str] = []
    has_means: bool = True
    pairs: int = 0  # of features, to list
    stopped: bool = False  # before its last stage
    runs: int = 0  # that the printed table rests on
    cache_dir: Path
    designers: list[_Folder] = []
    labels: list[_Folder] = []
    explainers: dict[str, list[_Folder]] = {}
    evaluations: list[TableCell] = []
    rankings: list[LabelledPipeline] = []
    rows: dict[str, list[dict[str, Any]]] = {}  # of further files, by name

    @classmethod
    def parse(
        cls, text: bytes, where: Path, locate: Callable[[Path], Path] | None = None
    ) -> "Manifest":
        """`locate` says where each of its folders is now."""
        fix = "Run its `e2cam reproduce` again, which takes finished work from the cache_dir."
        try:
            data = json.loads(text)
            if (found := data.get("format") if isinstance(data, dict) else 0) == "e2cam-stages/1":
                raise E2camError(f"{where} is of an earlier release, and lists too little. {fix}")
            check_format(found, FORMAT, where)
            return cls.model_validate(data, context=locate)
        except ValueError as error:
            cause = describe_invalid(error) if isinstance(error, ValidationError) else "not JSON"
            raise E2camError(f"{where} is damaged ({cause}). {fix}") from error


def store_records(folder: Path, records: Sequence[Record]) -> None:
    """Of whole tasks. Each batch is a file of its own, so shards and reruns only ever add."""
    name = digest([(record.task_id, record.status) for record in records])[:12]
    write_records(folder / f"records-{name}.jsonl", records)


def stored_records(folder: Path) -> dict[str, list[Record]]:
    """By task. One that failed gives way to another try."""
    found: dict[str, list[Record]] = {}
    for path in sorted(folder.glob("records-*.jsonl")):
        for task, own in groupby(read_records(path), lambda record: record.task_id):
            if task not in found or failures_by_task(found[task]):
                found[task] = list(own)
    return found

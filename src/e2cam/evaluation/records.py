"""records.jsonl: one line for each run of an evaluation."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from e2cam.graph.team import Edge
from e2cam.io.files import parse_stored, read_bytes, write_atomically
from e2cam.labeling.labels import Failure
from e2cam.tasks.task import Outcome

FORMAT = "e2cam-records/1"
FILE_NAME = "records.jsonl"


class Record(BaseModel):
    format: str = FORMAT
    task_id: str
    graph_id: str
    pruner: str
    training: int  # which of the explainers, where there is one for each training seed
    repeat: int
    status: Literal["ok", "failed"]
    failure: Failure | None
    outcome: Outcome | None
    nodes: tuple[str, ...]
    edges: tuple[Edge, ...]


def failures_by_task(records: Iterable[Record]) -> dict[str, Failure]:
    return {record.task_id: record.failure for record in records if record.failure}


def write_records(path: Path, records: Iterable[Record]) -> None:
    write_atomically(path, "".join(json.dumps(r.model_dump()) + "\n" for r in records))


def read_records(path: Path) -> list[Record]:
    fix = "Delete the file and run the command again: the call store rebuilds it."
    lines = enumerate(read_bytes(path).splitlines(), start=1)
    return [parse_stored(line, f"Line {n} of {path}", Record, FORMAT, fix) for n, line in lines]

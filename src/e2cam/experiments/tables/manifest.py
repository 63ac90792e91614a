"""stages.json: all that a table is printed from. Its stages fill it, and a pack carries it."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, Field

from e2cam.evaluation.records import Record, failures_by_task, read_records, write_records
from e2cam.evaluation.results import Setting
from e2cam.experiments.tables.migration import from_version_1
from e2cam.hashing import digest
from e2cam.io.files import parse_stored
from e2cam.report.ranking_files import RankingInputs
from e2cam.runtime.models import TOKENIZER
from e2cam.simulation.marks import MARKED

FORMAT = "e2cam-stages/2"
FILE_NAME = "stages.json"
_Folder = Annotated[Path, AfterValidator(lambda path, info: (info.context or Path)(path))]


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
    job: str = Field("", pattern="^[0-9a-f]*$")  # a digest of the settings; it names a folder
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
    def of(cls, config: Mapping[str, Any], llm: str = "", **fields: Any) -> Self:
        """For a config as reproduce.yaml holds it. `llm` is the model's name in results."""
        table = config["table"]
        return cls(
            **{key: table[key] for key in ("name", "title", "figure", "pairs") if key in table},
            provenance={key: config[key] for key in ("limit", "seed", "repeats")},
            caption=_evidence(config, llm),
            has_means=not table.get("train_datasets"),
            cache_dir=config["cache_dir"],
            **fields,
        )

    @classmethod
    def parse(cls, text: bytes, where: Path) -> Self:
        def upgrade(data: Any) -> Any:
            if isinstance(data, dict) and data.get("format") == "e2cam-stages/1":
                return cls.of(**from_version_1(data, where.parent)).model_dump()
            return data

        fix = "Run its `e2cam reproduce` again, which takes finished work from the cache_dir."
        return parse_stored(text, where, cls, FORMAT, fix, upgrade)

    def moved(self, cache_dir: Path, locate: Callable[[Path], Path]) -> Self:
        """`locate` says where each of its folders is now."""
        return self.model_validate(self.model_dump() | {"cache_dir": cache_dir}, context=locate)


def store_records(folder: Path, records: Sequence[Record]) -> None:
    """Of whole tasks. Each batch is a file of its own, so shards and reruns only ever add."""
    name = digest([(record.task_id, record.status) for record in records])[:12]
    write_records(folder / f"records-{name}.jsonl", records)


def stored_records(folder: Path) -> dict[str, list[Record]]:
    """By task. One that failed gives way to another try."""
    found: dict[str, list[Record]] = {}
    for path in sorted(folder.glob("records*.jsonl")):
        batch = defaultdict(list)
        for record in read_records(path):
            batch[record.task_id].append(record)
        found |= {
            t: own for t, own in batch.items() if t not in found or failures_by_task(found[t])
        }
    return found


def _evidence(config: Mapping[str, Any], llm: str) -> list[str]:
    models = {model["name"] for model in (config["llm"], *config["backends"].values())}
    notes = []
    if MARKED in llm:
        notes.append("Our figures on tasks with marks are marked: real texts, and ideal readers.")
    if llm != MARKED and "simulated" in models:
        notes.append("Our figures are simulated, and say nothing about any real model.")
    if "recorded" in models:
        notes.append(f"Our figures replay recorded replies. Tokens are those of {TOKENIZER}.")
    if config["limit"]:
        notes.append(f"Every stage used at most {config['limit']} tasks of a data set.")
    return notes

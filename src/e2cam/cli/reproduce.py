"""`e2cam reproduce`."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, get_args

from pydantic import model_validator

from e2cam.cli.bundled import CONF, PUBLISHED
from e2cam.cli.datasets import BenchmarkName
from e2cam.cli.experiment import Experiment
from e2cam.cli.output import (
    TasksFailedError,
    exclusive,
    output_folder,
    public_config,
    record_run,
    say,
    write_json,
)
from e2cam.cli.table_stages import Cell, TableStages
from e2cam.cli.tracking import log_results, tracked
from e2cam.errors import E2camError
from e2cam.evaluation.published import Published
from e2cam.evaluation.results import MEAN, Scored, Setting, compare_arms, result_row
from e2cam.files import write_atomically, write_csv
from e2cam.report.documents import Document
from e2cam.report.table_figures import draw_table_figure
from e2cam.report.tables import document_table

_STAGES_FORMAT = "e2cam-stages/1"


class Settings(Experiment):
    @model_validator(mode="before")
    @classmethod
    def _names_a_table(cls, data: Any) -> Any:
        if "table" not in data:
            names = sorted(path.stem for path in (CONF / "table").glob("*.yaml"))
            raise E2camError(f"Give table=NAME. Choose from: {', '.join(names)}.")
        return data


def run(settings: Settings) -> None:
    stages, table = TableStages(settings), settings.table
    if settings.dry_run:
        stages.run()
        return
    config = public_config(settings)
    identity = {k: v for k, v in config.items() if k not in ("out", "dry_run", "wandb")}
    folder = output_folder(settings.out, "reproduce", table.name, identity)
    with exclusive(folder):
        cells = stages.run()
        published = Published.read(PUBLISHED / "e2_explainer.yaml", table.name)
        if set(settings.datasets) != set(get_args(BenchmarkName)):
            published = published.without_means()
        rows = _rows(cells, settings, published)
        document = Document.of(table.title, rows, _notes(settings, published))
        figure = folder / f"{table.figure}.png"
        record_run(folder, "reproduce", settings)
        write_csv(folder / "results.csv", rows)
        write_atomically(folder / "table.md", document.markdown())
        write_atomically(folder / "table.tex", document.latex())
        draw_table_figure(figure, table.figure, table.title, rows)
        _write_stages(folder / "stages.json", stages, cells)
        wandb = settings.wandb.model_copy(update={"group": settings.wandb.group or table.name})
        with tracked(wandb, "reproduce", folder, config) as tracker:
            tracker.log({f"spent/{k}": count for k, count in asdict(stages.session.usage).items()})
            log_results(tracker, rows, figure)
    overall = [row for row in rows if row["dataset"] == rows[0]["dataset"]]
    say(document_table(Document.of(table.title, overall, ())))
    say(f"results.csv, table.md, table.tex and {figure.name} are in {folder}")
    if stages.failures:
        raise TasksFailedError(stages.failures)


def _rows(cells: Sequence[Cell], settings: Settings, published: Published) -> list[dict[str, Any]]:
    """The means over the data sets come first, then each data set."""
    groups: dict[Setting, list[Scored]] = defaultdict(list)
    if len(datasets := list(dict.fromkeys(settings.datasets))) > 1:
        for cell in cells:
            groups[replace(cell.setting, dataset=MEAN)].append(cell.scored)
    for dataset in datasets:
        groups |= {cell.setting: [cell.scored] for cell in cells if cell.setting.dataset == dataset}
    provenance = {"repeats": settings.repeats, "seed": settings.seed, "limit": settings.limit}
    rows = (
        result_row(setting, result, **provenance)
        for setting, scored in groups.items()
        for result in compare_arms(*scored)
    )
    return [row | published.beside(row) for row in rows]


def _notes(settings: Settings, published: Published) -> list[str]:
    resampled = f"tasks and {settings.training_seeds} training seeds"
    has_seeds = settings.training_seeds > 1 and settings.table.explainers
    notes = [
        f"Each of the n tasks ran {settings.repeats} time(s) in each arm. Brackets hold 95% "
        f"intervals, from resampling {resampled if has_seeds else 'tasks'}. Changes are paired, "
        "and in points. The pruner called none is the unpruned team."
    ]
    if settings.llm.name == "simulated":
        notes.append("Our figures are simulated, and say nothing about any real model.")
    if settings.limit:
        notes.append(f"Every stage used at most {settings.limit} tasks of each data set.")
    notes.append(
        f"The columns headed paper are published figures of {published.source}, and not ours. "
        "Blank ones are unknown to us, and † marks what we found in only one third-party note."
    )
    return notes + [f"From the paper: {remark}" for remark in published.remarks]


def _write_stages(path: Path, stages: TableStages, cells: Sequence[Cell]) -> None:
    explainers = {arm: list(map(str, paths)) for arm, paths in stages.explainer_folders.items()}
    write_json(
        path,
        {
            "format": _STAGES_FORMAT,
            "labels": list(map(str, stages.label_folders)),
            "explainers": explainers,
            "evaluations": [asdict(c.setting) | {"records": str(c.records)} for c in cells],
        },
    )

"""`e2cam bench`. Each study is imported when it runs, so that none is timed with torch loaded."""

from importlib import import_module
from typing import Annotated, Literal

from pydantic import Field

from e2cam.io.console import say
from e2cam.io.files import write_csv
from e2cam.io.locks import exclusive
from e2cam.io.results import set_aside
from e2cam.report.tables import rows_table
from e2cam.settings import Count, OneOrMany
from e2cam.workflows.command import CommandSettings, Result


class BenchSettings(CommandSettings):
    command = "bench"

    name: Literal["throughput", "explainer_speed"] = "throughput"
    tasks: Count | None = None  # null: the study's own number
    # The server's, in throughput. Null: the study's own.
    slots: Annotated[tuple[Count, ...], Field(min_length=1), OneOrMany] | None = None
    latency: Annotated[float, Field(gt=0)] | None = None  # likewise: a reply's seconds


def run(settings: BenchSettings) -> Result:
    folder = settings.folder(name := settings.name)
    keys = {"tasks", "slots", "latency"} if name == "throughput" else {"tasks"}
    study = import_module(f"e2cam.experiments.studies.{name}")
    file, rows = folder / f"{name}.csv", []
    with exclusive(folder):
        if file.exists():  # now, and with no draft, so that a stopped study keeps its rows
            set_aside([file, *folder.glob("bench.yaml")], folder)
        settings.record(folder)
        for row in study.rows(**settings.model_dump(include=keys, exclude_none=True)):
            rows.append(row)
            write_csv(file, rows)
            say(f"{name}: row {len(rows)} is done.")
    say(rows_table(f"{name}, simulated", rows, [key for key in rows[0] if key != "evidence"]))
    say(f"The figures are in {file}")
    return Result(folder, value=rows)

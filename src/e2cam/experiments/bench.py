"""`e2cam bench`. Each study is imported when it runs, so that none is timed with torch loaded."""

from importlib import import_module
from typing import Annotated, Literal

from pydantic import Field

from e2cam.io.files import write_csv
from e2cam.report.tables import plain_table
from e2cam.workflows.output.console import say
from e2cam.workflows.output.folders import exclusive
from e2cam.workflows.output.naming import output_folder
from e2cam.workflows.output.run_record import record_run
from e2cam.workflows.result import Result
from e2cam.workflows.settings.common import CommandSettings, Count, OneOrMany


class Settings(CommandSettings):
    name: Literal["throughput", "explainer_speed", "serving"]  # a module of `studies`
    tasks: Count | None
    slots: Annotated[tuple[Count, ...], Field(min_length=1), OneOrMany]


def run(settings: Settings) -> Result:
    name, identity = settings.name, settings.model_dump(exclude={"out"})
    folder = output_folder(settings.out, "bench", name, identity)
    keys = {"tasks", "slots"} if name == "throughput" else {"tasks"}
    study = import_module(f"e2cam.experiments.studies.{name}")
    file, rows = folder / f"{name}.csv", []
    with exclusive(folder):
        record_run(folder, "bench", settings)
        for row in study.rows(**settings.model_dump(include=keys, exclude_none=True)):
            rows.append(row)
            write_csv(file, rows)
            say(f"{name}: row {len(rows)} is done.")
    shown = [key for key in rows[0] if key != "evidence"]
    cells = ([f"{r[k]:,.2f}" if isinstance(r[k], float) else r[k] for k in shown] for r in rows)
    say(plain_table(f"{name}, simulated", [key.replace("_", " ") for key in shown], cells))
    say(f"The figures are in {file}")
    return Result(folder, value=rows)

"""`e2cam bench`. Each study is imported when it runs, so that none is timed with torch loaded."""

from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from e2cam.io.files import write_csv
from e2cam.report.bench_tables import bench_table
from e2cam.simulation.world import World
from e2cam.workflows.output.console import say
from e2cam.workflows.output.folders import exclusive
from e2cam.workflows.output.naming import output_folder
from e2cam.workflows.output.run_record import record_run
from e2cam.workflows.result import Result
from e2cam.workflows.settings.common import CommandSettings, Count, OneOrMany

_Row = dict[str, Any]
# Each is a module of `studies`, whose `rows` takes these settings and has defaults for the null.
_STUDIES = {
    "recovery": {"train_tasks", "test_tasks", "training_seeds"},
    "designers": {"train_tasks", "test_tasks", "training_seeds"},
    "cause_search": {"problems"},
    "label_efficiency": {"calls", "test_tasks"},
    "redundancy": {"calls", "test_tasks"},
    "calibration": {"tasks"},
    "throughput": {"tasks", "slots"},
    "scaling": {"tasks"},
    "prune": {"tasks"},
    "explainer_speed": {"tasks"},
    "serving": {"tasks"},
}
_WORLDS = {"label_efficiency": 12, "redundancy": 4}  # the others have 2


class Settings(CommandSettings):
    name: Literal[*_STUDIES]  # type: ignore[valid-type]
    worlds: Annotated[tuple[int, ...], Field(min_length=1), OneOrMany] | None
    training_seeds: Count
    train_tasks: Count
    test_tasks: Count
    problems: Count
    calls: Annotated[int, Field(ge=1000)] | None
    tasks: Count | None
    slots: Annotated[tuple[Count, ...], Field(min_length=1), OneOrMany]


def run(settings: Settings) -> Result:
    name, identity = settings.name, settings.model_dump(exclude={"out"})
    folder = output_folder(settings.out, "bench", name, identity)
    file, rows = folder / f"{name}.csv", []
    with exclusive(folder):
        record_run(folder, "bench", settings)
        for row in _rows(settings):
            rows.append(row)
            write_csv(file, rows)
            where = f"World {row['world']}" if "world" in row else name
            say(f"{where}: row {len(rows)} is done.")
        if name == "label_efficiency":
            rows = _summarise_efficiency(rows, folder)
    say(bench_table(name, rows))
    say(f"The figures are in {file}")
    return Result(folder, value=rows)


def _rows(settings: Settings) -> Iterator[_Row]:
    name = settings.name
    study = import_module(f"e2cam.experiments.studies.{name}")
    given = settings.model_dump(include=_STUDIES[name], exclude_none=True)
    if name in ("throughput", "scaling", "prune", "explainer_speed", "serving"):
        yield from study.rows(**given)
    else:
        for seed in settings.worlds or range(1, _WORLDS.get(name, 2) + 1):
            for row in study.rows(World(seed), **given):
                yield {"evidence": "simulated", "world": seed, **row}


def _summarise_efficiency(rows: list[_Row], folder: Path) -> list[_Row]:
    from e2cam.experiments.studies.label_efficiency import over_worlds
    from e2cam.report.efficiency_figure import draw_label_efficiency

    summary = over_worlds(rows)
    write_csv(folder / "label_efficiency_summary.csv", summary)
    draw_label_efficiency(folder / "label_efficiency.png", summary)
    return summary

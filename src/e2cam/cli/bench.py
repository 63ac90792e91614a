"""`e2cam bench`."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import Field

from e2cam.api.folders import exclusive
from e2cam.benchmarks.cause_search import CauseSearchStudy
from e2cam.cli.output import output_folder, record_run, say
from e2cam.cli.pipelines import PipelineSettings
from e2cam.cli.settings import CommandSettings, Count, OneOrMany
from e2cam.files import write_csv
from e2cam.report.tables import cause_search_table, designers_table, recovery_table
from e2cam.simulation.world import World

_TABLES = {
    "recovery": recovery_table,
    "designers": designers_table,
    "cause_search": cause_search_table,
}


class Settings(CommandSettings):
    name: Literal["recovery", "designers", "cause_search"]
    worlds: Annotated[tuple[int, ...], Field(min_length=1), OneOrMany]
    training_seeds: Count
    train_tasks: Count
    test_tasks: Count
    problems: Count


def run(settings: Settings) -> None:
    identity = settings.model_dump(exclude={"out"})
    folder = output_folder(settings.out, "bench", settings.name, identity)
    file, rows = folder / f"{settings.name}.csv", []
    with exclusive(folder):
        record_run(folder, "bench", settings)
        for world in settings.worlds:
            for row in _rows(settings, world):
                rows.append(row)
                write_csv(file, rows)
                say(f"World {world}: row {len(rows)} is done.")
    say(_TABLES[settings.name](rows))
    say(f"The figures are in {file}")


def _rows(settings: Settings, world: int) -> Iterator[dict[str, Any]]:
    if settings.name == "cause_search":
        return CauseSearchStudy(PipelineSettings().load(()), settings.problems).rows(World(world))

    from e2cam.benchmarks.designers import DesignerStudy
    from e2cam.benchmarks.recovery import RecoveryStudy

    study = RecoveryStudy if settings.name == "recovery" else DesignerStudy
    sizes = (settings.train_tasks, settings.test_tasks, settings.training_seeds)
    return study(*sizes).rows(World(world))

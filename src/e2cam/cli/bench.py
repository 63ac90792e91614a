"""`e2cam bench`."""

from typing import Annotated, Literal

from pydantic import Field

from e2cam.cli.output import exclusive, output_folder, record_run, say
from e2cam.cli.settings import CommandSettings, Count, OneOrMany
from e2cam.evaluation.results import write_csv
from e2cam.report.tables import recovery_table
from e2cam.simulation.world import World


class Settings(CommandSettings):
    name: Literal["recovery"]
    worlds: Annotated[tuple[int, ...], Field(min_length=1), OneOrMany]
    training_seeds: Count
    train_tasks: Count
    test_tasks: Count


def run(settings: Settings) -> None:
    from e2cam.benchmarks.recovery import RecoveryStudy

    study = RecoveryStudy(settings.train_tasks, settings.test_tasks, settings.training_seeds)
    folder = output_folder(
        settings.out, "bench", settings.name, settings.model_dump(exclude={"out"})
    )
    rows = []
    with exclusive(folder):
        record_run(folder, "bench", settings)
        for world in settings.worlds:
            for row in study.rows(World(world)):
                rows.append(row)
                write_csv(folder / "recovery.csv", rows)
                say("Done: world {world}, {runs} runs, {nodes}, {budget}".format(**row))
    say(recovery_table(rows))
    say(f"The figures are in {folder / 'recovery.csv'}")

"""`e2cam bench`. Each study is imported when it runs, so that none is timed with torch loaded."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from e2cam.io.files import write_csv
from e2cam.labeling.e2.options import FastOptions, PaperOptions
from e2cam.report.bench_tables import bench_table
from e2cam.simulation.world import World
from e2cam.workflows.output.console import say
from e2cam.workflows.output.folders import exclusive
from e2cam.workflows.output.naming import output_folder
from e2cam.workflows.output.run_record import record_run
from e2cam.workflows.result import Result
from e2cam.workflows.settings.common import CommandSettings, Count, OneOrMany
from e2cam.workflows.settings.pipelines import PipelineSettings

_Row = dict[str, Any]
_WORLDS = {"label_efficiency": 12, "redundancy": 4}  # the others have 2


class Settings(CommandSettings):
    name: Literal[
        "recovery",
        "designers",
        "cause_search",
        "label_efficiency",
        "redundancy",
        "calibration",
        "throughput",
        "scaling",
        "prune",
        "explainer_speed",
    ]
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
    if settings.name == "throughput":
        from e2cam.experiments.studies.throughput import ThroughputStudy

        tasks = settings.tasks or ThroughputStudy.tasks
        for labeler in (PaperOptions(), FastOptions()):
            yield from ThroughputStudy(tasks, settings.slots, labeler=labeler).rows()
    elif settings.name == "scaling":
        from e2cam.experiments.studies.scaling import ScalingStudy

        for name in ("paper", "fast"):
            yield from ScalingStudy(settings.tasks or ScalingStudy.tasks, name).rows()
    elif settings.name == "explainer_speed":
        from e2cam.experiments.studies.explainer_speed import ExplainerSpeedStudy

        yield from ExplainerSpeedStudy(settings.tasks or ExplainerSpeedStudy.graphs).rows()
    elif settings.name == "prune":
        from e2cam.experiments.studies.prune import PruneStudy

        yield from PruneStudy(settings.tasks or PruneStudy.batch).rows()
    else:
        rows_in = _study_of_worlds(settings)
        for seed in settings.worlds or range(1, _WORLDS.get(settings.name, 2) + 1):
            yield from rows_in(World(seed))


def _study_of_worlds(settings: Settings) -> Callable[[World], Iterator[_Row]]:
    if settings.name == "cause_search":
        from e2cam.experiments.studies.cause_search import CauseSearchStudy

        return CauseSearchStudy(PipelineSettings().load(()), settings.problems).rows
    if settings.name == "calibration":
        from e2cam.experiments.studies.calibration import CalibrationStudy

        return CalibrationStudy(tasks=settings.tasks or CalibrationStudy.tasks).rows

    from e2cam.experiments.studies.designers import DesignerStudy
    from e2cam.experiments.studies.label_efficiency import LabelEfficiencyStudy
    from e2cam.experiments.studies.recovery import RecoveryStudy
    from e2cam.experiments.studies.redundancy import RedundancyStudy

    if settings.name in ("label_efficiency", "redundancy"):
        by_calls = RedundancyStudy if settings.name == "redundancy" else LabelEfficiencyStudy
        return by_calls(settings.calls or by_calls.calls, settings.test_tasks).rows
    study = RecoveryStudy if settings.name == "recovery" else DesignerStudy
    return study(settings.train_tasks, settings.test_tasks, settings.training_seeds).rows


def _summarise_efficiency(rows: list[_Row], folder: Path) -> list[_Row]:
    from e2cam.experiments.studies.label_efficiency import over_worlds
    from e2cam.report.efficiency_figure import draw_label_efficiency

    summary = over_worlds(rows)
    write_csv(folder / "label_efficiency_summary.csv", summary)
    draw_label_efficiency(folder / "label_efficiency.png", summary)
    return summary

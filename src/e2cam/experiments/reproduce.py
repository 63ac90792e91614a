"""`e2cam reproduce`: plan a table, run its missing stages, and print it however they end."""

from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Any

from e2cam.errors import E2camError
from e2cam.experiments.tables.cam_stages import CamStages
from e2cam.experiments.tables.e2_stages import E2Stages
from e2cam.experiments.tables.experiment import CamTable, E2Table, Experiment
from e2cam.experiments.tables.printing import print_table, show
from e2cam.experiments.tables.reproduction import Reproduction
from e2cam.experiments.tables.stages import Stages
from e2cam.io.console import say
from e2cam.io.locks import exclusive
from e2cam.labeling.cam.settings import CamOptions
from e2cam.labeling.e2.team_labeler import LabelerOptions
from e2cam.sharding.shard import return_calls
from e2cam.workflows.command import Result
from e2cam.workflows.tracking import log_results, tracked


def run(settings: Experiment) -> Result:
    if settings.only_plans:  # of the whole table
        settings = settings.model_copy(update={"shard": None, "shards": 1})
    stages = _stages(settings)
    session = stages.session
    for sentence in settings.left_out:
        session.caveats.warn(sentence)
    if settings.only_plans:
        with session:
            stages.make_plan()
            say(stages.plan.table(settings.llm.price))
        return Result(calls=session.calls, value=stages.plan.rows(settings.llm.price))
    folder = settings.folder(settings.table.name)
    session.answer_for(settings.cache_dir)  # which a shard's calls go to as well
    with exclusive(own := session.work_in(folder)), ExitStack() as stack:
        tracker = None
        stages.publish = lambda: _publish(stages, folder, tracker)
        if session.shard:
            stack.callback(return_calls, own, settings.cache_dir)
        try:
            with session:
                stages.make_plan()
                tracker = stack.enter_context(
                    tracked(settings.grouped_wandb, "reproduce", own, settings.config)
                )
                limit = stages.run()
        except (KeyboardInterrupt, E2camError):
            if session.usage.received and _publish(stages, folder, tracker):
                say(f"The table of what is finished is in {folder}")
            raise
        if made := _publish(stages, folder, tracker):
            show(made, folder)
    if limit:
        say(f"Stopped at {limit}. The same command goes on.")
    return Result(folder, session.calls, list(stages.failures.values()), made and made.rows)


def _stages(settings: Experiment) -> Stages:
    table, labeler = settings.table, settings.labeler
    if isinstance(table, E2Table) and isinstance(labeler, LabelerOptions):
        return E2Stages(settings, table, labeler)
    if isinstance(table, CamTable) and isinstance(labeler, CamOptions):
        return CamStages(settings, table, labeler)
    raise E2camError(f"table={table.name} cannot use labeler={labeler.name}. Leave that out.")


def _publish(stages: Stages, folder: Path, tracker: Any) -> Reproduction | None:
    session = stages.session
    stages.manifest.notes = sorted(session.caveats)
    if made := print_table(stages.manifest, folder, stages.settings, session.notes):
        log_results(tracker, made.rows, folder / made.figure, {"spent": asdict(session.usage)})
    return made

"""`e2cam reproduce`: plan a table, or run its missing stages and print it however they end."""

from collections import defaultdict
from dataclasses import asdict
from pathlib import Path
from typing import Any

from e2cam.errors import E2camError
from e2cam.experiments.tables.cam_stages import CamStages
from e2cam.experiments.tables.e2_stages import E2Stages
from e2cam.experiments.tables.experiment import CamTable, E2Table, Experiment
from e2cam.experiments.tables.plan import Plan
from e2cam.experiments.tables.printing import PrintedTable, print_table
from e2cam.experiments.tables.stages import Stages
from e2cam.experiments.tables.used_calls import noting_keys, used_folder
from e2cam.io.console import say
from e2cam.io.locks import exclusive
from e2cam.labeling.cam.settings import CamOptions
from e2cam.labeling.labeler import LabelerOptions
from e2cam.report.tables import rows_table
from e2cam.runtime.forecast import probe
from e2cam.sharding.shard import return_calls
from e2cam.workflows.command import Result, current_sweep
from e2cam.workflows.tracking import log_results, tracked

_plans = defaultdict[str, Plan](Plan)  # the dry runs of one `-m` add to one plan


def run(settings: Experiment) -> Result:
    if settings.dry_run or settings.probe:  # a plan is of the whole table
        return _plan(_stages(settings.model_copy(update={"shard": None, "shards": 1})))
    stages, folder = _stages(settings), settings.folder(settings.table.name)
    session, wandb = stages.session, settings.grouped_wandb
    session.answer_for(settings.cache_dir)  # which a shard's calls go to as well
    session.answer_for(used := used_folder(settings.cache_dir, stages.manifest.job))
    own = session.work_in(folder)
    with exclusive(own), tracked(wandb, "reproduce", own, settings.config) as tracker:
        stages.publish = lambda: _publish(stages, folder, tracker)
        try:
            with noting_keys(used, session.shard) as session.on_use, session:
                limit = stages.run()
        except (KeyboardInterrupt, E2camError):
            if session.usage.received and stages.publish():
                say(f"The table of what is finished is in {folder}")
            raise
        finally:
            if session.shard:
                return_calls(own, settings.cache_dir)
        if table := _publish(stages, folder, tracker):
            table.show(folder)
    if limit:
        say(f"Stopped at {limit}. The same command goes on.")
    return Result(folder, session.calls, list(stages.failures.values()), table and table.rows)


def _stages(settings: Experiment) -> Stages:
    table, labeler = settings.table, settings.labeler
    if isinstance(table, E2Table) and isinstance(labeler, LabelerOptions):
        return E2Stages(settings, table, labeler)
    if isinstance(table, CamTable) and isinstance(labeler, CamOptions):
        return CamStages(settings, table, labeler)
    raise E2camError(f"table={table.name} cannot use labeler={labeler.name}. Leave that out.")


def _plan(stages: Stages) -> Result:
    settings, session, sweep = stages.settings, stages.session, current_sweep.get()
    plan = stages.plan = _plans[sweep.name] if sweep else Plan()
    with session:
        if settings.probe and not plan.speed:
            seconds, session.dry_run = settings.probe_seconds, False
            say(f"Probing the model for {seconds:g} seconds, and waiting for its last replies.")
            plan.speed = session.run(
                None, 0, lambda r: probe(r.llm, stages.first_calls(r), seconds)
            )
            if not plan.speed:
                say("The probe got no new reply. To measure again, give it another cache_dir.")
        session.dry_run = True
        stages.measure()
        say(rows_table("The plan", rows := plan.rows(settings.llm.price)))
        if not plan.speed:
            say("It assumes replies of 300 tokens. For hours, add probe=true.")
    return Result(calls=session.calls, value=rows)


def _publish(stages: Stages, folder: Path, tracker: Any) -> PrintedTable | None:
    session = stages.session
    stages.manifest.notes = sorted(session.caveats)
    if table := print_table(stages.manifest, folder, stages.settings, session.notes):
        log_results(tracker, table.rows, folder / table.figure, {"spent": asdict(session.usage)})
    return table

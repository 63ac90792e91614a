"""`e2cam evaluate`."""

import logging
from dataclasses import asdict
from functools import partial
from pathlib import Path

from e2cam.cli.calling import Caller, CallingSettings
from e2cam.cli.output import (
    TasksFailedError,
    exclusive,
    output_folder,
    public_config,
    record_run,
    say,
)
from e2cam.cli.settings import BudgetText, Count, UserPath
from e2cam.cli.tracking import WandbSettings, tracked
from e2cam.evaluation.comparison import plan_trials, run_trials
from e2cam.evaluation.results import Setting, compare_arms, write_records, write_results
from e2cam.report.figures import draw_tradeoff
from e2cam.report.tables import results_table

_log = logging.getLogger(__name__)


class Settings(CallingSettings):
    explainer: UserPath
    budget: BudgetText
    repeats: Count
    wandb: WandbSettings


def run(settings: Settings) -> Path:
    caller = Caller(settings, "test")

    from e2cam.explainer.pruner import Pruner

    pruner, cases = Pruner.load(settings.explainer), caller.cases
    if seen := pruner.count_seen(list({task.statement for task, _ in cases})):
        _log.warning("The explainer was trained on %d of these tasks, which flatters it.", seen)
    trials = plan_trials(cases, pruner, settings.budget, settings.repeats, settings.seed)
    runs = [run for trial in trials for run in trial.runs]
    setting = Setting(
        llm=caller.backend.identity,
        dataset=settings.dataset.title,
        topology=settings.topology.title,
        agents=max(len(team.agents) for _, team in cases),
        budget=str(settings.budget),
    )
    config = public_config(settings)
    identity = {k: v for k, v in config.items() if k not in ("out", "dry_run", "wandb")}
    title = f"{setting.dataset}-{setting.topology}-{setting.budget}"
    folder = output_folder(settings.out, "evaluate", title, identity)
    if settings.dry_run:
        caller.forecast(runs)
        return folder

    with exclusive(folder), tracked(settings.wandb, "evaluate", folder, config) as tracker:
        records, usage = caller.run("Evaluating", runs, partial(run_trials, trials))
        results = compare_arms(records)
        record_run(folder, "evaluate", settings)  # last, so that it never describes older results
        write_records(folder / "records.jsonl", records)
        provenance = {
            "repeats": settings.repeats,
            "seed": settings.seed,
            "explainer": pruner.card.weights_sha256[:12],
            "seen": seen,
        }
        write_results(folder / "results.csv", setting, results, provenance)
        draw_tradeoff(folder / "accuracy_vs_tokens.png", setting, results)
        metrics = {f"spent/{name}": value for name, value in asdict(usage).items()}
        for result in results:
            figures = {k: v for k, v in asdict(result).items() if isinstance(v, int | float)}
            metrics |= {f"{result.pruner}/{name}": value for name, value in figures.items()}
        tracker.log(metrics)
    say(results_table(setting, results))
    say(f"results.csv, records.jsonl and accuracy_vs_tokens.png are in {folder}")
    if failures := {record.task_id: record.failure for record in records if record.failure}:
        raise TasksFailedError(failures.values())
    return folder

"""`e2cam evaluate`."""

import logging
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from e2cam.cli.evaluate_features import FeatureEvaluation
from e2cam.cli.evaluate_settings import Settings
from e2cam.cli.evaluate_teams import TeamEvaluation
from e2cam.cli.evaluating import load_explainers
from e2cam.cli.output import (
    TasksFailedError,
    exclusive,
    output_folder,
    public_config,
    record_run,
    say,
    work_identity,
)
from e2cam.cli.session import Session
from e2cam.cli.tracking import log_explainer, log_results, tracked
from e2cam.evaluation.records import FILE_NAME, failures_by_task, write_records
from e2cam.evaluation.results import ArmResult, compare_arms, result_row, score_arms
from e2cam.files import write_csv
from e2cam.report.figures import draw_tradeoff
from e2cam.report.tables import results_table

__all__ = ["Settings", "run"]

_FIGURE = "accuracy_vs_tokens.png"
_log = logging.getLogger(__name__)


def run(settings: Settings) -> Path:
    pipeline = settings.pipeline
    subject = FeatureEvaluation(settings, pipeline) if pipeline else TeamEvaluation(settings)
    session = Session(settings, subject.tasks_to_run)
    explainers = load_explainers(settings.explainer)
    questions = list({task.statement for task in subject.tasks})
    if seen := max(explainer.count_seen(questions) for explainer in explainers):
        _log.warning("The explainer was trained on %d of these tasks, which flatters it.", seen)
    config = public_config(settings)
    identity = work_identity(config)
    folder = output_folder(settings.out, "evaluate", f"{subject.title}-{settings.budget}", identity)
    if settings.dry_run:
        with session:
            subject.measure(session, explainers, folder)
        return folder

    with exclusive(folder), tracked(settings.wandb, "evaluate", folder, config) as tracker:
        with session:
            records = subject.measure(session, explainers, folder)
        assert records is not None
        setting = subject.setting(session)
        scored = score_arms(records, [subject.reference])
        results = compare_arms(scored, reference=subject.reference)
        provenance = {
            "repeats": settings.repeats,
            "seed": settings.seed,
            "explainer": " ".join(explainer.card.weights_sha256[:12] for explainer in explainers),
            "seen": seen,
        }
        rows = [result_row(setting, result, **provenance) for result in results]
        record_run(folder, "evaluate", settings)  # last, so that it never describes older results
        write_records(folder / FILE_NAME, records)
        write_csv(folder / "results.csv", rows)
        draw_tradeoff(folder / _FIGURE, setting, results)
        tracker.log(_metrics(session, results))
        log_results(tracker, rows, folder / _FIGURE)
        for explainer_folder in settings.explainer:
            log_explainer(tracker, explainer_folder)
    say(results_table(setting, results))
    say(f"results.csv, {FILE_NAME} and {_FIGURE} are in {folder}")
    if failures := failures_by_task(records):
        raise TasksFailedError(failures.values())
    return folder


def _metrics(session: Session, results: Sequence[ArmResult]) -> dict[str, float]:
    metrics = {f"spent/{name}": value for name, value in asdict(session.usage).items()}
    for result in results:
        figures = {k: v for k, v in asdict(result).items() if isinstance(v, int | float)}
        metrics |= {f"{result.pruner}/{name}": value for name, value in figures.items()}
    return metrics

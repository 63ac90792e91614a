"""`e2cam evaluate`."""

import logging
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_args

from e2cam.attribution.labels import Failure, Label
from e2cam.cli.evaluating import evaluate_trials, expect_evaluation, pruned_by
from e2cam.cli.labelling import LabelerSettings, expect_labelling, label_cases
from e2cam.cli.output import (
    TasksFailedError,
    exclusive,
    output_folder,
    public_config,
    record_run,
    say,
)
from e2cam.cli.session import Session
from e2cam.cli.settings import BudgetText, Count, OneOrMany, Paths
from e2cam.cli.tracking import WandbSettings, log_explainer, log_results, tracked
from e2cam.cli.train import without_message_passing
from e2cam.cli.workload import Workload, WorkloadSettings
from e2cam.errors import E2camError
from e2cam.evaluation.plan import EXPLAINER, RANDOM, Comparison, Control
from e2cam.evaluation.records import FILE_NAME, Record, write_records
from e2cam.evaluation.results import ArmResult, Setting, compare_arms, result_row, score_arms
from e2cam.files import write_csv
from e2cam.graph.budget import Budget
from e2cam.graph.team import Team
from e2cam.report.figures import draw_tradeoff
from e2cam.report.tables import results_table

if TYPE_CHECKING:
    from e2cam.explainer.pruner import Pruner

_PLAIN, _CAUSAL = "no_message_passing", "causal"
_Arm = Literal["explainer", Control, "no_message_passing", "causal"]
_FIGURE = "accuracy_vs_tokens.png"
_log = logging.getLogger(__name__)


class Settings(WorkloadSettings):
    explainer: Paths
    budget: BudgetText
    pruners: Annotated[tuple[_Arm, ...], OneOrMany]
    repeats: Count
    labeler: LabelerSettings
    wandb: WandbSettings


def run(settings: Settings) -> Path:
    workload = Workload(settings, settings.dataset, settings.topology, "test")
    session = Session(settings, workload.tasks_to_run)
    explainers = _load(settings.explainer)
    questions = list({task.statement for task in workload.tasks})
    if seen := max(explainer.count_seen(questions) for explainer in explainers):
        _log.warning("The explainer was trained on %d of these tasks, which flatters it.", seen)
    config = public_config(settings)
    identity = {k: v for k, v in config.items() if k not in ("out", "dry_run", "wandb")}
    folder = output_folder(
        settings.out, "evaluate", f"{workload.title}-{settings.budget}", identity
    )
    if settings.dry_run:
        with session:
            _measure(settings, session, workload, explainers, folder)
        return folder

    with exclusive(folder), tracked(settings.wandb, "evaluate", folder, config) as tracker:
        with session:
            records = _measure(settings, session, workload, explainers, folder)
        assert records is not None
        agents = max(len(team.agents) for _, team in workload.largest_cases())
        names = (settings.dataset.title, settings.topology.title)
        setting = Setting(session.identity, *names, agents, str(settings.budget))
        results = compare_arms(score_arms(records))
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
    if failures := {record.task_id: record.failure for record in records if record.failure}:
        raise TasksFailedError(failures.values())
    return folder


def _load(folders: Sequence[Path]) -> list["Pruner"]:
    from e2cam.explainer.pruner import Pruner

    explainers = [Pruner.load(folder) for folder in folders]
    if len({explainer.card.weights_sha256 for explainer in explainers}) < len(explainers):
        raise E2camError("One explainer is listed twice. Give one for each training seed.")
    return explainers


def _measure(
    settings: Settings,
    session: Session,
    workload: Workload,
    explainers: Sequence["Pruner"],
    folder: Path,
) -> list[Record] | None:
    budget, rule = settings.budget, explainers[0].card.pruning
    sampling, trainings = settings.llm.sampling.resolve(), len(explainers)
    asked: dict[Any, None] = dict.fromkeys([RANDOM, *settings.pruners])
    controls = tuple(name for name in asked if name in get_args(Control))
    comparison = Comparison(budget, rule, controls, settings.repeats, settings.seed)

    learned = {EXPLAINER: explainers}
    if _PLAIN in asked:  # before any call, since its labels may be missing
        may_train = not session.dry_run
        plain = [without_message_passing(f, settings.wandb, may_train) for f in settings.explainer]
        if all(plain):
            learned[_PLAIN] = _load(list(filter(None, plain)))
    cases = workload.cases(session)
    pruned: dict[str, Sequence[Sequence[Team | Failure]]] = {
        arm: pruned_by(models, cases, budget) for arm, models in learned.items() if cases
    }
    if _CAUSAL in asked:
        labeler = settings.labeler.labeler(
            settings.dataset.title, session.identity, sampling, settings.seed, rule, (budget,)
        )
        made_by = ("evaluate", settings)
        if cases is None:
            expect_labelling(session, labeler, workload.largest_cases())
        elif labels := label_cases(session, labeler, cases, folder / "causal_labels", made_by):
            teams = (team for _, team in cases)
            pruned[_CAUSAL] = [
                [_as_labelled(*pair, budget) for pair in zip(labels, teams, strict=True)]
            ]

    if cases is None or (asked.keys() & {_PLAIN, _CAUSAL}) - pruned.keys():
        arms = trainings * (1 + (_PLAIN in asked)) + (_CAUSAL in asked)
        expect_evaluation(session, comparison, workload.largest_cases(), arms, trainings)
        return None
    return evaluate_trials(session, comparison.plan(cases, pruned), sampling)


def _as_labelled(label: Label, team: Team, budget: Budget) -> Team | Failure:
    if label.failure:
        return label.failure
    kept = label.subgraphs[str(budget)]
    return team.keeping(kept.nodes, (label.edges[index].edge for index in kept.edges))


def _metrics(session: Session, results: Sequence[ArmResult]) -> dict[str, float]:
    metrics = {f"spent/{name}": value for name, value in asdict(session.usage).items()}
    for result in results:
        figures = {k: v for k, v in asdict(result).items() if isinstance(v, int | float)}
        metrics |= {f"{result.pruner}/{name}": value for name, value in figures.items()}
    return metrics

"""Evaluation: an explainer beside its rivals, on paired runs, held-out labels or marks."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING

import yaml

from e2cam.designers.topology import pinning
from e2cam.errors import E2camError
from e2cam.evaluation.against_marks import score_arms_by_marks, score_labels_by_marks
from e2cam.evaluation.pipeline_trials import RETRY
from e2cam.evaluation.plan import UNPRUNED, Comparison, explainer_arms
from e2cam.evaluation.records import FILE_NAME, failures_by_task, write_records
from e2cam.graph.budget import AUTO, Budget, Threshold
from e2cam.hashing import question_digest
from e2cam.io.console import say
from e2cam.io.files import read_text, write_csv
from e2cam.io.locks import exclusive
from e2cam.labeling.label_file import read_labels
from e2cam.pruners.rules import rules_for
from e2cam.report.feature_documents import marks_document
from e2cam.report.tables import document_table, scores_table
from e2cam.sharding import shard_file
from e2cam.sharding.shard import merge_advice
from e2cam.sharding.shard_file import EvaluationInputs, ShardFile
from e2cam.tasks.task import Task
from e2cam.workflows.command import Result
from e2cam.workflows.stages.arms import (
    EvaluateSettings,
    Evaluation,
)
from e2cam.workflows.stages.evaluation_files import write_results
from e2cam.workflows.tracking import WandbSettings, log_explainer, log_results, tracked

if TYPE_CHECKING:
    from e2cam.explainer.trained import TrainedExplainer

_Explainers = Sequence["TrainedExplainer"]


def run(settings: EvaluateSettings) -> Result:
    explainers, dataset = settings.explainers(settings.explainer), settings.dataset
    if settings.against:
        return _against_marks(settings, explainers)
    if settings.labels:
        return _against_labels(settings, explainers, settings.labels)

    tasks, warnings = _unseen(settings, explainers, dataset.load(dataset.split_for("test")))
    evaluation = Evaluation(settings, explainers, tasks)
    session, workload = evaluation.session, evaluation.workload
    own = settings.own_tasks(workload.tasks)
    for warning in warnings:
        session.caveats.warn(warning)
    folder = session.work_in(settings.folder(f"{workload.title}-{settings.budget}"))
    if settings.dry_run:
        with session:
            if own:
                evaluation.measure(folder)
        return Result(folder, session.calls)

    provenance = {
        "repeats": settings.repeats,
        "seed": settings.seed,
        "explainer": " ".join(e.card.weights_sha256[:12] for e in explainers),
        "seen": max(e.count_seen([task.statement for task in tasks]) for e in explainers),
    }
    wandb = None if session.shard else settings.wandb  # a shard's results wait for the merge
    with exclusive(folder), tracked(wandb, "evaluate", folder, settings.config) as tracker:
        with session:
            records = (evaluation.measure(folder) or []) if own else []
        inputs = (
            EvaluationInputs(
                setting=evaluation.setting,
                reference=RETRY if settings.repair else UNPRUNED,
                provenance=provenance,
                tasks=[replace(task, test="", documents=()) for task in own],  # large, and unshown
                spent=asdict(session.usage),
            )
            if own
            else None
        )
        notes, failures = [*session.caveats, *session.notes], [*failures_by_task(records).values()]
        if shard := session.shard:
            with settings.replacing(folder, [shard_file.FILE_NAME], notes) as draft:
                write_records(draft / FILE_NAME, records)
            session.inputs["explainer"] = [e.card.weights_sha256[:12] for e in explainers]
            session.inputs["budget"] = [str(e.resolve(settings.budget)) for e in explainers]
            places = {task.id: place for place, task in enumerate(tasks)}
            ShardFile(
                command="evaluate",
                shard=shard,
                job=settings.job(session, workload.title, workload.tasks),
                places=[places[record.task_id] for record in records],
                failures=failures,
                evaluation=inputs,
            ).write(folder, settings.cache_dir)
            step = merge_advice(folder, settings.cache_dir)
            return Result(folder, session.calls, failures, next_step=step)
        assert inputs
        arms = write_results(folder, inputs, records, tracker, settings, notes)
        for explainer in settings.explainer:
            log_explainer(tracker, explainer)
    return Result(folder, session.calls, failures, arms)


def after_sweep(folders: Mapping[str, Path]) -> None:
    from e2cam.report.sweeps import draw_budget_curve

    first = next(iter(folders.values()))
    if rows := draw_budget_curve(list(folders.values()), out := first.parent):
        config = yaml.safe_load(read_text(first / "evaluate.yaml"))["config"]
        with tracked(WandbSettings(**config["wandb"]), "curve", out, config) as tracker:
            log_results(tracker, rows, out / "curve.png", {})
        say(f"curve.csv, .md, .tex, .png and .pdf are in {out}")


def _unseen(
    settings: EvaluateSettings, explainers: _Explainers, tasks: list[Task]
) -> tuple[list[Task], list[str]]:
    """Those to test on, with warnings. If all were seen, it is the fit to them that is wanted."""
    seen = {question for explainer in explainers for question in explainer.card.questions}
    by = "The explainer was trained"
    if settings.budget == AUTO:
        seen.update(*(e.calibration.questions for e in explainers if e.calibration))
        by += ", or its budget calibrated,"
    if unseen := [task for task in tasks if question_digest(task.statement) not in seen]:
        count = len(tasks) - len(unseen)
        warning = f"{by} on {count} of these tasks, which are left out."
        return unseen[: settings.limit], [warning] if count else []
    tasks = tasks[: settings.limit]
    return tasks, [f"{by} on {len(tasks)} of these tasks, which is all of them. That flatters it."]


def _against_labels(
    settings: EvaluateSettings, explainers: _Explainers, labels: Sequence[Path]
) -> Result:
    from e2cam.evaluation.held_out import score_held_out

    folder = settings.folder("labels")
    with exclusive(folder), settings.replacing(folder) as draft:
        rows, worst = score_held_out(explainers, labels, settings.budget, draft)
    say(scores_table(rows))
    say(f"The worst cases: {', '.join(dict.fromkeys(case['task_id'] for case in worst[:5]))}")
    say(f"scores.csv, by role, data set and team size, and worst.csv are in {folder}")
    return Result(folder, value=rows)


def _against_marks(settings: EvaluateSettings, explainers: _Explainers) -> Result:
    dataset, budget, rows = settings.dataset, settings.budget, []
    tasks = dataset.load(dataset.split_for("test"))
    if not any(task.has_marks for task in tasks):
        raise E2camError(
            f"The tasks of {dataset.title} have no marks. Give dataset=two_wiki or hotpotqa, or a "
            "file in which some documents are marked as supporting."
        )
    if not isinstance(budget, Budget | Threshold):
        raise E2camError(f"{budget} needs a model. With against=marks, give one such as E0+N40.")
    if explainers:
        tested, warnings = _unseen(settings, explainers, tasks)
        cases = pinning(settings.topology.cases(tested), settings.keep)
        card = explainers[0].card
        for warning in warnings:
            say(warning)
        rivals = rules_for(budget, settings.pruners, bool(card.role_averages), cases=cases)
        known = settings.repeats, settings.seed, card.role_averages, card.encoder
        arms = explainer_arms(explainers, cases, budget)
        trials = Comparison(budget, card.pruning, rivals, *known).plan(cases, arms)
        rows += score_arms_by_marks(dataset.title, trials, explainers, budget)
    for path in settings.labels or ():
        every = tasks + dataset.load("calibration")
        rows.append(score_labels_by_marks(read_labels(path), every, budget))
    folder = settings.folder("marks")
    with exclusive(folder), settings.replacing(folder) as draft:
        write_csv(draft / "marks.csv", rows)
    say(document_table(marks_document("Against the marks", rows)))
    say(f"marks.csv is in {folder}")
    return Result(folder, value=rows)

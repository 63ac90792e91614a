"""Evaluation: an explainer beside its rivals, on paired runs, held-out labels or marks."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Literal

from e2cam.designers.topology import pinning
from e2cam.errors import E2camError
from e2cam.evaluation.against_marks import score_arms_by_marks, score_labels_by_marks
from e2cam.evaluation.pipeline_trials import RETRY
from e2cam.evaluation.plan import MARKED, UNPRUNED, marked_arm
from e2cam.evaluation.records import FILE_NAME, Record, failures_by_task, write_records
from e2cam.evaluation.results import ArmResult, score_arms, table_rows
from e2cam.evaluation.verdict import idle_edge_quotas, quota_overlap, verdict
from e2cam.graph.budget import AUTO, Budget, Threshold
from e2cam.hashing import digest, question_digest
from e2cam.io.console import say
from e2cam.io.files import write_csv
from e2cam.io.locks import exclusive
from e2cam.io.results import replacing
from e2cam.labeling.label_file import read_labels
from e2cam.report.documents import marks_document
from e2cam.report.evaluation_page import write_evaluation_page
from e2cam.report.figures import draw_table_figure
from e2cam.report.tables import results_table, scores_table
from e2cam.settings import Paths
from e2cam.sharding import shard_file
from e2cam.sharding.shard_file import EvaluationInputs, ShardFile
from e2cam.tasks.task import Task
from e2cam.workflows.arms import CAUSAL, TWIN, ArmSettings, Explainers, run_arms
from e2cam.workflows.command import Result, read_record
from e2cam.workflows.session import Session
from e2cam.workflows.tracking import Tracker, WandbSettings, log_explainer, log_results, tracked
from e2cam.workflows.workload import Workload

_FIGURE, _PAGE = "accuracy_vs_tokens.png", "evaluation.html"


class EvaluateSettings(ArmSettings):
    command = "evaluate"

    labels: Paths | None = None  # held-out labels: score the explainer against them, with no LLM
    against: Literal["marks"] | None = None  # score against the tasks' marks, with no LLM
    wandb: WandbSettings | None = WandbSettings()


def run(settings: EvaluateSettings) -> Result:
    if not (settings.explainer or (settings.against and settings.labels)):
        raise E2camError("Give explainer=DIR, the output folder of `e2cam train`.")
    explainers, dataset = settings.explainers(settings.explainer), settings.dataset
    if settings.against:
        return _against_marks(settings, explainers)
    if settings.labels:
        return _against_labels(settings, explainers, settings.labels)

    tasks, warnings = _unseen(settings, explainers, dataset.load(dataset.split_for("test")))
    pipeline = settings.pipeline.load(settings.backends) if settings.pipeline else None
    workload = Workload.of(settings, "test", tasks, pipeline)
    if workload.topology.name == "program":
        workload.assign(explainers[0].program)
    if dataset.split_for("test") == "test" and (seen := workload.count_designed_on()):
        raise E2camError(
            f"The designer would be tested on {seen} tasks that it is fitted on. Fit it on others "
            "with `e2cam design out=DIR`, and add topology.path=DIR."
        )
    session = Session(settings, workload.tasks_to_run)
    for warning in warnings:
        session.caveats.warn(warning)
    folder = session.work_in(settings.folder(f"{workload.title}-{settings.budget}"))
    wandb = None if settings.dry_run or session.shard else settings.wandb  # shards log when merged
    with session.locked(folder), tracked(wandb, "evaluate", folder, settings.config) as tracker:
        with session:
            setting, records = run_arms(settings, session, explainers, workload, folder)
        if settings.dry_run:
            return Result(folder, session.calls)

        provenance = {
            "repeats": settings.repeats,
            "seed": settings.seed,
            "explainer": " ".join(e.card.weights_sha256[:12] for e in explainers),
            "seen": max(e.count_seen([task.statement for task in tasks]) for e in explainers),
        }
        inputs = EvaluationInputs(
            setting=setting,
            reference=RETRY if settings.repair else UNPRUNED,
            provenance=provenance,
            # Tests and documents are large, and the page shows neither.
            tasks=[replace(t, test="", documents=()) for t in settings.own_tasks(workload.tasks)],
            spent=asdict(session.usage),
        )
        notes, failures = [*session.caveats, *session.notes], [*failures_by_task(records).values()]
        if not (shard := session.shard):
            arms = write_results(folder, inputs, records, tracker, settings, notes)
            for explainer in settings.explainer:
                log_explainer(tracker, explainer)
            return Result(folder, session.calls, failures, arms)

        with settings.replacing(folder, [shard_file.FILE_NAME], notes) as draft:
            write_records(draft / FILE_NAME, records)
        # Shards that ran under different calibrations or thresholds must not merge.
        budgets = [str(explainer.resolve(settings.budget)) for explainer in explainers]
        gauges = [digest(gauge.savings)[:12] for e in explainers for gauge in e.live_gauges]
        pruners = {"explainer": provenance["explainer"], "budget": budgets, "thresholds": gauges}
        places = {task.id: place for place, task in enumerate(tasks)}
        step = ShardFile(
            command="evaluate",
            shard=shard,
            job=workload.job(session, workload.tasks, **pruners),
            places=[places[record.task_id] for record in records],
            failures=failures,
            evaluation=inputs,
        ).write(folder, settings.cache_dir)
    return Result(folder, session.calls, failures, next_step=step)


def write_results(
    folder: Path,
    inputs: EvaluationInputs,
    records: Sequence[Record],
    tracker: Tracker,
    made_by: EvaluateSettings | None,  # None: shards, which were merged
    notes: Sequence[str],
) -> dict[str, ArmResult]:
    setting = inputs.setting
    scored = score_arms(records, [inputs.reference])
    rows = table_rows([(setting, scored)], inputs.reference, **inputs.provenance)
    with replacing(folder, ["evaluate.yaml"]) as draft:
        if made_by:
            made_by.record(draft, notes)
        write_records(draft / FILE_NAME, records)
        write_csv(draft / "results.csv", rows)
        draw_table_figure(draft / _FIGURE, "panels", rows, pdf=False)
        write_evaluation_page(draft / _PAGE, rows, records, inputs.tasks, notes)
    arms = {row["pruner"]: ArmResult.of(row) for row in rows}
    figures = {"spent": inputs.spent} | {name: asdict(arm) for name, arm in arms.items()}
    log_results(tracker, rows, folder / _FIGURE, figures)
    say(results_table(rows))
    for remark in (verdict(rows), quota_overlap(setting.budget, idle_edge_quotas(records))):
        if remark:
            say(remark)
    say(f"results.csv, {FILE_NAME}, {_FIGURE} and {_PAGE} are in {folder}")
    return arms


def after_sweep(folders: Mapping[str, Path]) -> None:
    from e2cam.report.sweeps import draw_budget_curve

    first = next(iter(folders.values()))
    if rows := draw_budget_curve(list(folders.values()), out := first.parent):
        config = read_record(first / "evaluate.yaml")["config"]
        with tracked(WandbSettings(**config["wandb"]), "curve", out, config) as tracker:
            log_results(tracker, rows, out / "curve.png", {})
        say(f"curve.csv, .md, .tex, .png and .pdf are in {out}")


def _unseen(
    settings: EvaluateSettings, explainers: Explainers, tasks: list[Task]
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
    settings: EvaluateSettings, explainers: Explainers, labels: Sequence[Path]
) -> Result:
    from e2cam.evaluation.held_out import score_held_out

    folder = settings.folder("labels")
    with exclusive(folder), settings.replacing(folder) as draft:
        rows, worst = score_held_out(explainers, labels, settings.budget, draft)
    say(scores_table(rows))
    say(f"The worst cases: {', '.join(dict.fromkeys(case['task_id'] for case in worst[:5]))}")
    say(f"scores.csv, by role, data set and team size, and worst.csv are in {folder}")
    return Result(folder, value=rows)


def _against_marks(settings: EvaluateSettings, explainers: Explainers) -> Result:
    dataset, budget, rows = settings.dataset, settings.budget, []
    tasks = dataset.load(dataset.split_for("test"))
    if not any(task.has_marks for task in tasks):
        raise E2camError(
            f"The tasks of {dataset.title} have no marks. Give dataset=two_wiki or hotpotqa, or a "
            "file in which some documents are marked as supporting."
        )
    if not isinstance(budget, Budget | Threshold):
        raise E2camError(f"{budget} needs a model. With against=marks, give one such as E0+N40.")
    if unfit := {CAUSAL, TWIN} & set(settings.pruners):
        raise E2camError(f"against=marks cannot score the pruner {min(unfit)}. Leave it out.")
    if explainers:
        tested, warnings = _unseen(settings, explainers, tasks)
        for warning in warnings:
            say(warning)
        cases = pinning(settings.topology.cases(tested), settings.keep)
        comparison = settings.comparison(explainers, budget, cases)
        marked = {MARKED: marked_arm(cases)} if MARKED in settings.pruners else {}
        rows += score_arms_by_marks(dataset.title, cases, explainers, comparison, marked)
    for path in settings.labels or ():
        every = tasks + dataset.load("calibration")
        rows.append(score_labels_by_marks(read_labels(path), every, budget))
    folder = settings.folder("marks")
    with exclusive(folder), settings.replacing(folder) as draft:
        write_csv(draft / "marks.csv", rows)
    say(marks_document(rows).terminal())
    say(f"marks.csv is in {folder}")
    return Result(folder, value=rows)

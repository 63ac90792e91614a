"""Evaluation: an explainer beside its rivals, on paired runs, held-out labels or marks."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path

from e2cam.designers.designer import pinning
from e2cam.errors import E2camError
from e2cam.evaluation.plan import Comparison, explainer_arms
from e2cam.evaluation.records import FILE_NAME, Record, failures_by_task, write_records
from e2cam.evaluation.results import ArmResult
from e2cam.graph.budget import Budget, Threshold
from e2cam.io.console import say
from e2cam.io.files import write_csv
from e2cam.io.locks import exclusive
from e2cam.labeling.label_file import read_labels
from e2cam.pruners.rules import rules_for
from e2cam.report.marks_table import marks_document
from e2cam.report.tables import document_table, scores_table
from e2cam.sharding import shard_file
from e2cam.sharding.shard import Shard
from e2cam.sharding.shard_file import EvaluationInputs, ShardFile
from e2cam.workflows.output.tracking import log_explainer, tracked
from e2cam.workflows.result import Result
from e2cam.workflows.session import Session
from e2cam.workflows.stages.against_marks import score_arms_by_marks, score_labels_by_marks
from e2cam.workflows.stages.caveats import unseen_tasks
from e2cam.workflows.stages.evaluate_features import FeatureEvaluation
from e2cam.workflows.stages.evaluate_settings import EvaluateSettings
from e2cam.workflows.stages.evaluate_teams import TeamEvaluation
from e2cam.workflows.stages.evaluating import load_explainers
from e2cam.workflows.stages.evaluation_files import write_results
from e2cam.workflows.stages.training import without_message_passing


def run(settings: EvaluateSettings) -> Result:
    if settings.against:
        return _against_marks(settings)
    if settings.labels:
        return _against_labels(settings, settings.labels)
    evaluation = _Evaluation(settings)
    if settings.dry_run:
        evaluation.measure()
        return Result(evaluation.folder, evaluation.session.calls)
    with exclusive(evaluation.folder):
        shard = settings.own_shard
        records, arms = (evaluation.run_shard(shard), None) if shard else evaluation.run_whole()
    failures = list(failures_by_task(records).values())
    return Result(evaluation.folder, evaluation.session.calls, failures, arms)


def after_sweep(folders: Mapping[str, Path]) -> None:
    from e2cam.workflows.stages.comparing import draw_budget_curve

    draw_budget_curve(list(folders.values()))


def _against_labels(settings: EvaluateSettings, labels: Sequence[Path]) -> Result:
    from e2cam.workflows.stages.held_out import score_held_out

    explainers = settings.explainers(settings.explainer)
    folder = settings.folder("labels")
    with exclusive(folder), settings.replacing(folder) as draft:
        rows, worst = score_held_out(explainers, labels, settings.budget, draft)
    say(scores_table("On held-out labels", [row for row in rows if row["by"] == "all"]))
    say(f"The worst cases: {', '.join(dict.fromkeys(case['task_id'] for case in worst[:5]))}")
    say(f"scores.csv, by role, data set and team size, and worst.csv are in {folder}")
    return Result(folder, value=rows)


def _against_marks(settings: EvaluateSettings) -> Result:
    dataset, budget, rows = settings.dataset, settings.budget, []
    tasks = dataset.load(dataset.split_for("test"))
    if not any(task.has_marks for task in tasks):
        raise E2camError(
            f"The tasks of {dataset.title} have no marks. Give dataset=two_wiki or hotpotqa, or a "
            "file in which some documents are marked as supporting."
        )
    if not isinstance(budget, Budget | Threshold):
        raise E2camError(f"{budget} needs a model. With against=marks, give one such as E0+N40.")
    if explainers := settings.explainers(settings.explainer):
        tested, warnings = unseen_tasks(settings, explainers, tasks)
        cases = pinning(settings.topology.cases(tested), settings.keep)
        card = explainers[0].card
        for warning in warnings:
            say(warning)
        rivals = rules_for(budget, settings.pruners, bool(card.role_averages), cases=cases)
        known = settings.repeats, settings.seed, card.role_averages, card.encoder
        networks = [explainer.without_fallback() for explainer in explainers]
        arms = explainer_arms(networks, cases, budget)
        trials = Comparison(budget, card.pruning, rivals, *known).plan(cases, arms)
        rows += score_arms_by_marks(dataset.title, trials, networks, budget)
    for path in settings.labels or ():
        every = tasks + dataset.load("calibration")
        rows.append(score_labels_by_marks(read_labels(path), every, budget))
    folder = settings.folder("marks")
    with exclusive(folder), settings.replacing(folder) as draft:
        write_csv(draft / "marks.csv", rows)
    say(document_table(marks_document("Against the marks", rows)))
    say(f"marks.csv is in {folder}")
    return Result(folder, value=rows)


class _Evaluation:
    def __init__(self, settings: EvaluateSettings) -> None:
        self._settings, pipeline = settings, settings.pipeline
        tasks = settings.dataset.load(settings.dataset.split_for("test"))
        self._explainers = settings.explainers(settings.explainer)
        tasks, warnings = unseen_tasks(settings, self._explainers, tasks)
        subject = (
            FeatureEvaluation(settings, pipeline, tasks)
            if pipeline
            else TeamEvaluation(settings, tasks)
        )
        self._subject, self.session = subject, Session(settings, subject.tasks_to_run)
        for warning in warnings:
            self.session.warn(warning)
        self._provenance = {
            "repeats": settings.repeats,
            "seed": settings.seed,
            "explainer": " ".join(e.card.weights_sha256[:12] for e in self._explainers),
            "seen": max(e.count_seen([t.statement for t in tasks]) for e in self._explainers),
        }
        self._tasks = settings.own_tasks(subject.tasks)
        self.folder = self.session.work_in(settings.folder(f"{subject.title}-{settings.budget}"))

    @property
    def _notes(self) -> list[str]:
        return [*self.session.caveats, *self.session.notes]

    def measure(self) -> list[Record]:
        """Empty in a dry run, and in a shard that has no task."""
        with self.session as session:
            if not self._tasks:
                return []
            return self._subject.measure(session, self._explainers, self.folder) or []

    def run_whole(self) -> tuple[list[Record], dict[str, ArmResult]]:
        settings, folder = self._settings, self.folder
        with tracked(settings.wandb, "evaluate", folder, settings.config) as tracker:
            records = self.measure()
            arms = write_results(folder, self._inputs(), records, tracker, settings, self._notes)
            for explainer in settings.explainer:
                log_explainer(tracker, explainer)
        return records, arms

    def run_shard(self, shard: Shard) -> list[Record]:
        """Results and the W&B run wait for the merge."""
        settings, subject, models = self._settings, self._subject, self._models()
        records = self.measure()
        with settings.replacing(self.folder, [shard_file.FILE_NAME], self._notes) as draft:
            write_records(draft / FILE_NAME, records)
        places = {task.id: place for place, task in enumerate(subject.tasks)}
        ShardFile(
            command="evaluate",
            shard=shard,
            job=settings.job(self.session, subject.title, subject.tasks) | models,
            places=[places[record.task_id] for record in records],
            failures=list(failures_by_task(records).values()),
            evaluation=self._inputs() if self._tasks else None,
        ).write(self.folder, settings.cache_dir)
        return records

    def _models(self) -> dict[str, list[str]]:
        """Of the shards that need an explainer's twin, one trains it while the others wait."""
        settings, twins = self._settings, []
        if "no_message_passing" in settings.pruners:
            for folder in settings.explainer:
                with exclusive(folder / "no_message_passing", wait=True):
                    twins.append(without_message_passing(folder, True, settings.trust_code))
        models = [
            *self._explainers,
            *load_explainers(list(filter(None, twins)), settings.trust_code),
        ]
        return {
            "explainer": [model.card.weights_sha256[:12] for model in models],
            "budget": [str(model.resolve(settings.budget)) for model in self._explainers],
        }

    def _inputs(self) -> EvaluationInputs:
        return EvaluationInputs(
            setting=self._subject.setting(self.session, self._explainers),
            reference=self._subject.reference,
            provenance=self._provenance,
            tasks=[replace(task, test="", documents=()) for task in self._tasks],  # large, unshown
            spent=asdict(self.session.usage),
        )

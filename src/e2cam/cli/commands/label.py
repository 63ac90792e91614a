"""`e2cam label`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from pydantic import Field

from e2cam.cli.config.default_labeler import holds_paper_labels, is_left_to_us
from e2cam.cli.config.pipelines import CamLabelerSettings, PipelineSettings, code_tasks
from e2cam.cli.config.settings import Count
from e2cam.cli.console import TasksFailedError, say
from e2cam.cli.output import output_folder
from e2cam.cli.running.label_features import (
    affordable,
    cam_labeler,
    pipeline_digest,
    ranking_inputs,
    report_ranking,
)
from e2cam.cli.running.labelling import AnyLabeler, expect_labelling, label_cases, within_calls
from e2cam.cli.running.session import Session
from e2cam.cli.running.shard_file import RankingInputs, ShardFile, describe_job
from e2cam.cli.running.workload import ShardSettings, Workload, WorkloadSettings, own_cases
from e2cam.errors import E2camError
from e2cam.evaluation.ranking import check_given_ranking
from e2cam.graph.budget import Budgets
from e2cam.graph.pruning import PruningRule
from e2cam.labeling.e2.options import FastOptions, LabelerOptions, PaperOptions
from e2cam.labeling.label_file import FILE_NAME
from e2cam.labeling.labels import Label
from e2cam.labeling.summary import LabelSummary, summarise
from e2cam.runtime.executor import Case


class Settings(WorkloadSettings, ShardSettings):
    labeler: Annotated[LabelerOptions | CamLabelerSettings, Field(discriminator="name")]
    pipeline: PipelineSettings | None = None
    budgets: Budgets
    pruning: PruningRule
    max_calls: Count | None


def run(settings: Settings) -> Path:
    if isinstance(settings.labeler, CamLabelerSettings):
        return _label_features(settings, settings.labeler)
    if settings.pipeline:
        raise E2camError("A pipeline is labelled by CAM. Add labeler=cam.")
    return _label_teams(settings, settings.labeler)


def _label_features(settings: Settings, options: CamLabelerSettings) -> Path:
    if settings.topology.name != "complete":  # the default, which is not used
        raise E2camError("labeler=cam labels a pipeline. Give pipeline= in place of topology=.")
    pipeline = (settings.pipeline or PipelineSettings()).load(settings.backends)
    check_given_ranking([pipeline], options.ranking)
    tasks, dataset = code_tasks(settings.dataset, "calibration", settings.limit), settings.dataset
    with Session(settings, tasks) as session:
        donors = code_tasks(dataset, "calibration", None)
        labeler = cam_labeler(options, session, pipeline, dataset.title, settings.seed, donors)
        sources = settings.model_dump(mode="json", include={"dataset", "pipeline"})
        title, conditions = f"{dataset.title}-{pipeline.name}", labeler.conditions.model_dump()
        folder = session.work_in(output_folder(settings.out, "label", title, conditions, sources))
        session.inputs["pipeline"] = pipeline_digest(pipeline)
        labeler, leading = affordable(labeler, tasks, settings.max_calls)
        cases = [(task, pipeline.graph) for task in leading]
        labels = _label_own(settings, session, labeler, cases, folder)
    if labels is not None and not settings.dry_run:
        ranking = ranking_inputs(labeler, options.ranking)
        _finish(settings, session, title, cases, labels, folder, ranking)
    return folder


def _label_teams(settings: Settings, options: LabelerOptions) -> Path:
    workload = Workload(settings, settings.dataset, settings.topology, "calibration")
    with Session(settings, workload.tasks_to_run) as session:
        title, how = workload.title, (session.identity, session.sampling, settings.seed)

        def folder_of(options: LabelerOptions) -> Path:
            sources = settings.model_dump(mode="json", include={"dataset", "topology"})
            conditions = options.conditions(*how).model_dump()
            return output_folder(settings.out, "label", title, conditions, sources)

        if is_left_to_us(options):
            paper = PaperOptions(repetitions=options.repetitions)
            if holds_paper_labels(folder_of(paper)):
                say("Going on with labeler=paper, which made the labels of this command before.")
                options, settings = paper, settings.model_copy(update={"labeler": paper})
        labeler = options.labeler(settings.dataset.title, *how, settings.pruning, settings.budgets)
        folder, max_calls = session.work_in(folder_of(options)), settings.max_calls
        if max_calls and isinstance(options, FastOptions):
            max_calls = _left_after_designing(max_calls, workload.most_design_calls)
        cases = workload.all_cases(session)
        if cases is None:
            if max_calls is None:
                expect_labelling(session, labeler, workload.largest_cases())
            session.expect("label", max_calls or 0)
            return folder
        labeler, cases = within_calls(labeler, cases, max_calls)
        labels = _label_own(settings, session, labeler, cases, folder)
    if labels is not None and not settings.dry_run:
        _finish(settings, session, title, cases, labels, folder)
    return folder


def _left_after_designing(max_calls: int, design_calls: int) -> int:
    """A fit counts even once it is stored, so that the same command always buys the same labels."""
    if design_calls >= max_calls:
        raise E2camError(
            f"Fitting the designer may take {design_calls:,} calls, which leaves none of "
            f"max_calls={max_calls}. Raise it, or fit with `e2cam design out=DIR` and give "
            "topology.path=DIR."
        )
    if design_calls:
        say(f"{design_calls:,} of max_calls={max_calls} are set aside for fitting the designer.")
    return max_calls - design_calls


def _label_own(
    settings: Settings, session: Session, labeler: AnyLabeler, cases: Sequence[Case], folder: Path
) -> Sequence[Label] | None:
    """`cases` are the whole job's, within its `limit` and `max_calls`."""
    own = own_cases(session.shard, cases)
    return label_cases(session, labeler, own, folder, ("label", settings))


def _finish(
    settings: Settings,
    session: Session,
    title: str,
    cases: Sequence[Case],
    labels: Sequence[Label],
    folder: Path,
    ranking: RankingInputs | None = None,
) -> None:
    failures = [label.failure for label in labels if label.failure]
    if shard := session.shard:
        tasks = [task for task, _ in cases]
        ShardFile(
            command="label",
            shard=shard,
            job=describe_job(settings, session, title, tasks),
            places=shard.places(task.id for task in tasks),
            failures=failures,
            ranking=ranking,
        ).write(folder, settings.cache_dir)
    elif ranking:
        report_ranking(ranking, labels, folder)
    else:
        show_summary(summarise(labels), folder)
    if failures:
        raise TasksFailedError(failures)


def show_summary(summary: LabelSummary, folder: Path) -> None:
    say(f"{summary.labelled:,} graphs labelled and {summary.failed:,} failed: {folder / FILE_NAME}")
    if summary.labelled:
        say(
            f"The intact team scores {summary.accuracy:.1f}%. {summary.no_signal:.0f}% of the "
            f"graphs have no signal (all utilities neutral). Replies cut off: {summary.cut_off:,}."
        )

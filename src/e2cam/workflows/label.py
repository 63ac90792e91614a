"""Labelling: what each part of a team or a pipeline contributes."""

from collections.abc import Callable, Sequence
from pathlib import Path

from e2cam.errors import E2camError
from e2cam.evaluation.ranking import check_given_ranking
from e2cam.graph.budget import BUDGET_GRID, Budgets
from e2cam.graph.pruning import PruningRule
from e2cam.io.console import say
from e2cam.labeling.cam.settings import (
    AnyPipeline,
    CamLabelerSettings,
    PipelineSettings,
    code_tasks,
)
from e2cam.labeling.e2.options import (
    LabelerOptions,
    OwnOptions,
)
from e2cam.labeling.label_file import FILE_NAME
from e2cam.labeling.labels import Label
from e2cam.labeling.summary import LabelSummary, summarise
from e2cam.report.ranking_files import RankingInputs, report_ranking
from e2cam.runtime.executor import Case
from e2cam.settings import Count
from e2cam.sharding.shard_file import ShardFile
from e2cam.workflows.result import Result
from e2cam.workflows.session import Session
from e2cam.workflows.stages.label_features import (
    affordable,
    cam_labeler,
    pipeline_digest,
    ranking_inputs,
)
from e2cam.workflows.stages.labelling import (
    AnyLabeler,
    AnyLabelerOptions,
    expect_labelling,
    label_cases,
    within_calls,
)
from e2cam.workflows.stages.workload import (
    ShardSettings,
    Workload,
    own_cases,
    show_first_task,
)


class LabelSettings(ShardSettings):
    command = "label"

    labeler: AnyLabelerOptions
    pipeline: AnyPipeline | None = None  # for labeler=cam; null: metagpt
    budgets: Budgets = BUDGET_GRID
    pruning: PruningRule = PruningRule()
    max_calls: Count | None = None  # a hard limit; it labels as many graphs as so many pay for


def run(settings: LabelSettings) -> Result:
    if isinstance(settings.labeler, CamLabelerSettings):
        return _label_features(settings, settings.labeler)
    if settings.pipeline:
        raise E2camError("A pipeline is labelled by CAM. Add labeler=cam.")
    return _label_teams(settings, settings.labeler)


def _label_features(settings: LabelSettings, options: CamLabelerSettings) -> Result:
    if settings.topology.name != "complete":  # the default, which is not used
        raise E2camError("labeler=cam labels a pipeline. Give pipeline= in place of topology=.")
    pipeline = (settings.pipeline or PipelineSettings()).load(settings.backends)
    check_given_ranking([pipeline], options.ranking)
    tasks, dataset = code_tasks(settings.dataset, "calibration", settings.limit), settings.dataset
    with Session(settings, tasks, settings.max_calls) as session:
        show_first_task(settings.dataset, tasks)
        donors = code_tasks(dataset, "calibration", None)
        labeler = cam_labeler(options, session, pipeline, dataset.title, settings.seed, donors)
        sources = settings.model_dump(mode="json", include={"dataset", "pipeline"})
        title, conditions = f"{dataset.title}-{pipeline.name}", labeler.conditions.model_dump()
        folder = session.work_in(settings.folder(title, conditions, sources))
        session.inputs["pipeline"] = pipeline_digest(pipeline)
        labeler, leading = affordable(labeler, tasks, settings.max_calls)
        cases = [(task, pipeline.graph) for task in leading]
        _share_calls(session, settings.max_calls, cases, lambda *_: 1)
        labels = _label_own(settings, session, labeler, cases, folder)
    ranking = ranking_inputs(labeler, options.ranking)
    return _finish(settings, session, title, cases, labels, folder, ranking)


def _label_teams(settings: LabelSettings, options: LabelerOptions | OwnOptions) -> Result:
    workload = Workload.of(settings, "calibration")
    with Session(settings, workload.tasks_to_run, settings.max_calls) as session:
        show_first_task(settings.dataset, workload.tasks)
        title, how = workload.title, (session.team_llm, session.sampling, settings.seed)
        labeler = options.labeler(settings.dataset.title, *how, settings.pruning, settings.budgets)
        keys = {"dataset", "topology", "fidelity", "grader", "same_answer"}
        sources = settings.model_dump(mode="json", include=keys)
        folder = session.work_in(settings.folder(title, labeler.conditions.model_dump(), sources))
        max_calls = settings.max_calls
        if max_calls:
            max_calls = _left_after_designing(max_calls, workload.most_design_calls)
            if session.shard:  # whichever of them fits the designer
                session.cap.allow(workload.most_design_calls)
        cases = workload.all_cases(session)
        if cases is None:
            if max_calls is None:
                expect_labelling(session, labeler, workload.largest_cases())
            session.expect("label", max_calls or 0)
            return Result(folder, session.calls)
        labeler, cases = within_calls(labeler, cases, max_calls, session.grader.asks_judge)
        _share_calls(session, max_calls, cases, labeler.most_calls)
        labels = _label_own(settings, session, labeler, cases, folder)
    return _finish(settings, session, title, cases, labels, folder)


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


def _share_calls(
    session: Session, max_calls: int | None, cases: Sequence[Case], cost: Callable[..., int]
) -> None:
    """Shards cannot count each other's calls, so each gets a part in proportion to its work."""
    if max_calls and session.shard:
        own = sum(cost(*case) for case in own_cases(session.shard, cases))
        session.cap.allow(max_calls * own // sum(cost(*case) for case in cases))


def _label_own(
    settings: LabelSettings,
    session: Session,
    labeler: AnyLabeler,
    cases: Sequence[Case],
    folder: Path,
) -> Sequence[Label] | None:
    """`cases` are the whole job's, within its `limit` and `max_calls`."""
    own = own_cases(session.shard, cases)
    return label_cases(session, labeler, own, folder, settings)


def _finish(
    settings: LabelSettings,
    session: Session,
    title: str,
    cases: Sequence[Case],
    labels: Sequence[Label] | None,
    folder: Path,
    ranking: RankingInputs | None = None,
) -> Result:
    if labels is None or settings.dry_run:
        return Result(folder, session.calls)
    summary = summarise(labels)
    failures = [label.failure for label in labels if label.failure] if summary.failed else []
    if shard := session.shard:
        tasks = [task for task, _ in cases]
        ShardFile(
            command="label",
            shard=shard,
            job=settings.job(session, title, tasks),
            places=shard.places(task.id for task in tasks),
            failures=failures,
            ranking=ranking,
        ).write(folder, settings.cache_dir)
    elif ranking:
        report_ranking(ranking, labels, folder)
    else:
        show_summary(summary, folder)
    return Result(folder, session.calls, failures, summary)


def show_summary(summary: LabelSummary, folder: Path) -> None:
    say(f"{summary.labelled:,} graphs labelled and {summary.failed:,} failed: {folder / FILE_NAME}")
    if summary.labelled:
        team = "With no gold answers, these labels measure agreement with the whole team."
        if summary.accuracy is not None:
            team = f"The intact team scores {summary.accuracy:.1f}%."
        elif summary.agreement is not None:
            team += f" It agrees with itself in {summary.agreement:.1f}% of its later runs."
        say(
            f"{team} {summary.no_signal:.0f}% of the "
            f"graphs have no signal (all utilities neutral). Replies cut off: {summary.cut_off:,}."
        )

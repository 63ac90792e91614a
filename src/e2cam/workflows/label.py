"""Labelling: what each part of a team or a pipeline contributes."""

from collections.abc import Sequence
from contextlib import suppress

from e2cam.designers.topology import OwnTopology
from e2cam.errors import E2camError
from e2cam.evaluation.ranking import check_given_ranking
from e2cam.graph.budget import BUDGET_GRID, Budgets
from e2cam.graph.pruning import PruningRule
from e2cam.io.console import say
from e2cam.labeling.cam.options import CamOptions
from e2cam.labeling.cam.pipeline import Pipeline, pipeline_to_dict
from e2cam.labeling.cam.settings import AnyPipeline, PipelineSettings, code_tasks
from e2cam.labeling.summary import show_summary, summarise
from e2cam.proxy.program import Program
from e2cam.report.effects_page import show_effects
from e2cam.report.ranking_files import RankingInputs, report_ranking
from e2cam.runtime.executor import Case
from e2cam.settings import Count
from e2cam.sharding.shard_file import ShardFile
from e2cam.workflows.result import Result
from e2cam.workflows.session import Session
from e2cam.workflows.stages.labelling import (
    AnyLabeler,
    AnyLabelerOptions,
    cam_labeler,
    label_cases,
)
from e2cam.workflows.stages.programs import survey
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
    options, dataset = settings.labeler, settings.dataset
    pipeline = _pipeline(settings)
    topology = OwnTopology(pipeline.name, {}, pipeline.graph) if pipeline else settings.topology
    tasks = [*code_tasks(dataset, "calibration", settings.limit)] if pipeline else None
    workload = Workload(settings, dataset, topology, "calibration", settings.fidelity, tasks)
    labeler: AnyLabeler
    ranking = None
    with Session(settings, workload.tasks_to_run, settings.max_calls) as session:
        show_first_task(dataset, workload.tasks)
        if isinstance(options, CamOptions):
            assert pipeline
            donors = code_tasks(dataset, "calibration", None)
            labeler = cam_labeler(options, session, pipeline, dataset.title, settings.seed, donors)
            ranking = RankingInputs(
                llm=labeler.llm,
                dataset=dataset.title,
                pipeline=pipeline_to_dict(pipeline),
                given=options.ranking,
            )
        else:
            how = session.team_llm, session.sampling, settings.seed
            labeler = options.labeler(dataset.title, *how, settings.pruning, settings.budgets)
        keys = {"dataset", "topology", "pipeline", "fidelity", "grader", "same_answer"}
        identity = labeler.conditions.model_dump(), settings.model_dump(mode="json", include=keys)
        folder = session.work_in(settings.folder(workload.title, *identity))

        max_calls = settings.max_calls
        if isinstance(topology, Program):
            max_calls = survey(session, workload, labeler.conditions, folder)
        max_calls = max_calls and _left_after_designing(session, workload, max_calls)
        if (cases := workload.all_cases(session)) is None:
            most = max_calls or sum(labeler.most_calls(*case) for case in workload.largest_cases())
            session.expect("label", most)
            return Result(folder, session.calls)
        if max_calls:
            labeler, cases = _within(session, labeler, cases, max_calls)
        labels = label_cases(session, labeler, own_cases(session.shard, cases), folder, settings)
    if labels is None or settings.dry_run:
        return Result(folder, session.calls)

    summary = summarise(labels)
    failures = [label.failure for label in labels if label.failure] if summary.failed else []
    if shard := session.shard:
        ShardFile(
            command="label",
            shard=shard,
            job=settings.job(session, workload.title, [task for task, _ in cases]),
            places=shard.places(task.id for task, _ in cases),
            failures=failures,
            ranking=ranking,
        ).write(folder, settings.cache_dir)
    elif ranking:
        report_ranking(ranking, labels, folder)
    else:
        show_summary(summary, folder)
        show_effects(labels, folder)
    return Result(folder, session.calls, failures, summary)


def _pipeline(settings: LabelSettings) -> Pipeline | None:
    """None where teams are labelled."""
    if not isinstance(settings.labeler, CamOptions):
        if settings.pipeline:
            raise E2camError("A pipeline is labelled by CAM. Add labeler=cam.")
        return None
    if settings.topology.name != "complete":  # the default, which is not used
        raise E2camError("labeler=cam labels a pipeline. Give pipeline= in place of topology=.")
    pipeline = (settings.pipeline or PipelineSettings()).load(settings.backends)
    check_given_ranking([pipeline], settings.labeler.ranking)
    return pipeline


def _left_after_designing(session: Session, workload: Workload, max_calls: int) -> int:
    """A fit counts even once it is stored, so that the same command always buys the same labels."""
    if (design_calls := workload.most_design_calls) >= max_calls:
        raise E2camError(
            f"Fitting the designer may take {design_calls:,} calls, which leaves none of "
            f"max_calls={max_calls}. Raise it, or fit with `e2cam design out=DIR` and give "
            "topology.path=DIR."
        )
    if design_calls:
        say(f"{design_calls:,} of max_calls={max_calls} are set aside for fitting the designer.")
    if session.shard:  # whichever of them fits the designer
        session.cap.allow(design_calls)
    return max_calls - design_calls


def _within(
    session: Session, labeler: AnyLabeler, cases: Sequence[Case], max_calls: int
) -> tuple[AnyLabeler, Sequence[Case]]:
    """The whole job's leading cases. Shards cannot count each other's calls, so they share them."""
    planned, leading = labeler.within(cases, max_calls)
    if any(session.grader.asks_judge(task) for task, _ in cases):
        with suppress(E2camError):  # half pays for no graph
            planned, leading = labeler.within(cases, max_calls // 2)
            say("Half of max_calls is set aside, since each reply may need your judge's verdict.")
    say(f"max_calls={max_calls} pays for {len(leading)} of {len(cases)} graphs.")
    if session.shard:
        own = sum(planned.most_calls(*case) for case in own_cases(session.shard, leading))
        session.cap.allow(max_calls * own // sum(planned.most_calls(*case) for case in leading))
    return planned, leading

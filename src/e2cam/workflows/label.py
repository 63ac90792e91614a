"""Labelling: what each part of a team or a pipeline contributes."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from e2cam.errors import E2camError
from e2cam.evaluation.ranking import check_given_ranking
from e2cam.graph.budget import BUDGET_GRID, Budgets
from e2cam.graph.pruning import PruningRule
from e2cam.io.console import say
from e2cam.labeling.cam.pipeline import Pipeline, pipeline_to_dict
from e2cam.labeling.cam.settings import AnyPipeline, CamOptions, PipelineSettings, code_tasks
from e2cam.labeling.e2.paired_runs import parts_of
from e2cam.labeling.label_file import FILE_NAME, LabelFile
from e2cam.labeling.labels import LabelProtocol
from e2cam.labeling.summary import show_summary, summarise
from e2cam.proxy.program import Program
from e2cam.report.effects_page import show_effects
from e2cam.report.ranking_files import RankingInputs, report_ranking
from e2cam.runtime.executor import Case
from e2cam.settings import Count
from e2cam.sharding.shard import merge_advice
from e2cam.sharding.shard_file import ShardFile
from e2cam.workflows.command import Result
from e2cam.workflows.session import Session
from e2cam.workflows.stages.labelling import (
    AnyLabeler,
    AnyLabelerOptions,
    cam_labeler,
    label_cases,
)
from e2cam.workflows.stages.workload import (
    Sharded,
    Workload,
    WorkloadSettings,
    announce_runs,
    own_cases,
    show_first_task,
)

_SEARCH_RUNS = 6  # for each part, at most: two to find a redundant one, and four to confirm it
_log = logging.getLogger(__name__)


class LabelSettings(Sharded, WorkloadSettings):
    command = "label"

    labeler: AnyLabelerOptions
    pipeline: AnyPipeline | None = None  # for labeler=cam; null: metagpt
    budgets: Budgets = BUDGET_GRID
    pruning: PruningRule = PruningRule()
    max_calls: Count | None = None  # a hard limit; it labels as many graphs as so many pay for


def run(settings: LabelSettings) -> Result:
    options, dataset = settings.labeler, settings.dataset
    pipeline = _pipeline(settings)
    workload = Workload.of(settings, "calibration", pipeline=pipeline)
    labeler: AnyLabeler
    ranking = None
    with Session(settings, workload.tasks_to_run, settings.max_calls) as session:
        show_first_task(dataset, workload.tasks)
        if isinstance(options, CamOptions):
            assert pipeline
            donors = code_tasks(dataset.load(dataset.split_for("calibration")))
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
        if isinstance(workload.topology, Program):
            max_calls = _survey(session, workload, labeler.conditions, folder)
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
        step = merge_advice(folder, settings.cache_dir)
        return Result(folder, session.calls, failures, summary, next_step=step)
    if ranking:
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


def _survey(session: Session, workload: Workload, how: LabelProtocol, folder: Path) -> int | None:
    """Find a program's team. Gives the rest of max_calls, in the turns that labelers count."""
    from e2cam.proxy.running import surveyed  # aiohttp is slow to import

    program, tasks = workload.topology, workload.tasks
    assert isinstance(program, Program)
    # Its tools may answer otherwise today, and a new team could not resume these labels.
    stored = LabelFile(folder).scan() if (folder / FILE_NAME).exists() else ()
    team, first = next((label.read_team() for label, _ in stored), None), tasks[: program.survey]
    if not (team and team.program and team.program.name == program.version):
        _log.warning(
            f"The program runs {len(first)} time(s) to show its agents, and then again on each "
            "task without each agent and message. Its tools run every time."
        )
        team = session.run(None, 0, partial(surveyed, program, first, how.seed))
    workload.assign(team)
    searches = _SEARCH_RUNS * (parts := len(parts_of(team))) * dict(how.options).get("joint", 0)
    each = how.repetitions * (1 + parts) + searches + tasks[0].lacks_answer
    announce_runs(team, len(tasks) * each)
    if not session.cap.limit:
        return None
    left = session.cap.limit - len(first) * team.calls * (
        session.shard.count if session.shard else 1
    )
    if left <= 0:
        raise E2camError("max_calls pays only for finding the agents. Lower topology.survey.")
    turns = len(team.agents) * team.rounds  # a loop makes more calls than that
    return max(1, left * turns // max(turns, team.calls))

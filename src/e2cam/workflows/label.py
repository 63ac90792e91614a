"""Labelling: what each part of a team or a pipeline contributes."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated

from e2cam.errors import E2camError
from e2cam.evaluation.ranking import check_given_ranking
from e2cam.graph.budget import BUDGET_GRID, Budgets
from e2cam.graph.pruning import PruningRule
from e2cam.io.console import say
from e2cam.labeling.cam.labeler import CamLabeler
from e2cam.labeling.cam.meaning import load_models
from e2cam.labeling.cam.pipeline import Pipeline, pipeline_to_dict
from e2cam.labeling.cam.settings import AnyPipeline, CamOptions, PipelineSettings, code_tasks
from e2cam.labeling.e2.own import OwnOptions
from e2cam.labeling.e2.paired_runs import parts_of
from e2cam.labeling.e2.paper import PaperLabeler
from e2cam.labeling.job import LabelJob
from e2cam.labeling.label_file import FILE_NAME, LabelFile
from e2cam.labeling.labeler import Labeler, LabelerOptions
from e2cam.labeling.labels import Label, LabelProtocol
from e2cam.labeling.summary import LabelSummary, show_summary, summarise, write_summary
from e2cam.proxy.program import Program
from e2cam.report.effects_page import show_effects
from e2cam.report.ranking_files import RankingInputs, report_ranking
from e2cam.runtime.run import Case
from e2cam.settings import Count, part
from e2cam.sharding.shard_file import ShardFile
from e2cam.tasks.task import Task
from e2cam.workflows.command import Result
from e2cam.workflows.session import Session, Sharded
from e2cam.workflows.workload import Workload, WorkloadSettings, announce_runs

_Options = LabelerOptions | OwnOptions | CamOptions
AnyLabelerOptions = Annotated[_Options, part(_Options, lambda spec: OwnOptions(spec=spec))]
_MOST_FORECAST = 100  # edges; a larger team's dry run does not look for its calls in the store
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
    workload = Workload.of(settings, "calibration", pipeline=_pipeline(settings))
    with Session(settings, workload.tasks_to_run, settings.max_calls) as session:
        labeler, ranking = _labeler(settings, session, workload.pipeline)
        keys = {"dataset", "topology", "pipeline", "fidelity", "grader", "same_answer"}
        identity = labeler.conditions.model_dump(), settings.model_dump(mode="json", include=keys)
        folder = session.work_in(settings.folder(workload.title, *identity))

        max_calls = settings.max_calls
        if isinstance(workload.topology, Program):
            max_calls = _survey(session, workload, labeler.conditions, folder)
        elif max_calls and workload.designer and workload.designer.most_calls:
            max_calls = _left_after_designing(session, workload.designer.most_calls, max_calls)
        if (cases := workload.all_cases(session)) is None:
            most = max_calls or sum(labeler.most_calls(*case) for case in workload.largest_cases())
            session.expect("label", most)
            return Result(folder, session.calls)
        if max_calls:
            labeler, cases = _within(session, labeler, cases, max_calls)
        labelled = label_cases(session, labeler, settings.own_cases(cases), folder)
    if labelled is None or settings.dry_run:
        return Result(folder, session.calls)

    labels, summary = labelled
    failures = [label.failure for label in labels if label.failure] if summary.failed else []
    if not (shard := session.shard):
        show_labels(labels, summary, ranking, folder)
        return Result(folder, session.calls, failures, summary)
    step = ShardFile(
        command="label",
        shard=shard,
        job=workload.job(session, [task for task, _ in cases]),
        places=shard.places(task.id for task, _ in cases),
        failures=failures,
        ranking=ranking,
    ).write(folder, settings.cache_dir)
    return Result(folder, session.calls, failures, summary, next_step=step)


def label_cases(
    session: Session, labeler: Labeler, cases: Sequence[Case], folder: Path
) -> tuple[Sequence[Label], LabelSummary] | None:
    """Label what `folder` lacks. A dry run counts that, and gets labels only if it lacks none."""
    labeler = labeler.judged_by(session.judges)
    sampling = session.sampling if isinstance(labeler, CamLabeler) else labeler.conditions.sampling
    with session.locked(folder):
        job = LabelJob(labeler, cases, folder)
        session.answer_for(folder)
        say(f"{labeler.dataset}: {len(job.pending):,} of {len(cases):,} graphs are still to label.")
        if session.dry_run:
            is_small = all(len(team.edges) <= _MOST_FORECAST for _, team in job.pending)
            if isinstance(labeler, PaperLabeler) and is_small:
                runs = (run for case in job.pending for run in labeler.runs(*case))
                session.forecast("label", runs, sampling)
            else:
                expect_labelling(session, labeler, job.pending)
            return None if job.pending else (job.stored(), summarise(job.stored()))
        before = asdict(session.usage)
        if cases and cases[0][1].program:  # whose survey made the first of its calls
            before = dict.fromkeys(before, 0)
        session.settings.record(folder)
        labels = session.run("Labelling", len(job.pending), job.run, sampling, lambda: job.finished)
        spent = {name: count - before[name] for name, count in asdict(session.usage).items()}
        write_summary(folder, summary := summarise(labels), spent)
        if session.notes:
            session.settings.record(folder, session.notes)
    return labels, summary


def expect_labelling(session: Session, labeler: Labeler, cases: Sequence[Case]) -> None:
    """For a dry run whose calls cannot be listed."""
    session.expect("label", sum(labeler.most_calls(*case) for case in cases))


def show_labels(
    labels: Sequence[Label], summary: LabelSummary, ranking: RankingInputs | None, folder: Path
) -> None:
    if ranking:
        report_ranking(ranking, labels, folder)
    else:
        show_summary(summary, folder)
        show_effects(labels, folder)


def cam_labeler(
    options: CamOptions,
    session: Session,
    pipeline: Pipeline,
    dataset: str,
    seed: int,
    donors: Sequence[Task],
) -> CamLabeler:
    """`donors` ignore `limit`, so that a problem's label does too."""
    llm = session.llm_of(pipeline)
    if llm.startswith("simulated/"):
        options = options.simulated
    if options.nli and not session.dry_run:  # before any call is paid for
        load_models(options)
    samplings = {
        s.backend: session.sampling_of(s.backend, session.sampling) for s in pipeline.stages
    }
    conditions = options.conditions(llm, samplings[pipeline.coder.backend], seed)
    return CamLabeler(
        dataset, conditions, pipeline=pipeline, options=options, samplings=samplings, donors=donors
    )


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


def _labeler(
    settings: LabelSettings, session: Session, pipeline: Pipeline | None
) -> tuple[Labeler, RankingInputs | None]:
    options, dataset = settings.labeler, settings.dataset
    if not isinstance(options, CamOptions):
        how = session.team_llm, session.sampling, settings.seed, settings.pruning, settings.budgets
        return options.labeler(dataset.title, *how), None
    assert pipeline
    donors = code_tasks(dataset.load(dataset.split_for("calibration")))
    labeler = cam_labeler(options, session, pipeline, dataset.title, settings.seed, donors)
    plain = pipeline_to_dict(pipeline)
    return labeler, RankingInputs(
        llm=labeler.conditions.llm, dataset=dataset.title, pipeline=plain, given=options.ranking
    )


def _left_after_designing(session: Session, design_calls: int, max_calls: int) -> int:
    """A fit counts even once it is stored, so that the same command always buys the same labels."""
    if design_calls >= max_calls:
        raise E2camError(
            f"Fitting the designer may take {design_calls:,} calls, which leaves none of "
            f"max_calls={max_calls}. Raise it, or fit with `e2cam design out=DIR` and give "
            "topology.path=DIR."
        )
    say(f"{design_calls:,} of max_calls={max_calls} are set aside for fitting the designer.")
    if session.shard:  # whichever of them fits the designer
        session.cap.allow(design_calls)
    return max_calls - design_calls


def _within(
    session: Session, labeler: Labeler, cases: Sequence[Case], max_calls: int
) -> tuple[Labeler, Sequence[Case]]:
    """The whole job's leading cases. Shards cannot count each other's calls, so they share them."""
    planned, leading = labeler.within(cases, max_calls)
    if any(session.grader.asks_judge(task) for task, _ in cases):
        with suppress(E2camError):  # half pays for no graph
            planned, leading = labeler.within(cases, max_calls // 2)
            say("Half of max_calls is set aside, since each reply may need your judge's verdict.")
    say(f"max_calls={max_calls} pays for {len(leading)} of {len(cases)} graphs.")
    if session.shard:
        own = sum(planned.most_calls(*case) for case in session.settings.own_cases(leading))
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
    shards = session.shard.count if session.shard else 1
    left = session.cap.limit - len(first) * team.calls * shards
    if left <= 0:
        raise E2camError("max_calls pays only for finding the agents. Lower topology.survey.")
    turns = len(team.agents) * team.rounds  # a loop makes more calls than that
    return max(1, left * turns // max(turns, team.calls))

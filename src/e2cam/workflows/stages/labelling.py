"""The labelling stage, for every job that has one."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from e2cam.hashing import digest
from e2cam.io.console import say
from e2cam.io.locks import exclusive
from e2cam.labeling.cam.labeler import CamLabeler
from e2cam.labeling.cam.meaning import load_models
from e2cam.labeling.cam.pipeline import Pipeline
from e2cam.labeling.cam.settings import CamOptions
from e2cam.labeling.e2.own import OwnOptions
from e2cam.labeling.e2.paper import PaperLabeler
from e2cam.labeling.e2.team_labeler import LabelerOptions, TeamLabeler
from e2cam.labeling.job import LabelJob
from e2cam.labeling.labels import Label
from e2cam.labeling.summary import summarise, write_summary
from e2cam.runtime.executor import Case
from e2cam.settings import part
from e2cam.tasks.task import Task
from e2cam.workflows.command import CommandSettings
from e2cam.workflows.session import Session

_MOST_FORECAST = 100  # edges; a larger team's dry run does not look for its calls in the store
AnyLabeler = TeamLabeler | CamLabeler
_Options = LabelerOptions | OwnOptions | CamOptions
AnyLabelerOptions = Annotated[_Options, part(_Options, lambda spec: OwnOptions(spec=spec))]


def label_cases(
    session: Session,
    labeler: AnyLabeler,
    cases: Sequence[Case],
    folder: Path,
    made_by: CommandSettings,
) -> Sequence[Label] | None:
    """Label what `folder` lacks. A dry run counts that, and gets labels only if it lacks none."""
    sampling = session.sampling if isinstance(labeler, CamLabeler) else labeler.conditions.sampling

    def open_job() -> LabelJob:
        judged = labeler.judged_by(session.judges) if isinstance(labeler, TeamLabeler) else labeler
        job = LabelJob(judged, cases, folder)
        session.answer_for(folder)
        say(f"{labeler.dataset}: {len(job.pending):,} of {len(cases):,} graphs are still to label.")
        return job

    if session.dry_run:
        job = open_job()
        is_small = all(len(team.edges) <= _MOST_FORECAST for _, team in job.pending)
        if isinstance(labeler, PaperLabeler) and is_small:
            runs = (run for case in job.pending for run in labeler.runs(*case))
            session.forecast("label", runs, sampling)
        else:
            expect_labelling(session, labeler, job.pending)
        return None if job.pending else job.stored()
    with exclusive(folder):
        job, before = open_job(), asdict(session.usage)
        if cases and cases[0][1].program:  # whose survey made the first of its calls
            before = dict.fromkeys(before, 0)
        made_by.record(folder)
        labels = session.run("Labelling", len(job.pending), job.run, sampling, lambda: job.finished)
        spent = {name: count - before[name] for name, count in asdict(session.usage).items()}
        write_summary(folder, summarise(labels), spent)
        if session.notes:
            made_by.record(folder, session.notes)
    return labels


def expect_labelling(session: Session, labeler: AnyLabeler, cases: Sequence[Case]) -> None:
    """For a dry run whose calls cannot be listed."""
    session.expect("label", sum(labeler.most_calls(*case) for case in cases))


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
    session.inputs["pipeline"] = digest(pipeline.plain)[:12]
    return CamLabeler(dataset, pipeline, options, llm, samplings, seed, donors=donors)

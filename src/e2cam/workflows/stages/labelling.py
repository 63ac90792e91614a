"""The labelling stage, for every job that has one."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, TypeVar

from e2cam.errors import E2camError
from e2cam.io.console import say
from e2cam.io.files import write_json
from e2cam.io.locks import exclusive
from e2cam.labeling.cam.labeler import CamLabeler
from e2cam.labeling.cam.settings import CamLabelerSettings
from e2cam.labeling.e2.options import LabelerOptions, OwnOptions
from e2cam.labeling.e2.paper import PaperLabeler
from e2cam.labeling.e2.team_labeler import TeamLabeler
from e2cam.labeling.job import Labeler, LabelJob
from e2cam.labeling.labels import Label
from e2cam.labeling.summary import LabelSummary, summarise
from e2cam.runtime.executor import Case
from e2cam.runtime.run import RunSpec
from e2cam.settings import part
from e2cam.tasks.task import Task
from e2cam.workflows.command import CommandSettings
from e2cam.workflows.session import Session

SUMMARY_FORMAT = "e2cam-label-summary/1"
_MOST_FORECAST = 100  # edges; a larger team's dry run does not look for its calls in the store
AnyLabeler = TeamLabeler | CamLabeler
_Options = LabelerOptions | OwnOptions | CamLabelerSettings
AnyLabelerOptions = Annotated[_Options, part(_Options, lambda spec: OwnOptions(spec=spec))]
_Labeler = TypeVar("_Labeler", bound=TeamLabeler)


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
        judged: Labeler = labeler
        if isinstance(labeler, TeamLabeler):
            judged = labeler.judged_by(session.judges, folder)
        job = LabelJob(judged, cases, folder)
        session.answer_for(folder)
        say(f"{labeler.dataset}: {len(job.pending):,} of {len(cases):,} graphs are still to label.")
        return job

    if session.dry_run:
        job = open_job()
        is_small = all(len(team.edges) <= _MOST_FORECAST for _, team in job.pending)
        if isinstance(labeler, PaperLabeler) and is_small:
            session.forecast("label", _runs(labeler, job.pending), sampling)
        elif isinstance(labeler, TeamLabeler):
            expect_labelling(session, labeler, job.pending)
        else:
            session.expect("label", labeler.most_calls * len(job.pending))
        return None if job.pending else job.stored()
    with exclusive(folder):
        job, before = open_job(), asdict(session.usage)
        made_by.record(folder)
        if isinstance(labeler, PaperLabeler):
            requests = sum(run.calls for run in _runs(labeler, job.pending))
            labels = session.run("Labelling", requests, job.run, sampling)
        else:
            labels = session.run(
                "Labelling", len(job.pending), job.run, sampling, lambda: job.finished
            )
        spent = {name: count - before[name] for name, count in asdict(session.usage).items()}
        write_summary(folder, summarise(labels), spent)
        if session.notes:
            made_by.record(folder, session.notes)
    return labels


def expect_labelling(session: Session, labeler: TeamLabeler, cases: Sequence[Case]) -> None:
    """For a dry run whose calls cannot be listed."""
    session.expect("label", sum(labeler.most_calls(*case) for case in cases))


def within_calls(
    labeler: _Labeler,
    cases: Sequence[Case],
    max_calls: int | None,
    asks_judge: Callable[[Task], bool],
) -> tuple[_Labeler, Sequence[Case]]:
    if max_calls is None:
        return labeler, cases
    planned, leading = labeler.within(cases, max_calls)
    if any(asks_judge(task) for task, _ in cases):
        with suppress(E2camError):  # half pays for no graph
            planned, leading = labeler.within(cases, max_calls // 2)
            say("Half of max_calls is set aside, since each reply may need your judge's verdict.")
    say(f"max_calls={max_calls} pays for {len(leading)} of {len(cases)} graphs.")
    return planned, leading


def _runs(labeler: PaperLabeler, cases: Sequence[Case]) -> Iterator[RunSpec]:
    return (run for case in cases for run in labeler.runs(*case))


def write_summary(folder: Path, summary: LabelSummary, spent: Mapping[str, int]) -> None:
    report = {"format": SUMMARY_FORMAT, **asdict(summary), "spent": spent}
    write_json(folder / "summary.json", report)

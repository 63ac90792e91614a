"""`e2cam.label`."""

from collections.abc import Iterable
from dataclasses import asdict
from typing import Literal

from e2cam.api.inputs import StrPath, path_of
from e2cam.api.judged_labeler import JudgedLabeler
from e2cam.api.judging import GraderFunction, Judges, SameAnswer
from e2cam.api.models import Model
from e2cam.api.options import Options, at_least, checked
from e2cam.api.session import CACHE_DIR, Session, report_failures
from e2cam.errors import E2camError, suggest
from e2cam.graph.team import Team
from e2cam.labeling.e2.options import FastOptions, LabelerOptions, PaperOptions
from e2cam.labeling.job import LabelJob
from e2cam.labeling.summary import LabelSummary, summarise
from e2cam.runtime.blocking import blocking
from e2cam.tasks.sandbox.sandbox import Isolation
from e2cam.tasks.task import Task
from e2cam.workflows.folders import exclusive, record_config, write_summary

_LABELERS: dict[str, type[LabelerOptions]] = {"fast": FastOptions, "paper": PaperOptions}


async def label_async(
    team: Team,
    tasks: Iterable[Task],
    llm: Model | None = None,
    *,
    out: StrPath,
    grader: GraderFunction | None = None,
    same_answer: SameAnswer | None = None,
    labeler: Literal["fast", "paper"] = "fast",
    options: Options = None,
    max_calls: int | None = None,
    seed: int = 0,
    dataset: str = "tasks",
    cache_dir: StrPath = CACHE_DIR,
    sandbox: Isolation = "bubblewrap",
) -> LabelSummary:
    """Measure what each edge and agent contributes, into `out`. The same call resumes.

    `options` holds the keys under `labeler.` of `e2cam label`, such as `repetitions`.
    """
    if labeler not in _LABELERS:
        raise E2camError(f"There is no labeler {labeler!r}. {suggest(str(labeler), _LABELERS)}")
    at_least(0, seed=seed, max_calls=0 if max_calls is None else max_calls)
    settings, folder = checked(_LABELERS[labeler], options, "options"), path_of(out)
    judges = Judges.of(grader, same_answer)
    session = Session(team, tasks, llm, judges, cache_dir, sandbox)
    inner = settings.labeler(str(dataset), session.identity, session.sampling, seed)
    cases = session.cases
    if max_calls is not None:
        inner, leading = await inner.within(cases, max_calls)
        cases = list(leading)
    judged = JudgedLabeler(inner, judges)
    with exclusive(folder):
        judged.refuse_other_judges(folder)
        job = LabelJob(judged, cases, folder)
        config = {"labeler": settings.model_dump(), "max_calls": max_calls, "seed": seed}
        record_config(folder, "label", session.config | config | {"dataset": inner.dataset})
        async with session.runner(
            lambda: f"Labelled {job.finished} of {len(job.pending)}"
        ) as runner:
            labels = await job.run(runner)
        summary = summarise(labels)
        write_summary(folder, summary, asdict(session.usage))
    if summary.failed:
        report_failures([label.failure for label in labels if label.failure], len(cases))
    return summary


label = blocking(label_async)

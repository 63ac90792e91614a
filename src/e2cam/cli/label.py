"""`e2cam label`."""

import asyncio
import logging
from dataclasses import asdict
from pathlib import Path
from typing import Literal

from e2cam.attribution.job import LabelJob, cases_within
from e2cam.attribution.label_file import FILE_NAME
from e2cam.attribution.labels import Conditions, Derivation
from e2cam.attribution.paper import PaperLabeler
from e2cam.attribution.summary import LabelSummary, summarise
from e2cam.attribution.utility import NodeUtility, UtilityRule, Weight
from e2cam.cli.calling import Caller, CallingSettings
from e2cam.cli.output import TasksFailedError, exclusive, output_folder, record_run, say, write_json
from e2cam.cli.settings import Budgets, Count, Section
from e2cam.graph.pruning import PruningRule

_SUMMARY_FORMAT = "e2cam-label-summary/1"
_log = logging.getLogger(__name__)


class _Paper(Section):
    name: Literal["paper"]
    repetitions: Count
    paired: bool
    nodes: NodeUtility
    alpha: Weight
    beta: Weight
    normalise: Literal["graph_max", "none"]
    scale_entropy: bool
    equivalence: Literal["answer", "correctness"]


class Settings(CallingSettings):
    labeler: _Paper
    budgets: Budgets
    pruning: PruningRule
    max_calls: Count | None


def run(settings: Settings) -> Path:
    caller = Caller(settings, "calibration")
    labeler, cases = _labeler(settings, caller), caller.cases
    if settings.max_calls is not None:
        cases = asyncio.run(cases_within(labeler, cases, settings.max_calls))
        say(f"max_calls={settings.max_calls} pays for {len(cases)} of {len(caller.cases)} graphs.")
    if caller.sampling.temperature == 0 and settings.labeler.repetitions > 1:
        _log.warning("At temperature 0 the repetitions are alike. Set labeler.repetitions=1.")
    sources = settings.model_dump(mode="json", include={"dataset", "topology"})
    title = f"{settings.dataset.title}-{settings.topology.title}"
    folder = output_folder(settings.out, "label", title, labeler.conditions.model_dump(), sources)

    def open_job() -> LabelJob:
        job = LabelJob(labeler, cases, folder)
        say(f"{len(job.pending):,} of {len(cases):,} graphs are still to label.")
        return job

    if settings.dry_run:
        caller.forecast(open_job().runs())
        return folder
    with exclusive(folder):
        job = open_job()
        record_run(folder, "label", settings)
        labels, usage = caller.run("Labelling", job.runs(), job.run)
        summary = summarise(labels)
        report = {"format": _SUMMARY_FORMAT, **asdict(summary), "spent": asdict(usage)}
        write_json(folder / "summary.json", report)
    _show(summary, folder)
    if failures := [label.failure for label in labels if label.failure]:
        raise TasksFailedError(failures)
    return folder


def _labeler(settings: Settings, caller: Caller) -> PaperLabeler:
    options = settings.labeler
    conditions = Conditions(
        llm=caller.backend.identity,
        sampling=caller.sampling,
        seed=settings.seed,
        repetitions=options.repetitions,
        paired=options.paired,
    )
    utility = UtilityRule(**options.model_dump(exclude={"name", "repetitions", "paired"}))
    derivation = Derivation(utility, settings.pruning, settings.budgets)
    return PaperLabeler(settings.dataset.title, conditions, derivation)


def _show(summary: LabelSummary, folder: Path) -> None:
    say(f"{summary.labelled:,} graphs labelled and {summary.failed:,} failed: {folder / FILE_NAME}")
    if summary.labelled:
        say(
            f"The intact team scores {summary.accuracy:.1f}%. {summary.no_signal:.0f}% of the "
            f"graphs have no signal (all utilities zero). Replies cut off: {summary.cut_off:,}."
        )

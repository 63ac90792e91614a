"""`e2cam label`."""

import asyncio
from collections.abc import Sequence
from pathlib import Path

from e2cam.attribution.job import cases_within
from e2cam.attribution.label_file import FILE_NAME
from e2cam.attribution.paper import PaperLabeler
from e2cam.attribution.summary import LabelSummary, summarise
from e2cam.cli.labelling import LabelerSettings, expect_labelling, label_cases
from e2cam.cli.output import TasksFailedError, output_folder, say
from e2cam.cli.session import Session
from e2cam.cli.settings import Budgets, Count
from e2cam.cli.workload import Workload, WorkloadSettings
from e2cam.graph.pruning import PruningRule
from e2cam.runtime.executor import Case


class Settings(WorkloadSettings):
    labeler: LabelerSettings
    budgets: Budgets
    pruning: PruningRule
    max_calls: Count | None


def run(settings: Settings) -> Path:
    workload = Workload(settings, settings.dataset, settings.topology, "calibration")
    with Session(settings, workload.tasks_to_run) as session:
        labeler = settings.labeler.labeler(
            settings.dataset.title,
            session.identity,
            settings.llm.sampling.resolve(),
            settings.seed,
            settings.pruning,
            settings.budgets,
        )
        sources = settings.model_dump(mode="json", include={"dataset", "topology"})
        conditions = labeler.conditions.model_dump()
        folder = output_folder(settings.out, "label", workload.title, conditions, sources)
        cases = workload.cases(session)
        if cases is None:
            if settings.max_calls is None:
                expect_labelling(session, labeler, workload.largest_cases())
            session.expect("label", settings.max_calls or 0)
            return folder
        cases = _affordable(labeler, cases, settings.max_calls)
        labels = label_cases(session, labeler, cases, folder, ("label", settings))
    if labels and not settings.dry_run:
        _show(summarise(labels), folder)
        if failures := [label.failure for label in labels if label.failure]:
            raise TasksFailedError(failures)
    return folder


def _affordable(labeler: PaperLabeler, cases: Sequence[Case], calls: int | None) -> Sequence[Case]:
    if calls is None:
        return cases
    leading = asyncio.run(cases_within(labeler, cases, calls))
    say(f"max_calls={calls} pays for {len(leading)} of {len(cases)} graphs.")
    return leading


def _show(summary: LabelSummary, folder: Path) -> None:
    say(f"{summary.labelled:,} graphs labelled and {summary.failed:,} failed: {folder / FILE_NAME}")
    if summary.labelled:
        say(
            f"The intact team scores {summary.accuracy:.1f}%. {summary.no_signal:.0f}% of the "
            f"graphs have no signal (all utilities zero). Replies cut off: {summary.cut_off:,}."
        )

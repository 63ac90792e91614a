"""The labelling stage, for every command that has one."""

import asyncio
import logging
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Literal

from e2cam.attribution.job import LabelJob
from e2cam.attribution.labels import Conditions, Derivation, Label
from e2cam.attribution.paper import PaperLabeler
from e2cam.attribution.summary import summarise
from e2cam.attribution.utility import NodeUtility, UtilityRule, Weight
from e2cam.cam.labeler import CamLabeler
from e2cam.cli.output import exclusive, record_run, say, write_json
from e2cam.cli.session import Session
from e2cam.cli.settings import CommandSettings, Count, Section
from e2cam.graph.budget import Budget
from e2cam.graph.pruning import PruningRule
from e2cam.llm.calls import Sampling
from e2cam.runtime.executor import Case, Run
from e2cam.runtime.forecast import CallCounter

AnyLabeler = PaperLabeler | CamLabeler
_SUMMARY_FORMAT = "e2cam-label-summary/1"
_log = logging.getLogger(__name__)


class LabelerSettings(Section):
    name: Literal["paper"]
    repetitions: Count
    paired: bool
    nodes: NodeUtility
    alpha: Weight
    beta: Weight
    normalise: Literal["graph_max", "none"]
    scale_entropy: bool
    equivalence: Literal["answer", "correctness"]

    def labeler(
        self,
        dataset: str,
        llm: str,
        sampling: Sampling,
        seed: int,
        pruning: PruningRule,
        budgets: tuple[Budget, ...],
    ) -> PaperLabeler:
        if sampling.temperature == 0 and self.repetitions > 1:
            _log.warning("At temperature 0 the repetitions are alike. Set labeler.repetitions=1.")
        conditions = Conditions(
            llm=llm, sampling=sampling, seed=seed, repetitions=self.repetitions, paired=self.paired
        )
        utility = UtilityRule(**self.model_dump(exclude={"name", "repetitions", "paired"}))
        return PaperLabeler(dataset, conditions, Derivation(utility, pruning, budgets))


def label_cases(
    session: Session,
    labeler: AnyLabeler,
    cases: Sequence[Case],
    folder: Path,
    made_by: tuple[str, CommandSettings],
) -> list[Label] | None:
    """Label what `folder` lacks. A dry run counts that, and gets labels only if it lacks none."""
    sampling = session.sampling if isinstance(labeler, CamLabeler) else labeler.conditions.sampling

    def open_job() -> LabelJob:
        job = LabelJob(labeler, cases, folder)
        say(f"{labeler.dataset}: {len(job.pending):,} of {len(cases):,} graphs are still to label.")
        return job

    if session.dry_run:
        job = open_job()
        if isinstance(labeler, PaperLabeler):
            session.forecast("label", _runs(labeler, job.pending), sampling)
        else:
            session.expect("label", labeler.most_calls * len(job.pending))
        return None if job.pending else job.stored()
    with exclusive(folder):
        job, before = open_job(), asdict(session.usage)
        record_run(folder, *made_by)
        if isinstance(labeler, PaperLabeler):
            requests = sum(run.calls for run in _runs(labeler, job.pending))
            labels = session.run("Labelling", requests, job.run, sampling)
        else:
            labels = session.run(
                "Labelling", len(job.pending), job.run, sampling, lambda: job.finished
            )
        spent = {name: count - before[name] for name, count in asdict(session.usage).items()}
        report = {"format": _SUMMARY_FORMAT, **asdict(summarise(labels)), "spent": spent}
        write_json(folder / "summary.json", report)
    return labels


def expect_labelling(session: Session, labeler: PaperLabeler, stand_ins: Sequence[Case]) -> None:
    """For a dry run whose teams are not known yet."""
    costs = {}
    for task, team in stand_ins:
        if team not in costs:
            counter = CallCounter(session.identity, None)
            asyncio.run(counter.add(labeler.runs(task, team), labeler.conditions.sampling))
            costs[team] = counter.distinct
    session.expect("label", sum(costs[team] for _, team in stand_ins))


def _runs(labeler: PaperLabeler, cases: Sequence[Case]) -> Iterator[Run]:
    return (run for case in cases for run in labeler.runs(*case))

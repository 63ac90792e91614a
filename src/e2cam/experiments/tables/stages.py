"""The stages behind a table. Each is kept under a digest of its inputs, and tables share them."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from e2cam.experiments.tables.experiment import Experiment
from e2cam.experiments.tables.manifest import Manifest
from e2cam.experiments.tables.plan import LimitReachedError, Plan, TableLimits, plan_of_sweep
from e2cam.explainer.options import TrainingOptions
from e2cam.hashing import digest
from e2cam.io.console import say
from e2cam.io.locks import in_turn
from e2cam.labeling.job import Labeler
from e2cam.labeling.labels import Failure, Label
from e2cam.runtime.concurrency import settle
from e2cam.runtime.forecast import probe
from e2cam.runtime.models import TOKENIZER
from e2cam.runtime.run import Case, RunSpec
from e2cam.runtime.runner import Runner
from e2cam.simulation.marks import MARKED
from e2cam.tasks.datasets.sources import training_share
from e2cam.tasks.task import Task
from e2cam.workflows.command import current_sweep
from e2cam.workflows.label import label_cases
from e2cam.workflows.session import Session
from e2cam.workflows.train import TrainSettings, trained_once

if TYPE_CHECKING:
    from e2cam.explainer.trained import TrainedExplainer


class Stages(ABC):
    """Construction loads and checks every task, and sends nothing.

    `measure` runs twice: dry, where a missing stage adds to the plan and gives None, then for real.
    """

    def __init__(self, settings: Experiment, tasks: Sequence[Task]) -> None:
        self.settings, sweep = settings, current_sweep.get()
        self.session = Session(settings, list(dict.fromkeys(tasks)))
        calls = settings.max_calls and settings.max_calls // settings.shards
        self.session.cap = TableLimits(calls, settings.max_hours)
        plans = settings.only_plans
        self.plan = plan_of_sweep(sweep.name) if sweep and plans else Plan(plans)
        self.failures: dict[Hashable, Failure] = {}
        self.publish: Callable[[], object] = lambda: None  # writes the table as it stands
        self.manifest = Manifest(
            job=digest(settings.identity)[:12],
            name=settings.table.name,
            title=settings.table.title,
            provenance=settings.model_dump(include={"repeats", "seed", "limit"}),
            caption=_evidence(settings, self.session.identity),
            cache_dir=settings.cache_dir,
        )

    @abstractmethod
    def measure(self) -> None:
        """Fill the manifest, with the most valuable calls first."""

    @abstractmethod
    async def first_calls(self, runner: Runner) -> object:
        """Enough typical ones to keep a server full, which need no earlier stage."""

    def make_plan(self) -> None:
        session, seconds = self.session, self.settings.probe_seconds
        if self.settings.probe and not self.plan.speed:
            say(f"Probing the model for {seconds:g} seconds, and waiting for its last replies.")
            session.dry_run = False
            self.plan.speed = session.run(
                None, 0, lambda r: probe(r.llm, self.first_calls(r), seconds)
            )
            if not self.plan.speed:
                say("The probe got no new reply. To measure again, give it another cache_dir.")
        session.dry_run = True
        self.measure()

    def run(self) -> str:
        """The limit that stopped it, if any."""
        session = self.session
        session.dry_run, self.manifest.stopped = False, True
        try:
            self.measure()
        except LimitReachedError as limit:
            session.run(None, 0, _last_replies)
            return str(limit)
        self.manifest.stopped = False
        return ""

    @contextmanager
    def stage(self, name: str, work: Hashable, cases: Sequence[Case] = ()) -> Iterator[None]:
        """In a dry run, plan the calls that the session counts in it, as those of such cases."""
        before = self.session.calls
        yield
        if self.session.dry_run:
            sample = [RunSpec(team, task, (str(work),)) for task, team in self.plan.sample(cases)]
            share = math.ceil((self.session.calls - before) / self.settings.shards)
            self.plan.expect(name, work, share, sample)

    def label_folder(self, labeler: Labeler, cases: Sequence[Case], title: str) -> Path:
        blanks = [labeler.blank(*case).model_dump(mode="json") for case in cases]
        options = self.settings.model_dump(mode="json")["labeler"] | {"ranking": None}
        return self.settings.stages_dir / "labels" / f"{title}-{digest(blanks, options)[:12]}"

    def label(
        self, labeler: Labeler, cases: Sequence[Case], folder: Path
    ) -> Sequence[Label] | None:
        with self.session.locked(folder, in_turn):
            labelled = label_cases(self.session, labeler, cases, folder)
        if labelled is None:
            return None
        labels, summary = labelled
        if summary.failed:
            self.failures |= {(folder, x.key): x.failure for x in labels if x.failure}
        if summary.failed or summary.cut_off:
            self.session.caveats.warn(
                f"Labelling {folder.name.rpartition('-')[0]}: {summary.failed:,} of "
                f"{len(labels):,} graphs failed and are left out, and {summary.cut_off:,} replies "
                "were cut off."
            )
        self.manifest.labels += [folder] * (folder not in self.manifest.labels)
        return labels

    def train(
        self, name: str, labels: Sequence[Path], options: TrainingOptions
    ) -> list["TrainedExplainer"] | None:
        """One explainer for each training seed."""
        settings, explainers = self.settings, []
        shown = {"labels": labels, "logger": settings.logger, "wandb": settings.grouped_wandb}
        epochs = math.ceil(options.trainer["max_epochs"] * training_share(settings.limit))
        parent = settings.stages_dir / "explainers"
        for seed in range(settings.seed, settings.seed + settings.training_seeds):
            seeded = options.changed(seed=seed, trainer={"max_epochs": epochs})
            training = TrainSettings(**dict(seeded) | shown)
            with self.session.locked(parent, in_turn):
                explainer = trained_once(
                    training, parent, not self.session.dry_run, trust_code=True
                )
            if not explainer:
                return None
            explainers.append(explainer)
        known = self.manifest.explainers.setdefault(name, [])
        known += [e.folder for e in explainers if e.folder and e.folder not in known]
        return explainers


async def _last_replies(runner: Runner) -> None:
    await settle(own.llm.drain() for own in (runner, *runner.others.values()))


def _evidence(settings: Experiment, llm: str) -> list[str]:
    models, notes = {model.name for model in (settings.llm, *settings.backends.values())}, []
    if MARKED in llm:
        notes.append("Our figures on tasks with marks are marked: real texts, and ideal readers.")
    if llm != MARKED and "simulated" in models:
        notes.append("Our figures are simulated, and say nothing about any real model.")
    if "recorded" in models:
        notes.append(f"Our figures replay recorded replies. Tokens are those of {TOKENIZER}.")
    if settings.limit:
        notes.append(f"Every stage used at most {settings.limit} tasks of a data set.")
    return notes

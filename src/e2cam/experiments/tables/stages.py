"""The stages behind a table. Each is kept under a digest of its inputs, and tables share them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from math import ceil, inf
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING

from e2cam.errors import E2camError
from e2cam.experiments.tables.experiment import Experiment
from e2cam.experiments.tables.manifest import Manifest
from e2cam.experiments.tables.plan import Plan
from e2cam.explainer.options import TrainingOptions
from e2cam.hashing import digest
from e2cam.io.locks import in_turn
from e2cam.labeling.labeler import Labeler
from e2cam.labeling.labels import Failure
from e2cam.llm.backend import CallCap
from e2cam.plugins import build, refuse_unknown_keys, shared
from e2cam.runtime.concurrency import settle
from e2cam.runtime.run import Case, RunSpec
from e2cam.runtime.runner import Runner
from e2cam.tasks.datasets.sources import training_share
from e2cam.tasks.task import Task
from e2cam.workflows.label import label_cases
from e2cam.workflows.session import Session
from e2cam.workflows.train import TrainSettings, trained_once

if TYPE_CHECKING:
    from e2cam.explainer.trained import TrainedExplainer


class _LimitReachedError(E2camError):
    pass


class _TableLimits(CallCap):
    """They stop a table as a whole, so that no task counts as failed."""

    def __init__(self, calls: int | None, hours: float | None) -> None:
        super().__init__(calls)
        self._end = monotonic() + 3600 * (hours or inf)

    def charge(self) -> None:
        if monotonic() >= self._end:
            raise _LimitReachedError("max_hours")
        if self.spent == self.limit:
            raise _LimitReachedError("max_calls")
        super().charge()


class Stages(ABC):
    """Construction loads and checks every task, and sends nothing."""

    plan: Plan  # only a dry run has one, and adds to it each stage that is missing
    publish: Callable[[], object]  # only a real run has it: it writes the table as it stands

    def __init__(self, settings: Experiment, tasks: Sequence[Task]) -> None:
        self.settings, self.session = settings, Session(settings, list(dict.fromkeys(tasks)))
        calls = settings.max_calls and settings.max_calls // settings.shards
        self.session.cap = _TableLimits(calls, settings.max_hours)
        self.failures: dict[Hashable, Failure] = {}
        job = digest(settings.identity)[:12]
        self.manifest = Manifest.of(settings.config, self.session.identity, job=job, stopped=True)
        for sentence in settings.left_out.values():
            self.session.caveats.warn(sentence)

    @abstractmethod
    def measure(self) -> None:
        """Fill the manifest, with the most valuable calls first."""

    @abstractmethod
    async def first_calls(self, runner: Runner) -> object:
        """Enough typical ones to keep a server full, which need no earlier stage."""

    def run(self) -> str:
        """The limit that stopped it, if any."""
        try:
            self.measure()
        except _LimitReachedError as limit:
            self.session.run(None, 0, _last_replies)
            return str(limit)
        self.manifest.stopped = False
        return ""

    @contextmanager
    def planned(
        self, stage: str, work: Hashable, sample: Sequence[RunSpec] = (), times: float = inf
    ) -> Iterator[None]:
        """In a dry run, the calls that the session counts in it join the plan."""
        before = self.session.calls
        yield
        if self.session.dry_run:
            self.plan.expect(stage, work, self.session.calls - before, sample, times)

    def label_folder(self, labeler: Labeler, cases: Sequence[Case], title: str) -> Path:
        blanks = [labeler.blank(*case).model_dump(mode="json") for case in cases]
        options = self.settings.model_dump(mode="json")["labeler"] | {"ranking": None}
        return self.settings.stages_dir / "labels" / f"{title}-{digest(blanks, options)[:12]}"

    def label(self, labeler: Labeler, cases: Sequence[Case], folder: Path) -> Path | None:
        """The folder, unless a dry run finds that it lacks labels."""
        with self.session.locked(folder, in_turn):
            if not (labelled := label_cases(self.session, labeler, cases, folder)):
                return None
        labels, summary = labelled
        if summary.failed or summary.cut_off:
            self.failures |= {(folder, x.key): x.failure for x in labels if x.failure}
            self.session.caveats.warn(
                f"Labelling {folder.name.rpartition('-')[0]}: {summary.failed:,} of "
                f"{len(labels):,} graphs failed and are left out, and {summary.cut_off:,} replies "
                "were cut off."
            )
        self.manifest.labels.append(folder)
        return folder

    def check_training(self, options: TrainingOptions, tasks: Iterable[Task]) -> None:
        """Before any call, since training begins only when its labels have been paid for."""
        if len({task.statement for task in tasks}) < 2:
            raise E2camError("Training an explainer needs at least 2 tasks. Raise limit.")
        if not isinstance(epochs := options.trainer.get("max_epochs"), int) or epochs < 1:
            raise E2camError("A table needs trainer.max_epochs, as a whole number from 1.")
        import torch

        from e2cam.explainer.training import refuse_bad_settings

        refuse_bad_settings(options)
        build(options.optimizer, [torch.zeros(1, 1)])
        for spec in filter(None, (options.features, options.target)):
            build(spec)
        for spec in filter(None, self.settings.logger.values()):
            refuse_unknown_keys(spec)
        if not (self.settings.dry_run or self.settings.probe):  # a plan downloads no model
            shared(options.encoder)

    def train(
        self, name: str, labels: Sequence[Path | None], options: TrainingOptions
    ) -> list["TrainedExplainer"]:
        """One explainer for each training seed. A dry run gets them only if all are there."""
        if None in labels:
            return []
        settings, session, explainers = self.settings, self.session, []
        shown = {"labels": labels, "logger": settings.logger, "wandb": settings.grouped_wandb}
        epochs = ceil(options.trainer["max_epochs"] * training_share(settings.limit))
        for seed in range(settings.seed, settings.seed + settings.training_seeds):
            seeded = options.changed(seed=seed, trainer={"max_epochs": epochs})
            training = TrainSettings(**dict(seeded) | shown)
            with session.locked(parent := settings.stages_dir / "explainers", in_turn):
                explainer = trained_once(training, parent, not session.dry_run, trust_code=True)
            if not (explainer and explainer.folder):
                return []
            explainers.append(explainer)
            self.manifest.explainers.setdefault(name, []).append(explainer.folder)
        return explainers


async def _last_replies(runner: Runner) -> None:
    await settle(own.llm.drain() for own in (runner, *runner.others.values()))

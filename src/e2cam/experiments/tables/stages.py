"""The stages behind a table. Each is kept under a digest of its inputs, and tables share them."""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from e2cam.evaluation.records import Record, failures_by_task
from e2cam.evaluation.results import Cell, Setting, score_arms
from e2cam.experiments.tables.experiment import Experiment
from e2cam.explainer.options import UtilityChanges
from e2cam.hashing import digest
from e2cam.io.locks import in_turn
from e2cam.labeling.labels import Failure, Label
from e2cam.labeling.summary import summarise
from e2cam.runtime.executor import Case
from e2cam.tasks.datasets.sources import training_share
from e2cam.tasks.task import Task
from e2cam.workflows.session import Session
from e2cam.workflows.stages.labelling import AnyLabeler, label_cases
from e2cam.workflows.stages.training import trained_once

if TYPE_CHECKING:
    from e2cam.explainer.trained import TrainedExplainer

_FORMAT = "e2cam-stages/1"


class Stages:
    """In a dry run, a stage that is not there yet counts its calls and gives None."""

    def __init__(self, settings: Experiment, tasks: Sequence[Task]) -> None:
        self.settings = settings
        self.session = Session(settings, list(dict.fromkeys(tasks)))
        self.failures: list[Failure] = []
        self.manifest: dict[str, Any] = {
            "format": _FORMAT,
            "labels": [],
            "explainers": {},
            "evaluations": [],
        }

    def label(
        self, labeler: AnyLabeler, cases: Sequence[Case], title: str
    ) -> tuple[Sequence[Label], Path] | None:
        settings = self.settings
        blanks = [labeler.blank(*case).model_dump(mode="json") for case in cases]
        options = settings.model_dump(mode="json")["labeler"] | {"ranking": None}
        folder = settings.stages_dir / "labels" / f"{title}-{digest(blanks, options)[:12]}"
        with self._in_turn(folder):
            labels = label_cases(self.session, labeler, cases, folder, settings)
        if labels is None:
            return None
        self.failures += [label.failure for label in labels if label.failure]
        summary = summarise(labels)
        if summary.failed or summary.cut_off:
            self.session.warn(
                f"Labelling {title}: {summary.failed:,} of {len(labels):,} graphs failed and are "
                f"left out, and {summary.cut_off:,} replies were cut off."
            )
        self.manifest["labels"].append(str(folder))
        return labels, folder

    def train(
        self, name: str, labels: Sequence[Path], utility: UtilityChanges, fallback: bool = True
    ) -> list["TrainedExplainer"] | None:
        """One explainer for each training seed. Role averages have their own row, and fill none."""
        from e2cam.explainer.trained import TrainedExplainer

        settings, explainers = self.settings, []
        watched = settings.model_copy(update={"wandb": settings.grouped_wandb, "labeler": utility})
        epochs = math.ceil(settings.trainer["max_epochs"] * training_share(settings.limit))
        module = {"fallback": fallback and settings.module.fallback}
        for seed in range(settings.seed, settings.seed + settings.training_seeds):
            options = watched.options.changed(
                seed=seed, trainer={"max_epochs": epochs}, module=module
            )
            parent = settings.stages_dir / "explainers"
            with self._in_turn(parent):
                folder = trained_once(labels, options, parent, not settings.dry_run, watched.watch)
            if not folder:
                return None
            self.manifest["explainers"].setdefault(name, []).append(str(folder))
            explainers.append(TrainedExplainer.load(folder, trust_code=True).without_fallback())
        return explainers

    def scored(
        self, setting: Setting, records: Sequence[Record], folder: Path, arms: Sequence[str] = ()
    ) -> Cell:
        self.failures += failures_by_task(records).values()
        self.manifest["evaluations"].append(asdict(setting) | {"records": str(folder)})
        if cut_off := sum(record.outcome.cut_off for record in records if record.outcome):
            self.session.warn(f"Evaluating {setting.title}: {cut_off:,} replies were cut off.")
        return setting, score_arms(records, arms)

    def _in_turn(self, stage: Path) -> AbstractContextManager[None]:
        return nullcontext() if self.settings.dry_run else in_turn(stage)

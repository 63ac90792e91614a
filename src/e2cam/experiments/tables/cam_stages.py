"""The stages behind CAM's tables: rank on the calibration split, and measure on the test split."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from e2cam.errors import E2camError
from e2cam.evaluation.pipeline_trials import PipelineTrials, pipeline_setting
from e2cam.evaluation.records import FILE_NAME, Record, write_records
from e2cam.evaluation.results import Cell, Setting, score_arms
from e2cam.experiments.tables.experiment import Experiment
from e2cam.experiments.tables.stages import Stages
from e2cam.explainer.options import UtilityChanges
from e2cam.hashing import digest
from e2cam.labeling.cam.pipeline import Pipeline
from e2cam.labeling.labels import Label
from e2cam.runtime.runner import Runner
from e2cam.tasks.datasets.benchmarks import Split
from e2cam.workflows.output.console import say
from e2cam.workflows.output.folders import exclusive
from e2cam.workflows.settings.pipelines import CamLabelerSettings, code_tasks
from e2cam.workflows.stages.label_features import cam_labeler

if TYPE_CHECKING:
    from e2cam.explainer.trained import TrainedExplainer

_SPLITS: tuple[Split, ...] = ("calibration", "test")


class CamStages(Stages):
    """Construction loads and checks every task, and sends nothing."""

    def __init__(self, settings: Experiment, labeler: CamLabelerSettings) -> None:
        self._labeler = labeler
        self._all = {
            (dataset.title, split): code_tasks(dataset, split, None)
            for dataset in settings.usable_datasets
            for split in _SPLITS
        }
        self._tasks = {key: tasks[: settings.limit] for key, tasks in self._all.items()}
        self.datasets = [dataset.title for dataset in settings.usable_datasets]
        self.left_out: dict[str, None] = {}  # a sentence for each comparison that cannot be made
        self._labelled: dict[tuple[Pipeline, str], tuple[Sequence[Label], Path] | None] = {}
        super().__init__(settings, [task for tasks in self._tasks.values() for task in tasks])

    def labels(self, pipeline: Pipeline, dataset: str) -> Sequence[Label] | None:
        if (pipeline, dataset) not in self._labelled:
            shared = (self.session, pipeline, dataset, self._settings.seed)
            labeler = cam_labeler(self._labeler, *shared, self._all[dataset, "calibration"])
            cases = [(task, pipeline.graph) for task in self._tasks[dataset, "calibration"]]
            labelled = self.label(labeler, cases, f"{dataset}-{pipeline.name}")
            self._labelled[pipeline, dataset] = labelled
        found = self._labelled[pipeline, dataset]
        return found[0] if found else None

    def explainers(self, pipeline: Pipeline) -> list["TrainedExplainer"] | None:
        """Trained on the pipeline's labels of all the data sets."""
        if sum(len(self._tasks[dataset, "calibration"]) for dataset in self.datasets) < 2:
            raise E2camError("Training an explainer needs at least 2 problems. Raise limit.")
        labels = [self.labels(pipeline, dataset) for dataset in self.datasets]
        folders = [found[1] for d in self.datasets if (found := self._labelled[pipeline, d])]
        return self.train(pipeline.name, folders, UtilityChanges()) if all(labels) else None

    def trials(self, pipeline: Pipeline, dataset: str, split: Split = "test") -> PipelineTrials:
        settings = self._settings
        return PipelineTrials(
            pipeline, self._tasks[dataset, split], settings.repeats, settings.seed
        )

    def setting(self, pipeline: Pipeline, dataset: str, budget: str = "") -> Setting:
        return pipeline_setting(pipeline, self.session.llm_of(pipeline), dataset, budget)

    def evaluate(
        self,
        setting: Setting,
        most_calls: int,
        work: Callable[[Runner], Awaitable[list[Record]]],
        arms: Sequence[str] = (),
    ) -> Cell:
        """Repeated from the call store each time, at no call."""
        say(f"Evaluating {setting.title}")
        records = self.session.run("Evaluating", most_calls, work, self.session.sampling)
        name = digest(asdict(setting), [record.model_dump() for record in records])[:12]
        folder = self._settings.stages_dir / "evaluations" / f"{setting.title}-{name}"
        with exclusive(folder):
            write_records(folder / FILE_NAME, records)
        self.note_evaluation(setting, records, folder)
        return setting, score_arms(records, arms)

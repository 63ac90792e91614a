"""The stages behind CAM's tables: rank on the calibration split, and measure on the test split."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import asdict, replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from e2cam.errors import E2camError
from e2cam.evaluation.hybrid import suggest_backends
from e2cam.evaluation.pipeline_predictions import predicted_omission, predicted_responsibility
from e2cam.evaluation.pipeline_trials import REPAIR_ARMS, PipelineTrials, pipeline_setting
from e2cam.evaluation.plan import EXPLAINER
from e2cam.evaluation.ranking import Ranking
from e2cam.evaluation.records import FILE_NAME, Record, write_records
from e2cam.evaluation.results import Cell, Setting
from e2cam.experiments.tables.experiment import CamTable, Experiment
from e2cam.experiments.tables.stages import Stages
from e2cam.explainer.options import UtilityChanges
from e2cam.hashing import digest
from e2cam.io.console import say
from e2cam.io.locks import exclusive
from e2cam.labeling.cam.analysis import tells_apart
from e2cam.labeling.cam.pipeline import Pipeline
from e2cam.labeling.cam.settings import CamLabelerSettings, code_tasks
from e2cam.labeling.labels import Label
from e2cam.report.documents import Row
from e2cam.runtime.runner import DEFAULT_BACKEND, Runner
from e2cam.tasks.datasets.benchmarks import Split
from e2cam.workflows.stages.label_features import cam_labeler

if TYPE_CHECKING:
    from e2cam.explainer.trained import TrainedExplainer

_Explainers = Sequence["TrainedExplainer"] | None  # None where a dry run has none yet
_SPLITS: tuple[Split, ...] = ("calibration", "test")


class CamStages(Stages):
    """Each comparison is of one pipeline and data set, and adds to `cells` under its own name."""

    def __init__(self, settings: Experiment, table: CamTable, labeler: CamLabelerSettings) -> None:
        self.table, self.labeler = table, labeler
        self._all = {
            (dataset.title, split): code_tasks(dataset, split, None)
            for dataset in settings.usable_datasets
            for split in _SPLITS
        }
        self._tasks = {key: tasks[: settings.limit] for key, tasks in self._all.items()}
        self.datasets = [dataset.title for dataset in settings.usable_datasets]
        self.cells: dict[str, list[Cell]] = defaultdict(list)
        self.assignment: list[Row] = []  # the back ends that `hybrid` suggests
        self.left_out: dict[str, None] = {}  # a sentence for each comparison that cannot be made
        self._labelled = cache(self._label)
        super().__init__(settings, [task for tasks in self._tasks.values() for task in tasks])

    def ranking(self, pipeline: Pipeline, dataset: str) -> Ranking | None:
        labelled = self._labelled(pipeline, dataset)
        return Ranking(pipeline, labelled[0]) if labelled and labelled[0] else None

    def explainers(self, pipeline: Pipeline) -> _Explainers:
        """Trained on the pipeline's labels of all the data sets."""
        if sum(len(self._tasks[dataset, "calibration"]) for dataset in self.datasets) < 2:
            raise E2camError("Training an explainer needs at least 2 problems. Raise limit.")
        labelled = [self._labelled(pipeline, dataset) for dataset in self.datasets]
        folders = [folder for labels, folder in filter(None, labelled) if labels]
        if len(folders) < len(labelled):
            return None
        return self.train(pipeline.name, folders, UtilityChanges())

    def pruning(self, pipeline: Pipeline, dataset: str, explainers: _Explainers) -> None:
        trials, budgets = self._trials(pipeline, dataset), dict.fromkeys(self.table.budgets)
        calls = trials.most_pruning_calls(self._count(explainers))
        if ranking := self._ready(pipeline, dataset, calls * len(budgets), explainers):
            for budget in budgets:
                scores = predicted_omission(explainers or (), trials, budget)
                work = partial(trials.pruning, budget, self.settings.pruning, ranking.means, scores)
                self._evaluate("pruning", self._setting(pipeline, dataset, budget), calls, work)

    def repair(self, pipeline: Pipeline, dataset: str, explainers: _Explainers) -> None:
        trials = self._trials(pipeline, dataset)
        calls = trials.most_repair_calls(self._count(explainers))
        if ranking := self._ready(pipeline, dataset, calls, explainers):
            shares = ranking.responsibility
            predicted = predicted_responsibility(explainers or (), trials)
            work = partial(trials.repairs, self.table.repaired, shares, predicted)
            unused = {EXPLAINER: not predicted, "responsibility": not tells_apart(shares)}
            arms = [arm for arm in REPAIR_ARMS if not unused.get(arm)]
            self._evaluate("repair", self._setting(pipeline, dataset), calls, work, arms)

    def consistency(self, pipeline: Pipeline, dataset: str) -> None:
        trials = self._trials(pipeline, dataset)
        calls = trials.most_calls(3, extra_calls=self.table.pairs + pipeline.most_calls)
        if ranking := self._ready(pipeline, dataset, calls):
            if pairs := [pair for pair, _ in ranking.pairs()[: self.table.pairs]]:
                work = partial(trials.checks, pairs)
                self._evaluate("consistency", self._setting(pipeline, dataset), calls, work)
            else:
                self._leave_out(pipeline, dataset, "no features fail together")

    def hybrid(self, pipeline: Pipeline, dataset: str) -> None:
        session, names = self.session, [DEFAULT_BACKEND, *self.settings.backends]
        uniform = {name: pipeline.wholly_on(name) for name in names}
        rankings = {name: r for name, p in uniform.items() if (r := self.ranking(p, dataset))}
        calibration, trials = (self._trials(pipeline, dataset, split) for split in _SPLITS)
        choosing = calibration.most_calls(len(names) * self.table.stages)
        calls = trials.most_calls(len(names) + 1)
        if session.dry_run:
            session.expect("evaluate", choosing + calls)
            return
        choose = partial(suggest_backends, rankings, calibration, self.table.stages)
        suggested, failures = session.run("Choosing", choosing, choose, session.sampling)
        self.failures += failures
        self.assignment += [
            {"dataset": dataset, "pipeline": pipeline.name, "stage": stage.id}
            | {"backend": stage.backend, "llm": session.describe([stage.backend])}
            for stage in suggested.stages
        ]
        arms = {f"all_{name}": whole for name, whole in uniform.items()} | {"suggested": suggested}
        setting = replace(self._setting(pipeline, dataset), llm=session.describe(names))
        self._evaluate("hybrid", setting, calls, partial(trials.variants, arms))

    def _label(self, pipeline: Pipeline, dataset: str) -> tuple[Sequence[Label], Path] | None:
        shared = (self.session, pipeline, dataset, self.settings.seed)
        labeler = cam_labeler(self.labeler, *shared, self._all[dataset, "calibration"])
        cases = [(task, pipeline.graph) for task in self._tasks[dataset, "calibration"]]
        return self.label(labeler, cases, f"{dataset}-{pipeline.name}")

    def _trials(self, pipeline: Pipeline, dataset: str, split: Split = "test") -> PipelineTrials:
        tasks = self._tasks[dataset, split]
        return PipelineTrials(pipeline, tasks, self.settings.repeats, self.settings.seed)

    def _setting(self, pipeline: Pipeline, dataset: str, budget: object = "") -> Setting:
        return pipeline_setting(pipeline, self.session.llm_of(pipeline), dataset, str(budget))

    def _count(self, explainers: _Explainers) -> int:
        return self.settings.training_seeds if explainers is None else len(explainers)

    def _ready(
        self, pipeline: Pipeline, dataset: str, most_calls: int, explainers: _Explainers = None
    ) -> Ranking | None:
        """None where there is nothing to compare, and in a dry run, which counts the calls."""
        ranking = self.ranking(pipeline, dataset)
        if self.session.dry_run:
            self.session.expect("evaluate", most_calls)
            return None
        if ranking and not (explainers or tells_apart(ranking.responsibility)):
            self._leave_out(pipeline, dataset, "no feature is more responsible than another")
            return None
        return ranking

    def _leave_out(self, pipeline: Pipeline, dataset: str, reason: str) -> None:
        name = f"{pipeline.name} on {dataset}"
        self.left_out[f"{name} is not compared: on its calibration split, {reason}."] = None

    def _evaluate(
        self,
        comparison: str,
        setting: Setting,
        most_calls: int,
        work: Callable[[Runner], Awaitable[list[Record]]],
        arms: Sequence[str] = (),
    ) -> None:
        """Repeated from the call store each time, at no call."""
        say(f"Evaluating {setting.title}")
        records = self.session.run("Evaluating", most_calls, work, self.session.sampling)
        name = digest(asdict(setting), [record.model_dump() for record in records])[:12]
        folder = self.settings.stages_dir / "evaluations" / f"{setting.title}-{name}"
        with exclusive(folder):
            write_records(folder / FILE_NAME, records)
        self.cells[comparison].append(self.scored(setting, records, folder, arms))

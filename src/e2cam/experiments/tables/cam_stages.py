"""The stages behind CAM's tables: rank on the calibration split, and measure on the test split."""

from dataclasses import asdict, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

from e2cam.errors import E2camError, suggest
from e2cam.evaluation.pipeline_trials import REPAIR_ARMS, PipelineTrials, pipeline_setting
from e2cam.evaluation.plan import EXPLAINER, UNPRUNED
from e2cam.evaluation.ranking import FeatureRanking, check_given_ranking
from e2cam.evaluation.records import Record, failures_by_task
from e2cam.experiments.tables.experiment import CamTable, Experiment
from e2cam.experiments.tables.manifest import LabelledPipeline, TableCell, store_records
from e2cam.experiments.tables.stages import Stages
from e2cam.hashing import digest
from e2cam.io.console import say
from e2cam.labeling.cam.analysis import tells_apart
from e2cam.labeling.cam.pipeline import Pipeline, pipeline_to_dict
from e2cam.labeling.cam.settings import CamOptions, code_tasks
from e2cam.labeling.label_file import read_labels
from e2cam.runtime.runner import DEFAULT_BACKEND, Runner
from e2cam.simulation.backend import Simulated
from e2cam.tasks.datasets.benchmarks import Split
from e2cam.workflows.label import cam_labeler

_SPLITS: tuple[Split, ...] = ("calibration", "test")
_COMPARISONS = {
    "cam_importance": (),
    "cam_interactions": ("consistency",),
    "cam_repair": ("repair",),
    "cam_pruning": ("pruning",),
    "cam_hybrid": ("hybrid",),
    "cam_amortized": ("pruning", "repair"),
}


class CamStages(Stages):
    def __init__(self, settings: Experiment, table: CamTable, labeler: CamOptions) -> None:
        if table.name == "cam_hybrid" and not settings.backends:
            settings = settings.model_copy(update={"backends": {"other": _second_world(settings)}})
        self._table, self._labeler = table, labeler
        self._backends = [DEFAULT_BACKEND, *settings.backends]
        self._pipelines = [_pipeline(settings, name) for name in dict.fromkeys(table.pipelines)]
        check_given_ranking(self._pipelines, labeler.ranking)
        self._datasets = [dataset.title for dataset in settings.usable_datasets]
        self._all = {
            (dataset.title, split): code_tasks(dataset.load(dataset.split_for(split)))
            for dataset, split in product(settings.usable_datasets, _SPLITS)
        }
        self._tasks = {key: tasks[: settings.limit] for key, tasks in self._all.items()}
        self._seeds = settings.training_seeds if table.name == "cam_amortized" else 0
        self._labels: dict[tuple[Pipeline, str], Path | None] = {}
        super().__init__(settings, [task for tasks in self._tasks.values() for task in tasks])
        if self._seeds:
            labelled = (task for d in self._datasets for task in self._tasks[d, "calibration"])
            self.check_training(settings.options, labelled)

    def measure(self) -> None:
        """Shards only label, each its own problems, for a later job that has all their calls."""
        name, labelled = self._table.name, self._pipelines
        if self.settings.backends and name in ("cam_importance", "cam_hybrid"):
            labelled = [p.wholly_on(backend) for p, backend in product(labelled, self._backends)]
        self._labels = {key: self._label(*key) for key in product(labelled, self._datasets)}
        if self.session.shard:
            return say("When all shards have finished, run the same command without them.")
        for pipeline in self._pipelines:
            trained = []
            if self._seeds:
                folders = [self._labels[pipeline, dataset] for dataset in self._datasets]
                trained = self.train(pipeline.name, folders, self.settings.options)
            for dataset, comparison in product(self._datasets, _COMPARISONS[name]):
                budgets = self._table.budgets if comparison == "pruning" else [None]
                for budget in dict.fromkeys(budgets):
                    self._evaluate(comparison, budget, pipeline, dataset, trained)
        if not (self.session.dry_run or self.manifest.evaluations or self.manifest.rankings):
            raise E2camError(
                "Nothing could be compared, as the warnings say. The labels are kept. Use more "
                "problems, or a stronger model."
            )

    async def first_calls(self, runner: Runner) -> None:
        pipeline, tasks = self._pipelines[0], [t for own in self._tasks.values() for t in own]
        trials = PipelineTrials(pipeline, tasks, self.settings.repeats, self.settings.seed)
        await trials.variants({UNPRUNED: pipeline}, runner)

    def _label(self, pipeline: Pipeline, dataset: str) -> Path | None:
        shared = (self.session, pipeline, dataset, self.settings.seed)
        labeler = cam_labeler(self._labeler, *shared, self._all[dataset, "calibration"])
        tasks = self.settings.own_tasks(self._tasks[dataset, "calibration"])
        cases = [(task, pipeline.graph) for task in tasks]
        folder = self.label_folder(labeler, cases, f"{dataset}-{pipeline.name}")
        if self._table.name in ("cam_importance", "cam_interactions") and not self.session.shard:
            own = LabelledPipeline(
                llm=labeler.conditions.llm,
                dataset=dataset,
                pipeline=pipeline_to_dict(pipeline),
                given=self._labeler.ranking,
                labels=folder,
            )
            self.manifest.rankings.append(own)  # now, so that a stop shows the problems so far
        with self.planned("labels", folder):
            return self.label(labeler, cases, folder)

    def _evaluate(
        self, comparison: str, budget: Any, pipeline: Pipeline, dataset: str, explainers: list[Any]
    ) -> None:
        """Repeated from the call store each time, at no call."""
        table, session, trials = self._table, self.session, self._trials(pipeline, dataset)
        calls = self._most_calls(comparison, pipeline, dataset)
        if session.dry_run:
            with self.planned("evaluation", object()):
                return session.expect("evaluate", calls)
        llm, arms = session.llm_of(pipeline), []
        if comparison == "hybrid":
            llm, work = session.describe(self._backends), partial(self._hybrid, pipeline, dataset)
        else:
            ranking = self._ranking(pipeline, dataset)
            shares, pairs = ranking.responsibility, ranking.pairs()[: table.pairs]
            if not (explainers or tells_apart(shares)):
                return self._leave_out(
                    pipeline, dataset, "no feature is more responsible than another"
                )
            if comparison == "pruning":
                work = partial(
                    trials.pruning, budget, self.settings.pruning, ranking.means, explainers
                )
            elif comparison == "repair":
                able = [e for e in explainers if e.card.predicts_responsibility]
                unused = {EXPLAINER: not able, "responsibility": not tells_apart(shares)}
                arms = [arm for arm in REPAIR_ARMS if not unused.get(arm)]
                work = partial(trials.repairs, table.repaired, shares, able)
            elif pairs:
                work = partial(trials.checks, [pair for pair, _ in pairs])
            else:
                return self._leave_out(pipeline, dataset, "no features fail together")

        setting = pipeline_setting(pipeline, llm, dataset, str(budget or ""))
        records = session.run(f"Evaluating {setting.title}", calls, work)
        name = digest(asdict(setting), [record.model_dump() for record in records])[:12]
        folder = self.settings.stages_dir / "evaluations" / f"{setting.title}-{name}"
        store_records(folder, records)
        self.failures |= {(folder, task): why for task, why in failures_by_task(records).items()}
        cell = TableCell(setting=setting, comparison=comparison, arms=arms, records=[folder])
        self.manifest.evaluations.append(cell)

    async def _hybrid(self, pipeline: Pipeline, dataset: str, runner: Runner) -> list[Record]:
        uniform = {name: pipeline.wholly_on(name) for name in self._backends}
        rankings = {name: self._ranking(whole, dataset) for name, whole in uniform.items()}
        calibration, trials = (self._trials(pipeline, dataset, split) for split in _SPLITS)
        suggested, failures = await calibration.suggest_backends(
            rankings, self._table.stages, runner
        )
        self.failures |= {(pipeline, dataset, n): why for n, why in enumerate(failures)}
        self.manifest.rows.setdefault("assignment", []).extend(
            {"dataset": dataset, "pipeline": pipeline.name, "stage": stage.id}
            | {"backend": stage.backend, "llm": self.session.describe([stage.backend])}
            for stage in suggested.stages
        )
        arms = {f"all_{name}": whole for name, whole in uniform.items()} | {"suggested": suggested}
        return await trials.variants(arms, runner)

    def _most_calls(self, comparison: str, pipeline: Pipeline, dataset: str) -> int:
        table, backends = self._table, len(self._backends)
        choosing, trials = (self._trials(pipeline, dataset, split) for split in _SPLITS)
        return {
            "pruning": trials.most_pruning_calls(self._seeds),
            "repair": trials.most_repair_calls(self._seeds),
            "consistency": trials.most_calls(3, extra_calls=table.pairs + pipeline.most_calls),
            "hybrid": choosing.most_calls(backends * table.stages)
            + trials.most_calls(backends + 1),
        }[comparison]

    def _ranking(self, pipeline: Pipeline, dataset: str) -> FeatureRanking:
        folder = self._labels[pipeline, dataset]
        assert folder
        return FeatureRanking(pipeline, read_labels(folder))

    def _trials(self, pipeline: Pipeline, dataset: str, split: Split = "test") -> PipelineTrials:
        tasks = self._tasks[dataset, split]
        return PipelineTrials(pipeline, tasks, self.settings.repeats, self.settings.seed)

    def _leave_out(self, pipeline: Pipeline, dataset: str, reason: str) -> None:
        said = f"{pipeline.name} on {dataset} is not compared: on its calibration split, {reason}."
        self.session.caveats.warn(said)


def _pipeline(settings: Experiment, name: str) -> Pipeline:
    if name not in settings.pipelines:
        raise E2camError(
            f"There is no pipeline {name!r}. {suggest(name, settings.pipelines)} For your own, add "
            f"+pipeline@pipelines.{name}=file pipelines.{name}.path=FILE."
        )
    return replace(settings.pipelines[name].load(settings.backends), name=name)  # keys are unique


def _second_world(settings: Experiment) -> Simulated:
    if not isinstance(settings.llm, Simulated):
        raise E2camError(
            "cam_hybrid needs a second back end. Add one, as in +llm@backends.other=server "
            "backends.other.base_url=URL backends.other.model=NAME."
        )
    return replace(settings.llm, world=settings.llm.world + 1)

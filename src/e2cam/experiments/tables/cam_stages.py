"""The stages behind CAM's tables: rank on the calibration split, and measure on the test split."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import asdict, replace
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING

from e2cam.errors import E2camError, suggest
from e2cam.evaluation.pipeline_trials import REPAIR_ARMS, PipelineTrials, pipeline_setting
from e2cam.evaluation.plan import EXPLAINER, UNPRUNED
from e2cam.evaluation.ranking import FeatureRanking, check_given_ranking
from e2cam.evaluation.records import Record, failures_by_task
from e2cam.evaluation.results import Setting
from e2cam.experiments.tables.experiment import CamTable, Experiment
from e2cam.experiments.tables.manifest import LabelledPipeline, TableCell, store_records
from e2cam.experiments.tables.stages import Stages
from e2cam.hashing import digest
from e2cam.io.console import say
from e2cam.labeling.cam.analysis import tells_apart
from e2cam.labeling.cam.pipeline import Pipeline, pipeline_to_dict
from e2cam.labeling.cam.settings import CamOptions, code_tasks
from e2cam.labeling.labels import Label
from e2cam.runtime.runner import DEFAULT_BACKEND, Runner
from e2cam.simulation.backend import Simulated
from e2cam.tasks.datasets.benchmarks import Split
from e2cam.workflows.label import cam_labeler

if TYPE_CHECKING:
    from e2cam.explainer.trained import TrainedExplainer

_Explainers = Sequence["TrainedExplainer"] | None  # None where a dry run has none yet
_SPLITS: tuple[Split, ...] = ("calibration", "test")


class CamStages(Stages):
    def __init__(self, settings: Experiment, table: CamTable, labeler: CamOptions) -> None:
        self.table, self.labeler, self._kind = table, labeler, table.name.removeprefix("cam_")
        if self._kind == "hybrid":
            settings = _with_a_second_backend(settings)
        self._pipelines = [_pipeline(settings, name) for name in dict.fromkeys(table.pipelines)]
        check_given_ranking(self._pipelines, labeler.ranking)
        self._all = {
            (dataset.title, split): code_tasks(dataset.load(dataset.split_for(split)))
            for dataset in settings.usable_datasets
            for split in _SPLITS
        }
        self._tasks = {key: tasks[: settings.limit] for key, tasks in self._all.items()}
        self.datasets = [dataset.title for dataset in settings.usable_datasets]
        self._left_out: dict[str, None] = {}  # a sentence for each comparison that cannot be made
        self._labelled = cache(self._label)
        super().__init__(settings, [task for tasks in self._tasks.values() for task in tasks])
        self.manifest.pairs = table.pairs

    def measure(self) -> None:
        """Shards only label, each its own problems, for a later job that has all their calls."""
        kind, pipelines, backends = self._kind, self._pipelines, self.settings.backends
        self._labelled.cache_clear()
        if backends and kind in ("importance", "hybrid"):
            pipelines = [p.wholly_on(b) for p in pipelines for b in (DEFAULT_BACKEND, *backends)]
        for pipeline, dataset in product(pipelines, self.datasets):
            self._labelled(pipeline, dataset)
        if self.session.shard:
            return say("When all shards have finished, run the same command without them.")
        trained = {p: self.explainers(p) for p in self._pipelines if kind == "amortized"}
        for pipeline, dataset in product(self._pipelines, self.datasets):
            with self.stage("evaluation", object()):
                if kind in ("pruning", "amortized"):
                    self.pruning(pipeline, dataset, trained.get(pipeline, ()))
                if kind in ("repair", "amortized"):
                    self.repair(pipeline, dataset, trained.get(pipeline, ()))
                if kind == "interactions":
                    self.consistency(pipeline, dataset)
                if kind == "hybrid":
                    self.hybrid(pipeline, dataset)
        if not (self.session.dry_run or self.manifest.evaluations or self.manifest.rankings):
            raise E2camError(
                f"{' '.join(self._left_out)} The labels are kept. Use more problems, or a "
                "stronger model."
            )

    async def first_calls(self, runner: Runner) -> None:
        pipeline, tasks = self._pipelines[0], [t for own in self._tasks.values() for t in own]
        trials = PipelineTrials(pipeline, tasks, self.settings.repeats, self.settings.seed)
        await trials.variants({UNPRUNED: pipeline}, runner)

    def ranking(self, pipeline: Pipeline, dataset: str) -> FeatureRanking | None:
        labelled = self._labelled(pipeline, dataset)
        return FeatureRanking(pipeline, labelled[0]) if labelled and labelled[0] else None

    def explainers(self, pipeline: Pipeline) -> _Explainers:
        """Trained on the pipeline's labels of all the data sets."""
        if sum(len(self._tasks[dataset, "calibration"]) for dataset in self.datasets) < 2:
            raise E2camError("Training an explainer needs at least 2 problems. Raise limit.")
        labelled = [self._labelled(pipeline, dataset) for dataset in self.datasets]
        folders = [folder for labels, folder in filter(None, labelled) if labels]
        if len(folders) < len(labelled):
            return None
        return self.train(pipeline.name, folders, self.settings.options)

    def pruning(self, pipeline: Pipeline, dataset: str, explainers: _Explainers) -> None:
        trials, budgets = self._trials(pipeline, dataset), dict.fromkeys(self.table.budgets)
        calls, rule = trials.most_pruning_calls(self._count(explainers)), self.settings.pruning
        if ranking := self._ready(pipeline, dataset, calls * len(budgets), explainers):
            for budget in budgets:
                work = partial(trials.pruning, budget, rule, ranking.means, explainers or ())
                self._evaluate("pruning", self._setting(pipeline, dataset, budget), calls, work)

    def repair(self, pipeline: Pipeline, dataset: str, explainers: _Explainers) -> None:
        trials = self._trials(pipeline, dataset)
        calls = trials.most_repair_calls(self._count(explainers))
        if ranking := self._ready(pipeline, dataset, calls, explainers):
            shares = ranking.responsibility
            able = [e for e in explainers or () if e.card.predicts_responsibility]
            work = partial(trials.repairs, self.table.repaired, shares, able)
            unused = {EXPLAINER: not able, "responsibility": not tells_apart(shares)}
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
        choose = partial(calibration.suggest_backends, rankings, self.table.stages)
        suggested, failures = session.run("Choosing", choosing, choose)
        self.failures |= {(pipeline, dataset, n): why for n, why in enumerate(failures)}
        self.manifest.rows.setdefault("assignment", []).extend(
            {"dataset": dataset, "pipeline": pipeline.name, "stage": stage.id}
            | {"backend": stage.backend, "llm": session.describe([stage.backend])}
            for stage in suggested.stages
        )
        arms = {f"all_{name}": whole for name, whole in uniform.items()} | {"suggested": suggested}
        setting = replace(self._setting(pipeline, dataset), llm=session.describe(names))
        self._evaluate("hybrid", setting, calls, partial(trials.variants, arms))

    def _label(self, pipeline: Pipeline, dataset: str) -> tuple[Sequence[Label], Path] | None:
        shared = (self.session, pipeline, dataset, self.settings.seed)
        labeler = cam_labeler(self.labeler, *shared, self._all[dataset, "calibration"])
        tasks = self.settings.own_tasks(self._tasks[dataset, "calibration"])
        cases = [(task, pipeline.graph) for task in tasks]
        folder = self.label_folder(labeler, cases, f"{dataset}-{pipeline.name}")
        if self._kind in ("importance", "interactions") and not self.session.shard:
            own = LabelledPipeline(
                llm=labeler.conditions.llm,
                dataset=dataset,
                pipeline=pipeline_to_dict(pipeline),
                given=self.labeler.ranking,
                labels=folder,
            )
            self.manifest.rankings += [own] * (own not in self.manifest.rankings)
        with self.stage("labels", folder):
            labels = self.label(labeler, cases, folder)
        return None if labels is None else (labels, folder)

    def _trials(self, pipeline: Pipeline, dataset: str, split: Split = "test") -> PipelineTrials:
        tasks = self._tasks[dataset, split]
        return PipelineTrials(pipeline, tasks, self.settings.repeats, self.settings.seed)

    def _setting(self, pipeline: Pipeline, dataset: str, budget: object = "") -> Setting:
        return pipeline_setting(pipeline, self.session.llm_of(pipeline), dataset, str(budget))

    def _count(self, explainers: _Explainers) -> int:
        return self.settings.training_seeds if explainers is None else len(explainers)

    def _ready(
        self, pipeline: Pipeline, dataset: str, most_calls: int, explainers: _Explainers = None
    ) -> FeatureRanking | None:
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
        said = f"{pipeline.name} on {dataset} is not compared: on its calibration split, {reason}."
        self._left_out[said] = None
        self.session.caveats.warn(said)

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
        store_records(folder, records)
        self.failures |= {(folder, task): why for task, why in failures_by_task(records).items()}
        cell = TableCell(setting=setting, comparison=comparison, arms=[*arms], records=[folder])
        self.manifest.evaluations.append(cell)


def _pipeline(settings: Experiment, name: str) -> Pipeline:
    if name not in settings.pipelines:
        raise E2camError(
            f"There is no pipeline {name!r}. {suggest(name, settings.pipelines)} For your own, add "
            f"+pipeline@pipelines.{name}=file pipelines.{name}.path=FILE."
        )
    return replace(settings.pipelines[name].load(settings.backends), name=name)  # keys are unique


def _with_a_second_backend(settings: Experiment) -> Experiment:
    if settings.backends:
        return settings
    if not isinstance(settings.llm, Simulated):
        raise E2camError(
            "cam_hybrid needs a second back end. Add one, as in +llm@backends.other=server "
            "backends.other.base_url=URL backends.other.model=NAME."
        )
    other = replace(settings.llm, world=settings.llm.world + 1)
    return settings.model_copy(update={"backends": {"other": other}})

"""The stages behind a table. Each is kept under a digest of its inputs, and tables share them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING

from e2cam.attribution.labels import Failure
from e2cam.cli import train
from e2cam.cli.datasets import dataset_named
from e2cam.cli.evaluating import evaluated_once, expect_evaluation, pruned_by
from e2cam.cli.experiment import Experiment
from e2cam.cli.labelling import expect_labelling, label_cases
from e2cam.cli.output import say
from e2cam.cli.session import Session
from e2cam.cli.settings import training_share
from e2cam.cli.workload import Workload
from e2cam.evaluation.controls import BASELINES
from e2cam.evaluation.plan import RANDOM, Comparison, Trial
from e2cam.evaluation.results import Scored, Setting, score_arms
from e2cam.evaluation.trials import Outcomes
from e2cam.hashing import digest
from e2cam.tasks.benchmarks import Split

if TYPE_CHECKING:
    from e2cam.explainer.pruner import Pruner

_Explainers = Mapping[str, Sequence["Pruner"]]  # by arm, then training seed


@dataclass(frozen=True)
class Cell:
    setting: Setting
    scored: Scored
    records: Path


class TableStages:
    """Construction loads and checks every task, and sends nothing."""

    def __init__(self, settings: Experiment) -> None:
        self._settings, table = settings, settings.table
        self._sampling = settings.llm.sampling.resolve()
        self._datasets = [dataset_named(name) for name in dict.fromkeys(settings.datasets)]
        self._training = (
            self._workloads(table.train_on, None, "calibration") if table.explainers else []
        )
        sizes = dict.fromkeys(table.agents or [None])
        self._tests = [
            workload
            for topology, agents in product(dict.fromkeys(table.topologies), sizes)
            for workload in self._workloads(topology, agents, "test")
        ]
        tasks = {task: None for load in self._training + self._tests for task in load.tasks_to_run}
        self.session = Session(settings, list(tasks))
        self.failures: list[Failure] = []
        self.label_folders: list[Path] = []
        self.explainer_folders: dict[str, list[Path]] = {}

    def run(self) -> list[Cell]:
        """In a dry run, only the cells that are already there."""
        with self.session:
            explainers = self._train() if self._label() else None
            cells = list(self._baselines())
            for workload in self._tests:
                cells += self._evaluate(workload, explainers)
        return cells

    def _workloads(self, name: str, agents: int | None, split: Split) -> list[Workload]:
        topology = self._settings.topologies[name]
        sized = topology.model_copy(update={"agents": agents}) if agents else topology
        return [Workload(self._settings, dataset, sized, split) for dataset in self._datasets]

    def _label(self) -> bool:
        """Whether all labels are there, which they need not be in a dry run."""
        settings, session = self._settings, self.session
        sampling = replace(self._sampling, temperature=settings.label_temperature)
        shared = (session.identity, sampling, settings.seed, settings.pruning, settings.budgets)
        for workload in self._training:
            labeler = settings.labeler.labeler(workload.dataset.title, *shared)
            if (cases := workload.cases(session)) is None:
                expect_labelling(session, labeler, workload.largest_cases())
                continue
            blanks = [labeler.blank(*case).model_dump(mode="json") for case in cases]
            name = f"{workload.title}-{digest(blanks, settings.labeler.model_dump())[:12]}"
            folder = settings.stages_dir / "labels" / name
            if labels := label_cases(session, labeler, cases, folder, ("reproduce", settings)):
                self.failures += [label.failure for label in labels if label.failure]
                self.label_folders.append(folder)
        return len(self.label_folders) == len(self._training)

    def _train(self) -> _Explainers | None:
        settings = self._settings
        if not settings.table.explainers:
            return {}

        from e2cam.explainer.pruner import Pruner

        epochs = math.ceil(settings.trainer.epochs * training_share(settings.limit))
        group = settings.wandb.group or settings.table.name
        seeds = range(settings.seed, settings.seed + settings.training_seeds)
        for (arm, utility), seed in product(settings.table.explainers.items(), seeds):
            training = train.Settings(
                out=None,
                labels=tuple(self.label_folders),
                seed=seed,
                model=settings.model,
                trainer=replace(settings.trainer, epochs=epochs),
                labeler=utility,
                budgets=settings.budgets,
                pruning=settings.pruning,
                wandb=settings.wandb.model_copy(update={"group": group}),
            )
            parent = settings.stages_dir / "explainers"
            if not (folder := train.trained_once(training, parent, not settings.dry_run)):
                return None
            self.explainer_folders.setdefault(arm, []).append(folder)
        return {arm: list(map(Pruner.load, paths)) for arm, paths in self.explainer_folders.items()}

    def _baselines(self) -> Iterator[Cell]:
        settings = self._settings
        alone = Comparison(
            settings.table.budgets[0], settings.pruning, (), settings.repeats, settings.seed
        )
        for name, dataset in product(dict.fromkeys(settings.table.baselines), self._datasets):
            team, tasks = BASELINES[name], dataset.load("test")[: settings.limit]
            setting = Setting(self.session.identity, dataset.title, name, len(team.agents), "")
            yield from self._cell(setting, alone.plan([(task, team) for task in tasks], {}), {})

    def _evaluate(self, workload: Workload, explainers: _Explainers | None) -> Iterator[Cell]:
        settings, session, table = self._settings, self.session, self._settings.table
        cases = workload.cases(session)
        controls = tuple(dict.fromkeys((RANDOM, *table.controls)))
        names = (session.identity, workload.dataset.title, workload.topology.title)
        agents = workload.topology.model_dump()["agents"]
        known: Outcomes = {}
        for budget in dict.fromkeys(table.budgets):
            plan = Comparison(budget, settings.pruning, controls, settings.repeats, settings.seed)
            if cases is None or explainers is None:
                trainings = settings.training_seeds if table.explainers else 1
                arms = trainings * len(table.explainers)
                expect_evaluation(
                    session, plan, workload.largest_cases(), arms, trainings, workload
                )
                continue
            pruned = {arm: pruned_by(models, cases, budget) for arm, models in explainers.items()}
            yield from self._cell(
                Setting(*names, agents, str(budget)), plan.plan(cases, pruned), known
            )

    def _cell(self, setting: Setting, trials: Sequence[Trial], known: Outcomes) -> Iterator[Cell]:
        title = f"{setting.dataset}-{setting.topology}-{setting.agents}-{setting.budget}".rstrip(
            "-"
        )
        stem = self._settings.stages_dir / "evaluations" / title
        if not self.session.dry_run:
            say(f"Evaluating {title}")
        records, folder = evaluated_once(self.session, trials, self._sampling, stem, known)
        if records:
            self.failures += {r.task_id: r.failure for r in records if r.failure}.values()
            yield Cell(setting, score_arms(records), folder)

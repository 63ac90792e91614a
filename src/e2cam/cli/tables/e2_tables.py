"""E2-Explainer's tables: design, label, train, and evaluate each topology on each data set."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import TYPE_CHECKING, get_args

from e2cam.cli.bundled import PUBLISHED
from e2cam.cli.config.datasets import BenchmarkName
from e2cam.cli.console import say
from e2cam.cli.running.evaluating import evaluated_once, expect_evaluation, pruned_by
from e2cam.cli.running.labelling import expect_labelling
from e2cam.cli.running.workload import Workload
from e2cam.cli.tables.experiment import E2Table, Experiment
from e2cam.cli.tables.reproduction import Reproduction, comparison_note, evidence_notes
from e2cam.cli.tables.stages import Stages
from e2cam.evaluation.controls import BASELINES
from e2cam.evaluation.plan import RANDOM, Comparison, Trial
from e2cam.evaluation.published import Published
from e2cam.evaluation.results import Cell, Setting, score_arms, table_rows
from e2cam.evaluation.trials import Outcomes
from e2cam.labeling.e2.options import LabelerOptions
from e2cam.report.documents import Document
from e2cam.report.table_figures import draw_table_figure
from e2cam.tasks.datasets.benchmarks import Split

if TYPE_CHECKING:
    from e2cam.explainer.pruner import Pruner

_Explainers = Mapping[str, Sequence["Pruner"]]  # by arm, then training seed


class E2Tables:
    """Construction loads and checks every task, and sends nothing."""

    def __init__(self, settings: Experiment, table: E2Table, labeler: LabelerOptions) -> None:
        self._settings, self._table, self._labeler = settings, table, labeler
        self._sampling = settings.llm.sampling.resolve()
        self._datasets = settings.usable_datasets
        self._training = (
            self._workloads(table.train_on, None, "calibration") if table.explainers else []
        )
        sizes = dict.fromkeys(table.agents or [None])
        self._tests = [
            workload
            for topology, agents in product(dict.fromkeys(table.topologies), sizes)
            for workload in self._workloads(topology, agents, "test")
        ]
        workloads = self._training + self._tests
        self.stages = Stages(settings, [task for load in workloads for task in load.tasks_to_run])

    def run(self) -> Reproduction | None:
        """None in a dry run."""
        with self.stages.session:
            explainers = self._explainers()
            cells = list(self._baselines())
            for workload in self._tests:
                cells += self._evaluate(workload, explainers)
        return None if self._settings.dry_run else self._reproduction(cells)

    def _workloads(self, name: str, agents: int | None, split: Split) -> list[Workload]:
        topology = self._settings.topologies[name]
        sized = topology.model_copy(update={"agents": agents}) if agents else topology
        return [Workload(self._settings, dataset, sized, split) for dataset in self._datasets]

    def _explainers(self) -> _Explainers | None:
        settings, session, folders = self._settings, self.stages.session, []
        sampling = replace(self._sampling, temperature=settings.label_temperature)
        shared = (session.identity, sampling, settings.seed, settings.pruning, settings.budgets)
        for workload in self._training:
            labeler = self._labeler.labeler(workload.dataset.title, *shared)
            if (cases := workload.cases(session)) is None:
                expect_labelling(session, labeler, workload.largest_cases())
            elif labelled := self.stages.label(labeler, cases, workload.title):
                folders.append(labelled[1])
        if len(folders) < len(self._training):
            return None
        wanted = self._table.explainers
        trained = {arm: self.stages.train(arm, folders, utility) for arm, utility in wanted.items()}
        return (
            {arm: models or [] for arm, models in trained.items()}
            if all(trained.values())
            else None
        )

    def _baselines(self) -> Iterator[Cell]:
        settings, llm = self._settings, self.stages.session.identity
        alone = Comparison(
            self._table.budgets[0], settings.pruning, (), settings.repeats, settings.seed
        )
        for name, dataset in product(dict.fromkeys(self._table.baselines), self._datasets):
            team, tasks = BASELINES[name], dataset.load("test")[: settings.limit]
            setting = Setting(llm, dataset.title, name, len(team.agents), "")
            yield from self._cell(setting, alone.plan([(task, team) for task in tasks], {}), {})

    def _evaluate(self, workload: Workload, explainers: _Explainers | None) -> Iterator[Cell]:
        settings, session, table = self._settings, self.stages.session, self._table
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
        session, stem = (
            self.stages.session,
            self._settings.stages_dir / "evaluations" / setting.title,
        )
        if not session.dry_run:
            say(f"Evaluating {setting.title}")
        records, folder = evaluated_once(session, trials, self._sampling, stem, known)
        if records:
            self.stages.note_evaluation(setting, records, folder)
            yield setting, score_arms(records)

    def _reproduction(self, cells: Sequence[Cell]) -> Reproduction:
        settings, table = self._settings, self._table
        published = Published.read(PUBLISHED / "e2_explainer.yaml", table.name)
        if {dataset.title for dataset in self._datasets} != set(get_args(BenchmarkName)):
            published = published.without_means()
        rows = [row | published.beside(row) for row in table_rows(cells, **settings.provenance)]
        method = comparison_note(settings, bool(table.explainers), "the unpruned team (none)")
        document = Document.of(table.title, rows, [method, *evidence_notes(settings, published)])
        draw = partial(draw_table_figure, kind=table.figure, title=table.title, rows=rows)
        overview = Document.of(
            table.title, [r for r in rows if r["dataset"] == rows[0]["dataset"]], ()
        )
        return Reproduction(rows, [document], overview, f"{table.figure}.png", draw)

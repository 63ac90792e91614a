"""E2-Explainer's tables: design, label, train, and evaluate each topology on each data set."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, get_args

from e2cam.evaluation.plan import EXPLAINER, Comparison, Trial, choices, explainer_arms
from e2cam.evaluation.published import Published
from e2cam.evaluation.results import Cell, Setting, score_arms, table_rows
from e2cam.evaluation.trials import Outcomes
from e2cam.evaluation.verdict import verdict
from e2cam.experiments.tables.experiment import E2Table, Experiment
from e2cam.experiments.tables.reproduction import Reproduction, comparison_note, evidence_notes
from e2cam.experiments.tables.stages import Stages
from e2cam.explainer.options import UtilityChanges
from e2cam.io.bundled import PUBLISHED
from e2cam.labeling.e2.options import FastOptions, LabelerOptions
from e2cam.pruners.rules import rules_for
from e2cam.pruners.static import BASELINES
from e2cam.report.documents import Document, Row
from e2cam.report.table_figures import draw_table_figure
from e2cam.tasks.datasets.benchmarks import Split
from e2cam.workflows.output.console import say
from e2cam.workflows.settings.datasets import BenchmarkName
from e2cam.workflows.stages.evaluating import evaluated_once, expect_evaluation
from e2cam.workflows.stages.labelling import expect_labelling
from e2cam.workflows.stages.workload import Workload

if TYPE_CHECKING:
    from e2cam.explainer.trained import TrainedExplainer

_Explainers = Mapping[str, Sequence["TrainedExplainer"]]  # by arm, then training seed

_FAST = "fast_labels"  # the arm that learns from our default labels


class E2Tables:
    """Construction loads and checks every task, and sends nothing."""

    def __init__(self, settings: Experiment, table: E2Table, labeler: LabelerOptions) -> None:
        self._settings, self._table, self._labeler = settings, table, labeler
        self._sampling = settings.llm.sampling.resolve()
        self._datasets = settings.usable_datasets
        self._training: list[Workload] = []
        for topology in [table.train_on] if table.train_on else table.topologies:
            self._training += (
                self._workloads(topology, None, table.splits[0]) if table.explainers else []
            )
        sizes = dict.fromkeys(table.agents or [None])
        self._tests = [
            workload
            for topology, agents in product(dict.fromkeys(table.topologies), sizes)
            for workload in self._workloads(topology, agents, table.splits[1])
        ]
        workloads = self._training + self._tests
        self.stages = Stages(settings, [task for load in workloads for task in load.tasks_to_run])

    def run(self) -> Reproduction | None:
        """None in a dry run."""
        with self.stages.session:
            pooled = self._explainers(self._training) if self._table.train_on else None
            cells = list(self._baselines())
            for workload in self._tests:
                own = [load for load in self._training if load.title == workload.title]
                cells += self._evaluate(
                    workload, pooled if self._table.train_on else self._explainers(own)
                )
        return None if self._settings.dry_run else self._reproduction(cells)

    def _workloads(self, name: str, agents: int | None, split: Split) -> list[Workload]:
        topology = self._settings.topologies[name]
        sized = topology.model_copy(update={"agents": agents}) if agents else topology
        settings, most = self._settings, self._table.test_limit
        if most and split == self._table.splits[1]:
            settings = settings.model_copy(update={"limit": min(most, settings.limit or most)})
        fidelity = self._table.fidelity and split == self._table.splits[0]
        return [Workload(settings, dataset, sized, split, fidelity) for dataset in self._datasets]

    def _explainers(self, workloads: Sequence[Workload]) -> _Explainers | None:
        """The paper's labels train the paper's explainer, which never falls back."""
        arms = {arm: (self._labeler, utility) for arm, utility in self._table.explainers.items()}
        if self._adds_fast:
            arms[_FAST] = FastOptions(repetitions=self._labeler.repetitions), UtilityChanges()
        labels = {
            how: self._labels(how, workloads) for how in dict.fromkeys(h for h, _ in arms.values())
        }
        if not all(labels.values()):
            return None
        trained = {
            arm: self.stages.train(arm, labels[how], utility, isinstance(how, FastOptions)) or []
            for arm, (how, utility) in arms.items()
        }
        return trained if all(trained.values()) else None

    @property
    def _adds_fast(self) -> bool:
        is_fast = isinstance(self._labeler, FastOptions)
        return bool(self._table.explainers) and self._table.fast_labels and not is_fast

    def _labels(self, options: LabelerOptions, workloads: Sequence[Workload]) -> list[Path]:
        """Empty in a dry run that lacks any."""
        settings, session, folders = self._settings, self.stages.session, []
        sampling = replace(self._sampling, temperature=settings.label_temperature)
        shared = (session.identity, sampling, settings.seed, settings.pruning, settings.budgets)
        for workload in workloads:
            labeler = options.labeler(workload.dataset.title, *shared)
            if (cases := workload.cases(session)) is None:
                expect_labelling(session, labeler, workload.largest_cases())
            elif labelled := self.stages.label(labeler, cases, workload.title):
                folders.append(labelled[1])
        return folders if len(folders) == len(workloads) else []

    def _baselines(self) -> Iterator[Cell]:
        settings, llm = self._settings, self.stages.session.identity
        alone = Comparison(
            self._table.budgets[0], settings.pruning, {}, settings.repeats, settings.seed
        )
        for name, dataset in product(dict.fromkeys(self._table.baselines), self._datasets):
            team, tasks = BASELINES[name], dataset.load("test")[: settings.limit]
            setting = Setting(llm, dataset.title, name, len(team.agents), "")
            yield from self._cell(setting, alone.plan([(task, team) for task in tasks], {}), {})

    def _evaluate(self, workload: Workload, explainers: _Explainers | None) -> Iterator[Cell]:
        settings, session, table = self._settings, self.stages.session, self._table
        cases = workload.cases(session)
        ours = (explainers or {}).get(_FAST) or (explainers or {}).get(EXPLAINER)
        averages = ours[0].card.role_averages if ours else None
        names = (session.identity, workload.dataset.title, workload.topology.title)
        agents = getattr(workload.topology, "agents", 0) or len(
            workload.largest_cases()[0][1].agents
        )
        known: Outcomes = {}
        for budget in dict.fromkeys(table.budgets):
            rivals = rules_for(budget, table.controls, bool(table.explainers))
            plan = Comparison(
                budget, settings.pruning, rivals, settings.repeats, settings.seed, averages
            )
            if cases is None or explainers is None:
                trainings = settings.training_seeds if table.explainers else 1
                arms = trainings * (len(table.explainers) + self._adds_fast)
                expect_evaluation(
                    session, plan, workload.largest_cases(), arms, trainings, workload
                )
                continue
            pruned = (
                explainer_arms(explainers[EXPLAINER], cases, budget)
                if EXPLAINER in explainers
                else {}
            )
            for arm in (arm for arm in explainers if arm != EXPLAINER):
                pruned[arm] = [choices(model, cases, budget) for model in explainers[arm]]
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
        verdicts = _verdicts(rows)
        document = Document.of(
            table.title, rows, [method, *evidence_notes(settings, published), *verdicts]
        )
        draw = partial(draw_table_figure, kind=table.figure, title=table.title, rows=rows)
        overview = Document.of(
            table.title,
            [r for r in rows if r["dataset"] == rows[0]["dataset"] or not table.train_on],
            verdicts,
        )
        return Reproduction(rows, [document], overview, f"{table.figure}.png", draw)


def _verdicts(rows: Sequence[Row]) -> list[str]:
    """For the first data set, which is the mean where there are several."""
    settings = defaultdict(list)
    for row in rows:
        if row["dataset"] == rows[0]["dataset"]:
            settings[
                f"{row['dataset']}, {row['topology']}, size {row['agents']}, {row['budget']}"
            ].append(row)
    return [f"{setting}: {said}" for setting, own in settings.items() if (said := verdict(own))]

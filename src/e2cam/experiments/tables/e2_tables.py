"""E2-Explainer's tables: design, label, train, and evaluate each topology on each data set."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast, get_args

from e2cam.designers.topology import Topology
from e2cam.errors import E2camError
from e2cam.evaluation.against_marks import score_arms_by_marks, score_labels_by_marks
from e2cam.evaluation.plan import (
    EXPLAINER,
    MARKED,
    Comparison,
    Trial,
    choices,
    explainer_arms,
    marked_arm,
)
from e2cam.evaluation.published import Published
from e2cam.evaluation.results import MEAN, Cell, Setting, table_rows
from e2cam.evaluation.trials import Outcomes
from e2cam.evaluation.verdict import verdict
from e2cam.experiments.tables.experiment import E2Table, Experiment
from e2cam.experiments.tables.reproduction import Reproduction, comparison_note, evidence_notes
from e2cam.experiments.tables.stages import Stages
from e2cam.explainer.adaptive.gauge import OutOfReachError
from e2cam.explainer.options import UtilityChanges
from e2cam.graph.budget import Budget
from e2cam.io.bundled import PUBLISHED
from e2cam.io.console import say
from e2cam.labeling.e2.options import FastOptions, LabelerOptions, PaperOptions
from e2cam.labeling.labels import Label
from e2cam.pruners.rules import rules_for
from e2cam.pruners.static import BASELINES
from e2cam.report.documents import Document, Row
from e2cam.report.marks_table import marks_document
from e2cam.report.table_figures import draw_table_figure
from e2cam.runtime.dealing import dealt
from e2cam.tasks.datasets.sources import BenchmarkName, Dataset, Multihop, dataset_named
from e2cam.workflows.stages.evaluating import evaluated_once, expect_evaluation
from e2cam.workflows.stages.labelling import expect_labelling
from e2cam.workflows.stages.workload import Workload

if TYPE_CHECKING:
    from e2cam.explainer.trained import TrainedExplainer

_Explainers = Mapping[str, Sequence["TrainedExplainer"]]  # by arm, then training seed

_FAST = "fast_labels"  # the arm that learns from our default labels


class E2Tables(Stages):
    """Construction loads and checks every task, and sends nothing."""

    def __init__(self, settings: Experiment, table: E2Table, labeler: LabelerOptions) -> None:
        self._table, self._datasets = table, _chosen(settings.usable_datasets, table)
        self._marks: list[Row] = []
        self._labelled: dict[tuple[LabelerOptions, Workload], Sequence[Label]] = {}
        own = [dataset_named(name, settings.paths.get(name)) for name in table.train_datasets]
        training, testing = (_limited(settings, n) for n in (table.train_limit, table.test_limit))
        self._arms = {arm: (labeler, utility) for arm, utility in table.explainers.items()}
        if self._arms and table.fast_labels and not isinstance(labeler, FastOptions):
            self._arms[_FAST] = FastOptions(repetitions=labeler.repetitions), UtilityChanges()
        learns_on = [table.train_on] if table.train_on else dict.fromkeys(table.topologies)
        self._training = [
            Workload(training, dataset, settings.topologies[name], table.splits[0], table.fidelity)
            for name in (learns_on if table.explainers else ())
            for dataset in _chosen(own, table) or self._datasets
        ]
        sizes = list(dict.fromkeys(table.agents)) or [0]
        self._tests = [
            Workload(testing, dataset, _sized(topology, size), table.splits[1])
            for topology in (settings.topologies[name] for name in dict.fromkeys(table.topologies))
            for size, dataset in product(sizes, self._datasets)
        ]
        workloads = self._training + self._tests
        super().__init__(settings, [task for load in workloads for task in load.tasks_to_run])
        for workload in self._tests:
            if workload.measure == "agreement":
                self.session.warn(
                    f"{workload.dataset.title} has no gold answers, so what is headed accuracy is "
                    "agreement with the whole team."
                )

    def run(self) -> Reproduction | None:
        """None in a dry run."""
        with self.session:
            pooled = self._explainers(self._training) if self._table.train_on else None
            self._compare_labels()
            cells = list(self._baselines())
            for workload in self._tests:
                own = [load for load in self._training if load.title == workload.title]
                explainers = pooled if self._table.train_on else self._explainers(own)
                cells += self._evaluate(workload, explainers)
        return None if self.settings.dry_run else self._reproduction(cells)

    def _explainers(self, workloads: Sequence[Workload]) -> _Explainers | None:
        """The paper's labels train the paper's explainer, which never falls back."""
        labelers = dict.fromkeys(how for how, _ in self._arms.values())
        labelled = {how: [self._labels(how, load) for load in workloads] for how in labelers}
        if not all(map(all, labelled.values())):
            return None
        labels = {how: [folder for _, folder in filter(None, of)] for how, of in labelled.items()}
        trained = {
            arm: self.train(arm, labels[how], utility, isinstance(how, FastOptions)) or []
            for arm, (how, utility) in self._arms.items()
        }
        return trained if all(trained.values()) else None

    def _labels(
        self, options: LabelerOptions, workload: Workload, most: int | None = None
    ) -> tuple[Sequence[Label], Path] | None:
        """None in a dry run that lacks any."""
        settings, session = self.settings, self.session
        sampling = replace(session.sampling, temperature=settings.label_temperature)
        shared = (session.identity, sampling, settings.seed, settings.pruning, settings.budgets)
        labeler = options.labeler(workload.dataset.title, *shared)
        if (cases := workload.cases(session)) is None:
            expect_labelling(session, labeler, workload.largest_cases()[:most])
            return None
        labelled = self.label(labeler, cases[:most], workload.title)
        if labelled:
            self._labelled[options, workload] = labelled[0]
        return labelled

    def _compare_labels(self) -> None:
        """Both labelers against the marks, on the same leading tasks."""
        count, paper = self._table.paper_labels, PaperOptions()
        for workload in self._training:
            if count and (paper, workload) not in self._labelled:
                self._labels(paper, workload, count)
        for budget in self._table.budgets:
            for (_, workload), labels in self._labelled.items():
                if isinstance(budget, Budget) and all(task.has_marks for task in workload.tasks):
                    leading = labels[: count or None]
                    self._marks.append(score_labels_by_marks(leading, workload.tasks, budget))

    def _baselines(self) -> Iterator[Cell]:
        settings, budget = self.settings, self._table.budgets[0]
        alone = Comparison(budget, settings.pruning, {}, settings.repeats, settings.seed)
        tests = {workload.dataset.title: workload.tasks for workload in self._tests}
        for name, (dataset, tasks) in product(dict.fromkeys(self._table.baselines), tests.items()):
            team = BASELINES[name]
            setting = Setting(self.session.identity, dataset, name, len(team.agents), "")
            cases = [(task, dealt(team, task)) for task in tasks]
            yield from self._cell(setting, alone.plan(cases, {}), {})

    def _evaluate(self, workload: Workload, explainers: _Explainers | None) -> Iterator[Cell]:
        settings, session, table = self.settings, self.session, self._table
        cases, trained = workload.cases(session), explainers or {}
        largest = workload.largest_cases()
        ours = trained.get(_FAST) or trained.get(EXPLAINER)
        learned = (ours[0].card.role_averages, ours[0].card.encoder) if ours else (None, None)
        controls = [name for name in table.controls if name != MARKED]
        names = (session.identity, workload.dataset.title, workload.topology.title)
        agents = getattr(workload.topology, "agents", 0) or len(largest[0][1].agents)
        known: Outcomes = {}
        for budget in dict.fromkeys(table.budgets):
            rivals = rules_for(budget, controls, bool(table.explainers), cases=largest)
            plan = Comparison(
                budget, settings.pruning, rivals, settings.repeats, settings.seed, *learned
            )
            if cases is None or explainers is None:
                seeds = settings.training_seeds if table.explainers else 1
                arms = seeds * len(self._arms) + (MARKED in table.controls)
                expect_evaluation(session, plan, largest, arms, seeds, workload)
                continue
            try:
                for model in (model for models in trained.values() for model in models):
                    model.checked(budget, session.use([team for _, team in cases]))
            except OutOfReachError as error:
                session.warn(f"{budget} is left out for {workload.title}. {error}")
                continue
            pruned = explainer_arms(trained.get(EXPLAINER, ()), cases, budget)
            for arm in (arm for arm in trained if arm != EXPLAINER):
                pruned[arm] = [choices(model, cases, budget) for model in trained[arm]]
            if MARKED in table.controls:
                pruned[MARKED] = marked_arm(cases)
            setting, trials = Setting(*names, agents, str(budget)), plan.plan(cases, pruned)
            self._marks += score_arms_by_marks(names[1], trials, trained.get(EXPLAINER, ()), budget)
            yield from self._cell(setting, trials, known)

    def _cell(self, setting: Setting, trials: Sequence[Trial], known: Outcomes) -> Iterator[Cell]:
        session, stem = self.session, self.settings.stages_dir / "evaluations" / setting.title
        if not session.dry_run:
            say(f"Evaluating {setting.title}")
        records, folder = evaluated_once(session, trials, session.sampling, stem, known)
        if records:
            yield self.scored(setting, records, folder)

    def _reproduction(self, cells: Sequence[Cell]) -> Reproduction:
        if not cells:
            raise E2camError("No budget is in reach. List a lower one in table.budgets.")
        settings, table = self.settings, self._table
        published = Published.read(PUBLISHED / "e2_explainer.yaml", table.name)
        if {dataset.title for dataset in self._datasets} != set(get_args(BenchmarkName)):
            published = published.without_means()
        rows = [row | published.beside(row) for row in table_rows(cells, **settings.provenance)]
        if table.train_datasets:  # a mean would hide which were learned from
            rows = [row for row in rows if row["dataset"] != MEAN]
        method = comparison_note(settings, bool(table.explainers), "the unpruned team (none)")
        first: Sequence[Row] = [row for row in rows if row["dataset"] == MEAN] or rows
        verdicts = _verdicts(first)
        notes = [method, *evidence_notes(settings, published, self.session.identity), *verdicts]
        document = Document.of(table.title, rows, notes)
        overview = Document.of(table.title, first if table.train_on else rows, verdicts)
        draw = partial(draw_table_figure, kind=table.figure, rows=rows)
        marks = {"marks": self._marks} if self._marks else {}
        documents = [document, *(marks_document("Against the marks", r) for r in marks.values())]
        return Reproduction(rows, documents, overview, f"{table.figure}.png", draw, marks)


def _limited(settings: Experiment, most: int | None) -> Experiment:
    limit = min(filter(None, (most, settings.limit)), default=None)
    return settings.model_copy(update={"limit": limit})


def _sized(topology: Any, agents: int) -> Topology:
    return cast(Topology, replace(topology, agents=agents) if agents else topology)


def _chosen(datasets: Sequence[Dataset], table: E2Table) -> list[Dataset]:
    return [
        replace(d, guessable=table.guessable) if isinstance(d, Multihop) else d for d in datasets
    ]


def _verdicts(rows: Sequence[Row]) -> list[str]:
    settings = defaultdict(list)
    for row in rows:
        settings["{dataset}, {topology}, size {agents}, {budget}".format_map(row)].append(row)
    return [f"{setting}: {said}" for setting, own in settings.items() if (said := verdict(own))]

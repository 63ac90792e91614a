"""The stages behind E2-Explainer's tables: design, label, train, and evaluate in four passes."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, product, zip_longest
from math import inf
from pathlib import Path
from typing import Any, cast

from e2cam.designers.topology import Topology
from e2cam.errors import E2camError
from e2cam.evaluation.against_marks import score_arms_by_marks, score_labels_by_marks
from e2cam.evaluation.plan import EXPLAINER, MARKED, OURS, RANDOM, STATIC, UNPRUNED, Comparison
from e2cam.evaluation.records import failures_by_task
from e2cam.evaluation.results import Setting
from e2cam.experiments.tables.experiment import E2Table, Experiment
from e2cam.experiments.tables.manifest import TableCell, stored_records
from e2cam.experiments.tables.passes import Pass, Piece, Unit
from e2cam.experiments.tables.stages import Stages
from e2cam.explainer.gauge import OutOfReachError
from e2cam.explainer.options import UtilityChanges
from e2cam.graph.budget import Adaptive, AnyBudget, Budget
from e2cam.graph.team import Team
from e2cam.hashing import digest
from e2cam.labeling.e2.fast import FastOptions
from e2cam.labeling.e2.paper import PaperOptions
from e2cam.labeling.e2.team_labeler import LabelerOptions
from e2cam.labeling.labels import Label
from e2cam.llm.backend import CallFailedError
from e2cam.llm.store import FILE_NAME
from e2cam.plugins import code_digest, shipped
from e2cam.pruners.rules import rules_for
from e2cam.pruners.static import BASELINES
from e2cam.runtime.concurrency import for_each, width_to_fill
from e2cam.runtime.prompts import wording_digest
from e2cam.runtime.run import Case, RunSpec
from e2cam.runtime.runner import Runner
from e2cam.settings import checked
from e2cam.tasks.datasets.sources import Dataset, Multihop, dataset_named
from e2cam.tasks.grading.grader import GRADER_VERSION
from e2cam.tasks.task import Task
from e2cam.workflows.arms import evaluate_trials
from e2cam.workflows.label import expect_labelling
from e2cam.workflows.workload import Workload

_CODE = ("e2cam.designers", "e2cam.graph", "e2cam.pruners", "e2cam.evaluation.plan")


@checked
class Baseline(Topology):
    name: str

    def propose(self, task: Task, draw: int = 0) -> Team:
        return BASELINES[self.name]


class E2Stages(Stages):
    def __init__(self, settings: Experiment, table: E2Table, labeler: LabelerOptions) -> None:
        self._table, datasets = table, _chosen(settings.usable_datasets, table)
        own = [dataset_named(name, settings.paths.get(name)) for name in table.train_datasets]
        training, testing = (_limited(settings, n) for n in (table.train_limit, table.test_limit))
        self._arms = {arm: (labeler, utility) for arm, utility in table.explainers.items()}
        if self._arms and table.fast_labels and not isinstance(labeler, FastOptions):
            self._arms[OURS] = FastOptions(repetitions=labeler.repetitions), UtilityChanges()
        learns_on = [table.train_on] if table.train_on else dict.fromkeys(table.topologies)
        self._training = [
            Workload(training, dataset, settings.topologies[name], table.splits[0], table.fidelity)
            for name in (learns_on if table.explainers else ())
            for dataset in _chosen(own, table) or datasets
        ]
        sized = product(dict.fromkeys(table.topologies), dict.fromkeys(table.agents or [0]))
        topologies = [
            *map(Baseline, dict.fromkeys(table.baselines)),
            *(_sized(settings.topologies[name], size) for name, size in sized),
        ]
        self._tests = [
            Workload(testing, dataset, topology, table.splits[1])
            for topology, dataset in product(topologies, datasets)
        ]
        workloads = self._training + self._tests
        super().__init__(settings, [task for load in workloads for task in load.tasks_to_run])
        self._labels: dict[tuple[LabelerOptions, Workload], tuple[Sequence[Label], Path]] = {}
        self._trained: dict[tuple[Workload, str], Sequence[Any]] = {}  # for each test and arm
        self._planned: set[Hashable] = set()
        self._cells = {load: dict(self._cells_of(load)) for load in self._tests}
        self.manifest.figure, self.manifest.has_means = table.figure, not table.train_datasets
        self.manifest.evaluations = [c for own in self._cells.values() for _, c in own.values()]
        if self._arms and isinstance(labeler, PaperOptions):
            self.manifest.caption.insert(0, "The explainer has the paper's labels and training.")
        for workload in (load for load in self._tests if load.measure == "agreement"):
            self.session.caveats.warn(
                f"{workload.dataset.title} has no gold answers, so what is headed accuracy is "
                "agreement with the whole team."
            )

    def measure(self) -> None:
        table, repeats = self._table, self.settings.repeats
        first = UNPRUNED, *table.explainers, STATIC
        others = {arm for cell in self.manifest.evaluations for arm in cell.arms} - {*first, RANDOM}
        self._design(self._training)
        self._learn("labels", table.explainers)
        self._design(self._tests)
        self._evaluate("first run", first, range(1), in_turns=True)
        self._evaluate("random", [RANDOM], range(1))
        self._evaluate("further runs", [*first, RANDOM], range(1, repeats))
        self._learn("our labels", self._arms.keys() - table.explainers.keys())
        self._evaluate("other rows", others, range(repeats))
        self._against_marks()

    async def first_calls(self, runner: Runner) -> None:
        async def run(case: Case) -> None:
            with suppress(CallFailedError):
                await runner.run(RunSpec(case[1], case[0], ("evaluate", self.settings.seed, 0)))

        teams = (w.largest_cases() for w in self._tests if not isinstance(w.topology, Baseline))
        cases = dict.fromkeys(filter(None, chain.from_iterable(zip_longest(*teams))))
        await for_each(cases, run, width_to_fill(runner.llm, 1))

    def _cells_of(self, load: Workload) -> Iterator[tuple[AnyBudget, tuple[Comparison, TableCell]]]:
        settings, table, largest = self.settings, self._table, load.largest_cases()
        is_baseline = isinstance(load.topology, Baseline)
        names = (self.session.identity, load.dataset.title, load.topology.title)
        agents = getattr(load.topology, "agents", 0) or len(largest[0][1].agents)
        controls = [name for name in table.controls if name != MARKED]
        for budget in table.budgets[: 1 if is_baseline else None]:
            rivals = rules_for(budget, controls, bool(self._arms), cases=largest)
            arms = [*self._arms, *[STATIC] * (isinstance(budget, Adaptive) and bool(self._arms))]
            arms += [*[MARKED] * (MARKED in table.controls), *rivals]
            cell = TableCell(
                setting=Setting(*names, agents, "" if is_baseline else str(budget)),
                arms=[UNPRUNED, *([] if is_baseline else arms)],
                tasks=len(load.tasks),
            )
            comparison = Comparison(budget, settings.pruning, rivals, seed=settings.seed)
            yield budget, (comparison, cell)

    def _own_first(self, loads: Sequence[Workload]) -> Collection[Workload]:
        """Shards begin at different ones, and find the others made, or wait for them."""
        return dict.fromkeys([*loads[self.settings.shard :: self.settings.shards], *loads])

    def _design(self, workloads: Sequence[Workload]) -> None:
        for load in self._own_first(workloads):
            folder = load.designer.folder(self.session) if load.designer else None
            with self.stage("designers", folder, load.largest_cases()):
                if load.cases(self.session) and folder and folder not in self.manifest.designers:
                    self.manifest.designers.append(folder)

    def _learn(self, stage: str, arms: Collection[str]) -> None:
        """The paper's labels get the paper's training."""
        for how in dict.fromkeys(self._arms[arm][0] for arm in arms):
            for workload in self._own_first(self._training):
                self._label(stage, how, workload)
        is_pooled = bool(self._table.train_on)
        groups = [self._training] if is_pooled else [[load] for load in self._training]
        for arm, group in product(arms, groups):
            how, utility = self._arms[arm]
            if all((how, load) in self._labels for load in group):
                changes = shipped("experiment", "paper") if isinstance(how, PaperOptions) else {}
                options = self.settings.options.changed(**changes, labeler=utility)
                trained = self.train(arm, [self._labels[how, load][1] for load in group], options)
                for test in (t for t in self._tests if is_pooled or t.title == group[0].title):
                    self._trained[test, arm] = trained or ()

    def _label(
        self, stage: str, options: LabelerOptions, workload: Workload, most: int | None = None
    ) -> None:
        settings, session = self.settings, self.session
        sampling = replace(session.sampling, temperature=settings.label_temperature)
        shared = (session.identity, sampling, settings.seed, settings.pruning, settings.budgets)
        labeler = options.labeler(workload.dataset.title, *shared)
        cases, largest = workload.cases(session), workload.largest_cases()
        with self.stage(stage, (workload.inputs(session), options, sampling, most), largest):
            if cases is None:
                return expect_labelling(session, labeler, largest[:most])
            folder = self.label_folder(labeler, cases[:most], workload.title)
            if (labels := self.label(labeler, cases[:most], folder)) is not None:
                self._labels[options, workload] = labels, folder

    def _evaluate(
        self, stage: str, arms: Collection[str], repeats: range, in_turns: bool = False
    ) -> None:
        """Either the cells take turns, task by task, or each is finished before the next."""
        session, queues, settings_of = self.session, list[list[Unit]](), {}
        for load in self._tests if repeats else ():
            units: dict[str, Unit] = defaultdict(list)
            inputs, has_teams = load.inputs(session), load.cases(session) is not None
            for budget, (_, cell) in list(self._cells[load].items()):
                if not (piece := self._piece(load, budget, arms, repeats)):
                    continue
                is_known = has_teams and all(piece.explainers.values())
                folder = self._folder(cell, piece, inputs) if is_known else None
                stored = stored_records(folder) if folder else {}
                done = {task for task, records in stored.items() if not failures_by_task(records)}
                todo = {task.id for task in self.settings.own_tasks(load.tasks)} - done
                pending = [i for i, (task, _) in enumerate(piece.cases) if task.id in todo]
                if pending and session.dry_run:
                    self._expect(stage, piece, pending, inputs, is_known)
                elif pending and folder:
                    settings_of[folder], _ = cell.setting, piece.pruned  # not while calls wait
                    for index in pending:
                        units[piece.cases[index][0].id].append((folder, piece, index))
            queues.append(list(units.values()))
        if order := list(filter(None, chain(*(zip_longest(*queues) if in_turns else queues)))):
            work, title = Pass(order, self.publish), f"Evaluating: {stage}"
            session.run(title, len(order), work.run, session.sampling, lambda: work.finished)
            self.failures |= {
                (settings_of[folder], r.task_id): r.failure
                for folder, r in work.failed
                if r.failure
            }

    def _piece(
        self, load: Workload, budget: AnyBudget, arms: Collection[str], repeats: range
    ) -> Piece | None:
        """None where the cell has no such arm, or its budget is out of reach."""
        (comparison, cell), cases = self._cells[load][budget], load.largest_cases()
        if not (own := [arm for arm in cell.arms if arm in arms]):
            return None
        needed = (arm for arm in self._arms if arm in cell.arms and (arm != OURS or arm in own))
        trained = {arm: self._trained.get((load, arm), ()) for arm in needed}
        try:
            for model in chain(*trained.values()):
                model.checked(budget, self.session.use([team for _, team in cases]))
        except OutOfReachError as error:
            self.session.caveats.warn(f"{budget} is left out for {load.title}. {error}")
            del self._cells[load][budget]
            self.manifest.evaluations.remove(cell)
            if any(other.setting.budget for other in self.manifest.evaluations):
                return None
            raise E2camError("No budget is in reach. List a lower one in table.budgets.") from None
        if ours := trained.get(OURS) or trained.get(EXPLAINER):
            card = ours[0].card
            comparison = replace(comparison, averages=card.role_averages, encoder=card.encoder)
        return Piece(comparison, own, repeats, cases, trained)

    def _folder(self, cell: TableCell, piece: Piece, inputs: str) -> Path:
        """Named after weights and not teams, of which another processor's rounding flips a few."""
        cards = [model.card.model_dump_json() for model in chain(*piece.explainers.values())]
        code = code_digest((), *_CODE), wording_digest(*piece.cases[0]), GRADER_VERSION
        own = piece.arms, str(piece.repeats), str(self.settings.pruning), self.settings.seed
        name = digest(inputs, vars(self.session.sampling), cards, code, own)[:12]
        folder = self.settings.stages_dir / "evaluations" / f"{cell.setting.title}-{name}"
        self.session.answer_for(folder.parent)
        cell.records += [folder] * (folder not in cell.records)
        return folder

    def _expect(
        self, stage: str, piece: Piece, pending: Sequence[int], inputs: str, is_known: bool
    ) -> None:
        """Where the teams are known, a dry run also looks for their calls in the store."""
        session, cases = self.session, [piece.cases[index] for index in pending]
        sizes = Counter(team.calls for _, team in cases)
        teams = {team.calls: team for _, team in cases}
        for arm in piece.arms:
            work = inputs, arm, piece.repeats, arm != UNPRUNED and piece.comparison.budget
            if work in self._planned:  # budgets share the unpruned team
                continue
            self._planned.add(work)
            rival, before = piece.comparison.rivals.get(arm), session.calls
            is_fixed = arm in (UNPRUNED, MARKED) or (rival and not rival.follows_explainer)
            seeds = 1 if is_fixed or not self._arms else self.settings.training_seeds
            if is_known and self.settings.only_plans and (session.cache_dir / FILE_NAME).exists():
                evaluate_trials(session, [piece.trial(i, arm) for i in pending])
            else:
                most = sum(n * piece.most_calls(arm, teams[size]) for size, n in sizes.items())
                session.expect("evaluate", seeds * most)
            runs = [
                RunSpec(piece.stand_in(arm, case, seed), case[0], (inputs, piece.repeats.start))
                for case, seed in product(self.plan.sample(cases), range(seeds))
            ]
            times = len(piece.repeats) * len(cases) * seeds / len(runs) if runs else inf
            self.plan.expect(stage, work, session.calls - before, runs, times)

    def _against_marks(self) -> None:
        """Every arm, and both labelers on the same leading tasks."""
        count, paper, rows = self._table.paper_labels, PaperOptions(), []
        if count and all(how != paper for how, _ in self._arms.values()):
            for workload in self._own_first(self._training):
                self._label("paper's labels", paper, workload, count)
        if self.session.dry_run:
            return
        for budget, ((_, load), (labels, _)) in product(self._table.budgets, self._labels.items()):
            if isinstance(budget, Budget) and all(task.has_marks for task in load.tasks):
                rows.append(score_labels_by_marks(labels[: count or None], load.tasks, budget))
        for load in (w for w in self._tests if any(task.has_marks for task in w.tasks)):
            for budget, (_, cell) in self._cells[load].items():
                if piece := self._piece(load, budget, cell.arms, range(self.settings.repeats)):
                    trials = list(map(piece.trial, range(len(piece.cases))))
                    models = piece.explainers.get(EXPLAINER, ())
                    rows += score_arms_by_marks(load.dataset.title, trials, models, budget)
        self.manifest.rows = {"marks": list(map(dict, rows))} if rows else {}


def _limited(settings: Experiment, most: int | None) -> Experiment:
    """Every shard knows all the tasks."""
    limit = min(filter(None, (most, settings.limit)), default=None)
    return settings.model_copy(update={"limit": limit, "shard": None})


def _sized(topology: Any, agents: int) -> Topology:
    return cast(Topology, replace(topology, agents=agents) if agents else topology)


def _chosen(datasets: Sequence[Dataset], table: E2Table) -> list[Dataset]:
    return [
        replace(d, guessable=table.guessable) if isinstance(d, Multihop) else d for d in datasets
    ]

"""The stages behind E2-Explainer's tables: design, label, train, and evaluate in four passes."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import chain, product, zip_longest
from pathlib import Path

from e2cam.designers.topology import OwnTopology
from e2cam.errors import E2camError
from e2cam.evaluation.against_marks import score_labels_by_marks
from e2cam.evaluation.plan import (
    MARKED,
    OURS,
    RANDOM,
    STATIC,
    UNPRUNED,
    Comparison,
    refuse_unmarked,
)
from e2cam.evaluation.records import failures_by_task
from e2cam.evaluation.results import Setting
from e2cam.experiments.tables.experiment import E2Table, Experiment
from e2cam.experiments.tables.manifest import TableCell, stored_records
from e2cam.experiments.tables.passes import Pass, Piece, Unit
from e2cam.experiments.tables.plan import sample_runs
from e2cam.experiments.tables.stages import Stages
from e2cam.explainer.gauge import OutOfReachError
from e2cam.explainer.options import TrainingOptions, UtilityChanges
from e2cam.graph.budget import Adaptive, AnyBudget, Budget
from e2cam.hashing import digest
from e2cam.labeling.e2.fast import FastOptions
from e2cam.labeling.e2.paper import PaperOptions
from e2cam.labeling.label_file import read_labels
from e2cam.labeling.labeler import LabelerOptions
from e2cam.llm.backend import CallFailedError
from e2cam.llm.store import FILE_NAME
from e2cam.plugins import code_digest, shipped
from e2cam.pruners.rules import rules_for
from e2cam.pruners.static import BASELINES
from e2cam.runtime.concurrency import for_each, width_to_fill
from e2cam.runtime.prompts import wording_digest
from e2cam.runtime.run import Case, RunSpec
from e2cam.runtime.runner import Runner
from e2cam.tasks.datasets.sources import dataset_named
from e2cam.tasks.grading.grader import GRADER_VERSION
from e2cam.workflows.arms import evaluate_trials
from e2cam.workflows.label import expect_labelling
from e2cam.workflows.workload import Workload

_CODE = ("e2cam.designers", "e2cam.graph", "e2cam.pruners", "e2cam.evaluation.plan")


class E2Stages(Stages):
    def __init__(self, settings: Experiment, table: E2Table, labeler: LabelerOptions) -> None:
        self._table, self._labeler, datasets = table, labeler, settings.usable_datasets
        adds_ours = table.explainers and table.fast_labels and not isinstance(labeler, FastOptions)
        self._ours = {OURS: UtilityChanges()} if adds_ours else {}
        whole = settings.model_copy(update={"shard": None})  # every shard knows all the tasks
        own = [dataset_named(name, settings.paths.get(name)) for name in table.train_datasets]
        learns_on = [table.train_on] if table.train_on else dict.fromkeys(table.topologies)
        self._training = [
            Workload(whole, dataset, settings.topologies[name], table.splits[0], table.fidelity)
            for name, dataset in product(learns_on if table.explainers else (), own or datasets)
        ]
        teams = [settings.topologies[name] for name in dict.fromkeys(table.topologies)]
        if sizes := dict.fromkeys(table.agents):
            teams = [replace(team, agents=n) for team, n in product(teams, sizes)]
        baselines = [OwnTopology(n, {}, BASELINES[n]) for n in dict.fromkeys(table.baselines)]
        limit = min(filter(None, (table.test_limit, settings.limit)), default=None)
        self._tests = [
            Workload(whole.model_copy(update={"limit": limit}), dataset, team, table.splits[1])
            for team, dataset in product([*baselines, *teams], datasets)
        ]
        workloads = self._training + self._tests
        super().__init__(settings, [task for load in workloads for task in load.tasks_to_run])
        # Each group trains its own explainers.
        self._groups = [self._training] if table.train_on else [[load] for load in self._training]
        self._check_later_stages()
        self._labelled: list[tuple[Workload, Path]] = []
        self._inputs = cache(lambda load: load.inputs(self.session))  # once it is designed
        self._pieces = [
            self._piece(load, budget)
            for load in self._tests
            for budget in dict.fromkeys(table.budgets[: 1 if _is_baseline(load) else None])
        ]
        self.manifest.evaluations = [piece.cell for piece in self._pieces]
        if table.explainers and isinstance(labeler, PaperOptions):
            self.manifest.caption.insert(0, "The explainer has the paper's labels and training.")
        for load in (load for load in self._tests if load.measure == "agreement"):
            self.session.caveats.warn(
                f"{load.dataset.title} has no gold answers, so what is headed accuracy is "
                "agreement with the whole team."
            )

    def measure(self) -> None:
        table, labeler, repeats = self._table, self._labeler, self.settings.repeats
        first = UNPRUNED, *table.explainers, STATIC
        others = {arm for piece in self._pieces for arm in piece.arms} - {*first, RANDOM}
        self.session.check(case for load in self._tests for case in load.largest_cases())
        self._design(self._training)
        self._learn("labels", labeler, table.explainers)
        self._design(self._tests)
        self._evaluate("first run", first, range(1), in_turns=True)
        self._evaluate("random", [RANDOM], range(1))
        self._evaluate("further runs", [*first, RANDOM], range(1, repeats))
        self._learn("our labels", FastOptions(repetitions=labeler.repetitions), self._ours)
        self._evaluate("other rows", others, range(repeats))
        if table.paper_labels and labeler != PaperOptions():
            self._label("paper's labels", PaperOptions(), table.paper_labels)
        if not self.session.dry_run:
            self._against_marks()

    async def first_calls(self, runner: Runner) -> None:
        async def run(case: Case) -> None:
            with suppress(CallFailedError):
                await runner.run(RunSpec(case[1], case[0], ("evaluate", self.settings.seed, 0)))

        teams = (load.largest_cases() for load in self._tests if not _is_baseline(load))
        cases = dict.fromkeys(filter(None, chain.from_iterable(zip_longest(*teams))))
        await for_each(cases, run, width_to_fill(runner.llm, 1))

    def _check_later_stages(self) -> None:
        """Now, since they begin only when the labels have been paid for."""
        table, labeler = self._table, self._labeler
        for load in self._tests:
            if load.designer and (path := load.designer.options.path):
                load.designer.options.load(path)
            if MARKED in table.controls:
                refuse_unmarked(load.tasks)
        if not table.explainers:
            return
        options = self._training_options(labeler)
        if any(isinstance(budget, Adaptive) for budget in table.budgets) and not options.adaptive:
            raise E2camError("A budget such as A50 needs model=adaptive labeler=fast.")
        if options.adaptive and not (isinstance(labeler, FastOptions) and labeler.agent_weight):
            raise E2camError("model=adaptive needs labeler=fast, with agent_weight above 0.")
        for group in self._groups:
            tasks = [task for load in group for task in load.tasks]
            self.check_training(options, tasks)
            if self._ours:
                self.check_training(self.settings.options, tasks)

    def _training_options(self, how: LabelerOptions) -> TrainingOptions:
        """The paper's labels get the paper's training."""
        changes = shipped("experiment", "paper") if isinstance(how, PaperOptions) else {}
        return self.settings.options.changed(**changes)

    def _piece(self, load: Workload, budget: AnyBudget) -> Piece:
        settings, table, cases = self.settings, self._table, load.largest_cases()
        controls = [name for name in table.controls if name != MARKED]
        rivals = rules_for(budget, controls, bool(table.explainers), cases=cases)
        static = [STATIC] if table.explainers and isinstance(budget, Adaptive) else []
        marked = [MARKED] if MARKED in table.controls else []
        others = [*table.explainers, *self._ours, *static, *marked, *rivals]
        arms, shown = ([UNPRUNED], "") if _is_baseline(load) else ([UNPRUNED, *others], str(budget))
        agents = getattr(load.topology, "agents", 0) or len(cases[0][1].agents)
        names = self.session.identity, load.dataset.title, load.topology.title
        cell = TableCell(setting=Setting(*names, agents, shown), arms=arms, tasks=len(load.tasks))
        comparison = Comparison(budget, settings.pruning, rivals, seed=settings.seed)
        return Piece(cell, load, comparison, arms, range(settings.repeats))

    def _own_first(self, loads: Sequence[Workload]) -> Collection[Workload]:
        """Shards begin at different ones, and find the others made, or wait for them."""
        return dict.fromkeys([*loads[self.settings.shard :: self.settings.shards], *loads])

    def _design(self, workloads: Sequence[Workload]) -> None:
        for load in self._own_first(workloads):
            folder = load.designer.folder(self.session) if load.designer else None
            with self.planned("designers", folder, sample_runs(load.largest_cases(), str(folder))):
                if load.cases(self.session) and folder and folder not in self.manifest.designers:
                    self.manifest.designers.append(folder)

    def _label(
        self, stage: str, options: LabelerOptions, most: int | None = None
    ) -> dict[Workload, Path | None]:
        """The leading cases of each training workload."""
        settings, session = self.settings, self.session
        sampling = replace(session.sampling, temperature=settings.label_temperature)
        shared = (session.identity, sampling, settings.seed, settings.pruning, settings.budgets)
        folders: dict[Workload, Path | None] = dict.fromkeys(self._training)
        for load in self._own_first(self._training):
            labeler = options.labeler(load.dataset.title, *shared)
            work, cases = str((self._inputs(load), options, sampling, most)), load.largest_cases()
            with self.planned(stage, work, sample_runs(cases, work)):
                if load.cases(session) is None:
                    expect_labelling(session, labeler, cases[:most])
                else:
                    folder = self.label_folder(labeler, cases[:most], load.title)
                    folders[load] = self.label(labeler, cases[:most], folder)
        self._labelled += [(load, folder) for load, folder in folders.items() if folder]
        return folders

    def _learn(self, stage: str, how: LabelerOptions, arms: Mapping[str, UtilityChanges]) -> None:
        folders, is_pooled = self._label(stage, how) if arms else {}, self._table.train_on
        for arm, group in product(arms, self._groups):
            options = self._training_options(how).changed(labeler=arms[arm])
            trained = self.train(arm, [folders[load] for load in group], options)
            for piece in self._pieces:
                if arm in piece.arms and (is_pooled or piece.load.title == group[0].title):
                    piece.explainers[arm] = trained

    def _evaluate(
        self, stage: str, arms: Collection[str], repeats: range, in_turns: bool = False
    ) -> None:
        """Either the cells take turns, task by task, or each is finished before the next."""
        session, units = self.session, {load: defaultdict[str, Unit](list) for load in self._tests}
        self._leave_out_what_is_out_of_reach()
        for whole in self._pieces:
            piece = replace(whole, arms=[arm for arm in whole.arms if arm in arms], repeats=repeats)
            if not (piece.arms and repeats):
                continue
            folder, cases = self._folder(piece), piece.load.largest_cases()
            stored = stored_records(folder) if folder else {}
            done = {task for task, records in stored.items() if not failures_by_task(records)}
            todo = {task.id for task in self.settings.own_tasks(piece.load.tasks)} - done
            pending = [index for index, (task, _) in enumerate(cases) if task.id in todo]
            if pending and session.dry_run:
                self._expect(stage, piece, pending, is_known=bool(folder))
            elif pending and folder:
                _ = piece.pruned  # now, and not while calls wait
                for index in pending:
                    units[piece.load][cases[index][0].id].append((folder, piece, index))
        queues = [own.values() for own in units.values()]
        if order := list(filter(None, chain(*(zip_longest(*queues) if in_turns else queues)))):
            work, title = Pass(order, self.publish), f"Evaluating: {stage}"
            session.run(title, len(order), work.run, session.sampling, lambda: work.finished)
            self.failures |= work.failures

    def _leave_out_what_is_out_of_reach(self) -> None:
        for piece in list(self._pieces):
            budget, cases = piece.comparison.budget, piece.load.largest_cases()
            try:
                for model in chain(*piece.explainers.values()):
                    model.checked(budget, self.session.use([team for _, team in cases]))
            except OutOfReachError as error:
                self.session.caveats.warn(f"{budget} is left out for {piece.load.title}. {error}")
                self._pieces.remove(piece)
                self.manifest.evaluations.remove(piece.cell)
        if all(_is_baseline(piece.load) for piece in self._pieces):
            raise E2camError("No budget is in reach. List a lower one in table.budgets.")

    def _folder(self, piece: Piece) -> Path | None:
        """For its records. None where a dry run lacks its designer or an explainer.

        It is named after weights and not teams, of which another processor's rounding flips a few.
        """
        settings, session, cell = self.settings, self.session, piece.cell
        if not ((cases := piece.load.cases(session)) and all(piece.explainers.values())):
            return None
        cards = [model.card.model_dump_json() for model in chain(*piece.explainers.values())]
        code = code_digest((), *_CODE), wording_digest(*cases[0]), GRADER_VERSION
        own = piece.arms, str(piece.repeats), str(settings.pruning), settings.seed
        name = digest(self._inputs(piece.load), vars(session.sampling), cards, code, own)[:12]
        folder = settings.stages_dir / "evaluations" / f"{cell.setting.title}-{name}"
        cell.records.append(folder)
        session.answer_for(folder.parent)
        return folder

    def _expect(self, stage: str, piece: Piece, pending: Sequence[int], is_known: bool) -> None:
        """Where the teams are known, a dry run also looks for their calls in the store."""
        session, inputs, budget = self.session, self._inputs(piece.load), piece.comparison.budget
        cases = [piece.load.largest_cases()[index] for index in pending]
        sample = sample_runs(cases, inputs, piece.repeats.start)
        times = len(piece.repeats) * len(cases) / len(sample)
        first = next(whole.cell for whole in self._pieces if whole.load is piece.load)
        # Budgets share the unpruned team.
        for arm in (arm for arm in piece.arms if arm != UNPRUNED or piece.cell is first):
            rival = piece.comparison.rivals.get(arm)
            is_fixed = arm in (UNPRUNED, MARKED) or (rival and not rival.follows_explainer)
            seeds = 1 if is_fixed or not piece.explainers else self.settings.training_seeds
            runs = [piece.stand_in(arm, run, seed) for run, seed in product(sample, range(seeds))]
            work = inputs, arm, piece.repeats, None if arm == UNPRUNED else budget
            with self.planned(stage, work, runs, times):
                if is_known and (session.cache_dir / FILE_NAME).exists():
                    evaluate_trials(session, [piece.trial(index, arm) for index in pending])
                else:
                    most = piece.most_calls(arm, [team for _, team in cases])
                    session.expect("evaluate", seeds * len(piece.repeats) * most)

    def _against_marks(self) -> None:
        """Every arm, and both labelers on the same leading tasks."""
        count, rows = self._table.paper_labels or None, []
        for budget, (load, folder) in product(self._table.budgets, self._labelled):
            if isinstance(budget, Budget) and all(task.has_marks for task in load.tasks):
                rows.append(score_labels_by_marks(read_labels(folder)[:count], load.tasks, budget))
        rows += (row for piece in self._pieces for row in piece.against_marks())
        self.manifest.rows = {"marks": rows} if rows else {}


def _is_baseline(load: Workload) -> bool:
    return load.topology.title in BASELINES

"""Calibration: the budget that saves most within a stated loss."""

import logging
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from e2cam.errors import E2camError
from e2cam.evaluation.budget_trials import BudgetTrials, fresh_tasks, most_test_calls
from e2cam.evaluation.gauging import live_savings, most_calls
from e2cam.evaluation.records import FILE_NAME, Record, failures_by_task, write_records
from e2cam.evaluation.safe_budget import FORMAT, Choice, Promise, choose_budget
from e2cam.explainer.gauge import FEWEST_TASKS, LiveGauge, OutOfReachError
from e2cam.explainer.scope import Scope, shared_traits
from e2cam.graph.budget import AUTO, NO_PRUNING, Adaptive, Cut, parse_budget
from e2cam.hashing import question_digest
from e2cam.io.console import say
from e2cam.io.files import write_csv
from e2cam.labeling.labels import Failure
from e2cam.report.calibration_notes import conclusion, too_few_tasks
from e2cam.report.tables import rows_table
from e2cam.runtime.run import Case
from e2cam.settings import Count, OneOrMany, UserPath
from e2cam.tasks.task import Task
from e2cam.workflows.command import AnyBudgetText, ExplainerSettings, Result, current_sweep
from e2cam.workflows.session import Session
from e2cam.workflows.workload import Workload, WorkloadSettings, announce_runs

if TYPE_CHECKING:
    from e2cam.explainer.trained import TrainedExplainer

_CANDIDATES = "candidates.csv"
_ADAPTIVE_BUDGETS = tuple(f"A{share}" for share in range(20, 81, 10))
_GAUGED = 200  # the most tasks on which thresholds are set
_log = logging.getLogger(__name__)


class CalibrateSettings(WorkloadSettings, ExplainerSettings):
    command = "calibrate"

    explainer: UserPath  # the output folder of `e2cam train`; the result is saved there too
    # The most accuracy to lose, in points. Null only sets the thresholds of budgets such as A50.
    max_drop: Annotated[float, Field(ge=0.001, lt=100)] | None = 1.0
    confidence: Annotated[float, Field(ge=0.5, lt=1)] = 0.95
    # Those to try. Null: the budgets that the explainer was trained on, or A20 to A80.
    budgets: Annotated[tuple[AnyBudgetText, ...], OneOrMany] | None = None
    thresholds: Annotated[int, Field(ge=0, le=100)] = 7  # on the explainer's scores, to try as well
    repeats: Count = 1  # runs of each task; more help where tasks are scarce and replies vary


def run(settings: CalibrateSettings) -> Result:
    (explainer,) = settings.explainers([settings.explainer])
    if not (settings.dry_run or os.access(settings.explainer, os.W_OK)):
        raise E2camError(f"The result cannot be saved in {settings.explainer}. Calibrate a copy.")
    budgets, thresholds = _to_try(settings, explainer)
    workload = Workload.of(settings, "holdout")
    if settings.topology.name == "program":
        workload.assign(explainer.program)
    session, folder = Session(settings, workload.tasks_to_run), settings.folder(workload.title)
    tasks = _unseen_tasks(workload, explainer, settings.seed)
    job = _Job(settings, explainer, workload, session, budgets, thresholds, tasks)
    with session.locked(folder):
        if settings.max_drop is None:
            with session:
                job.set_thresholds()
            if not settings.dry_run:
                settings.record(folder, session.notes)
            return Result(folder, session.calls, job.failures, "")
        promise = Promise(settings.max_drop, settings.confidence)
        with session:
            choice, records = job.choose(promise)
        if settings.dry_run:
            return Result(folder, session.calls)
        job.write(folder, promise, choice, records)
    if failures := failures_by_task(records):
        say("Each failed run counted against the budget: as right if unpruned, as wrong if pruned.")
    return Result(folder, session.calls, [*job.failures, *failures.values()], str(choice.budget))


@dataclass
class _Job:
    settings: CalibrateSettings
    explainer: "TrainedExplainer"
    workload: Workload
    session: Session
    budgets: list[Cut]
    thresholds: int  # so many budgets such as T0.4 are tried as well
    tasks: list[Task]
    cases: Sequence[Case] = ()  # once there are enough tasks to test
    failures: list[Failure] = field(default_factory=list)  # while setting thresholds

    def set_thresholds(self) -> None:
        """Anew with no `max_drop`, and else where the team or its prices have none.

        The tasks that set a threshold prove nothing of it, so they leave the test.
        """
        explainer, session, is_all = self.explainer, self.session, not self.settings.max_drop
        budgets = [budget for budget in self.budgets if isinstance(budget, Adaptive)]
        if is_all and not budgets:
            raise E2camError("max_drop=null sets adaptive budgets' thresholds. List one, as A50.")
        cases = self.workload.cases(session) or self.workload.largest_cases()
        teams = {team.without_documents() for _, team in cases}
        size = min(_GAUGED, max(FEWEST_TASKS, len(self.tasks) // (1 if is_all else 5)))
        chosen = set(self.tasks[:size])
        own = [(task, team) for task, team in cases if task in chosen]
        for budget in {budget.max_steps: budget for budget in budgets}.values():
            if not is_all and all(explainer.gauge(budget, t, session.prices) for t in teams):
                continue
            if len(chosen) < FEWEST_TASKS:
                raise E2camError(
                    f"Setting a threshold takes {FEWEST_TASKS} tasks that training did not see, "
                    f"and there are {len(chosen)}. Give more."
                )
            if session.dry_run:
                count = len(explainer.adaptive.thresholds)
                session.expect("set thresholds", sum(most_calls(team, count) for _, team in own))
                continue
            work = partial(live_savings, explainer, own, budget.max_steps, self.settings.seed)
            calls = sum(team.calls for _, team in own)
            savings, failures = session.run("Setting thresholds", calls, work)
            self.failures += failures
            LiveGauge(
                team=shared_traits(teams, session.prices),
                max_steps=budget.max_steps,
                savings=savings,
                weights_sha256=explainer.card.weights_sha256,
                questions=tuple(sorted(question_digest(task.statement) for task in chosen)),
            ).save(folder := self.settings.explainer)
            vars(explainer).pop("live_gauges", None)  # to be read again
            say(f"{folder} now has thresholds for this team. They save up to {max(savings):.0f}%.")
        used = {question for gauge in explainer.live_gauges for question in gauge.questions}
        self.tasks = [task for task in self.tasks if question_digest(task.statement) not in used]

    def choose(self, promise: Promise) -> tuple[Choice, list[Record]]:
        """A dry run counts the calls, and chooses nothing."""
        session, repeats, most = (
            self.session,
            self.settings.repeats,
            len(self.budgets) + self.thresholds,
        )
        if not too_few_tasks(promise, len(self.tasks), most):
            self.set_thresholds()
        if advice := too_few_tasks(promise, len(self.tasks), most):
            say(advice)
            return Choice(), []
        if session.dry_run:
            budgets, tasks = [*self.budgets, *[NO_PRUNING] * self.thresholds], set(self.tasks)
            cases = [case for case in self.workload.largest_cases() if case[0] in tasks]
            session.expect("test", most_test_calls(self.explainer, cases, budgets, repeats))
            say("The count allows for every budget on every task. Most tests stop far sooner.")
            return Choice(), []
        self.cases = self.workload.cases(session) or ()
        trials = BudgetTrials(self.explainer, self.tasks, self.cases, repeats, self.settings.seed)
        in_reach = list(filter(self._is_in_reach, self.budgets))
        if not (candidates := trials.candidates(in_reach, self.thresholds)):
            say("None of the budgets removes anything from this team.")
            return Choice(), []
        say(f"Trying {len(candidates)} budgets on up to {len(self.tasks):,} tasks.")
        announce_runs(self.cases[0][1], len(self.tasks) * (1 + (1 + len(candidates)) * repeats))
        measure = partial(trials.measure, session.run)
        return choose_budget(candidates, len(self.tasks), measure, promise), trials.records

    def _is_in_reach(self, budget: Cut) -> bool:
        try:
            self.explainer.checked(budget, self.session.use([team for _, team in self.cases]))
        except OutOfReachError:
            say(f"{budget} is left out, since no threshold saves so much.")
            return False
        return True

    def write(self, folder: Path, promise: Promise, choice: Choice, records: list[Record]) -> None:
        """To `folder` and, where `auto` finds it, to the explainer's."""
        from e2cam.explainer import calibration  # which imports torch

        explainer, home, budget = self.explainer, self.settings.explainer, choice.budget
        use, tested = self.workload.use(self.session, self.cases), self.tasks[: choice.tasks_used]
        gauges = explainer.set_anew(budget, use)
        found = calibration.Calibration(
            weights_sha256=explainer.card.weights_sha256,
            budget=budget,
            max_drop=promise.max_drop,
            confidence=promise.confidence,
            scope=Scope.of(use, self.workload.dataset.title, budget, gauges),
            questions=tuple(sorted(question_digest(task.statement) for task in tested)),
        )
        rows = [asdict(f) | {"budget": str(f.budget), "format": FORMAT} for f in choice.findings]
        unwritten = [] if rows else [_CANDIDATES]
        with self.settings.replacing(folder, unwritten, self.session.notes) as draft:
            write_records(draft / FILE_NAME, records)
            found.save(draft)
            if rows:
                write_csv(draft / _CANDIDATES, rows)
        if rows:
            title = f"{use.llm}\n{self.workload.title}: {self.workload.measure}, in points"
            keys = ("budget", "tokens_saved", "delta", "tasks", "verdict")
            say(rows_table(title, [vars(f) | {"delta": -f.loss} for f in choice.findings], keys))
            say(conclusion(choice, promise, len(self.tasks)))
        if cut_off := sum(record.outcome.cut_off for record in records if record.outcome):
            say(f"Replies cut off: {cut_off:,}.")

        if current_sweep.get():  # its jobs would overwrite each other's
            say(f"To use it, copy {folder / calibration.FILE_NAME} to {home}")
            return
        with suppress(E2camError):  # a damaged one is simply replaced
            if (old := explainer.resolve(AUTO)) not in (NO_PRUNING, budget):
                say(f"This replaces {old}. Its command would restore it from the call store.")
        found.save(home)
        vars(explainer).pop("calibration", None)  # to be read again
        meaning = "prunes nothing" if budget == NO_PRUNING else f"means {budget}"
        say(f"budget=auto now {meaning} for {home}. The details are in {folder}")


def _to_try(settings: CalibrateSettings, explainer: "TrainedExplainer") -> tuple[list[Cut], int]:
    """The budgets, and how many thresholds."""
    listed, thresholds = settings.budgets, settings.thresholds
    if listed is None and (explainer.card.adaptive or not settings.max_drop):
        listed, thresholds = tuple(map(parse_budget, _ADAPTIVE_BUDGETS)), 0
    elif listed is None:
        listed = tuple(map(parse_budget, explainer.card.budgets))
    if AUTO in listed:
        raise E2camError("`auto` is what calibration finds. List budgets such as E25+N20 or T0.4.")
    budgets = [cut for cut in dict.fromkeys(map(explainer.resolve, listed)) if cut != NO_PRUNING]
    if not (budgets or thresholds):
        raise E2camError("There is nothing to try. List some budgets, or raise thresholds.")
    return budgets, thresholds


def _unseen_tasks(workload: Workload, explainer: "TrainedExplainer", seed: int) -> list[Task]:
    tasks = fresh_tasks(workload.tasks, explainer.card.questions, seed)
    if count := len(workload.tasks) - len(tasks):
        _log.warning(
            f"{count} of the tasks are left out: they repeat, or the explainer was trained on them."
        )
    unseen = fresh_tasks(tasks, workload.designer.questions() if workload.designer else (), seed)
    if count := len(tasks) - len(unseen):
        _log.warning(
            f"{count} of the tasks are left out, since the designer is fitted on them. To keep "
            "them, fit one on others with `e2cam design`, and give its folder as topology.path."
        )
    return unseen

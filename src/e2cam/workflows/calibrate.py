"""Calibration: the budget that saves most within a stated loss."""

import logging
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from e2cam.errors import E2camError
from e2cam.evaluation.budget_trials import BudgetTrials, fresh_tasks
from e2cam.evaluation.gauging import live_savings, most_calls
from e2cam.evaluation.plan import Comparison, Trial
from e2cam.evaluation.records import FILE_NAME, Record, failures_by_task, write_records
from e2cam.evaluation.safe_budget import (
    FORMAT,
    Choice,
    Promise,
    choose_budget,
)
from e2cam.evaluation.trials import Outcomes, run_trials
from e2cam.explainer.gauge import LiveGauge, OutOfReachError
from e2cam.explainer.scope import Traits, shared_traits
from e2cam.graph.budget import NO_PRUNING, Adaptive, Cut, parse_budget
from e2cam.graph.team_file import graph_id
from e2cam.hashing import question_digest
from e2cam.io.console import say
from e2cam.io.files import write_csv
from e2cam.io.locks import exclusive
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
    from e2cam.explainer.calibration import Calibration
    from e2cam.explainer.trained import TrainedExplainer

_CANDIDATES = "candidates.csv"
_ADAPTIVE_BUDGETS = tuple(f"A{share}" for share in range(20, 81, 10))
_FEWEST_GAUGED, _GAUGED = 20, 200  # tasks on which thresholds are set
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
    if "auto" in (settings.budgets or ()):
        raise E2camError("`auto` is what calibration finds. List budgets such as E25+N20 or T0.4.")
    (explainer,) = settings.explainers([settings.explainer])
    workload = Workload.of(settings, "holdout")
    if settings.topology.name == "program":
        workload.assign(explainer.program)
    session = Session(settings, workload.tasks_to_run)
    job = _Job(settings, workload, session, explainer)
    folder = settings.folder(workload.title)
    if settings.dry_run:
        with session:
            if settings.max_drop:
                job.count_calls()
            else:
                job.set_thresholds()
        return Result(folder, session.calls)
    if not os.access(settings.explainer, os.W_OK):
        raise E2camError(f"The result cannot be saved in {settings.explainer}. Calibrate a copy.")

    if settings.max_drop is None:
        with exclusive(folder), session:
            job.set_thresholds()
            settings.record(folder, session.notes)
        return Result(folder, session.calls, job.failures, "")

    with exclusive(folder):
        with session:
            choice, records = job.choose()
        calibration = job.calibration(choice)
        rows = [asdict(f) | {"budget": str(f.budget), "format": FORMAT} for f in choice.findings]
        with settings.replacing(folder, [] if rows else [_CANDIDATES], session.notes) as draft:
            write_records(draft / FILE_NAME, records)
            calibration.save(draft)
            if rows:
                write_csv(draft / _CANDIDATES, rows)
        if rows:
            title = f"{session.team_llm}\n{workload.title}: {workload.measure}, in points"
            keys = ("budget", "tokens_saved", "delta", "tasks", "verdict")
            say(rows_table(title, [vars(f) | {"delta": -f.loss} for f in choice.findings], keys))
        if cut_off := sum(record.outcome.cut_off for record in records if record.outcome):
            say(f"Replies cut off: {cut_off:,}.")
        job.adopt(choice, calibration, folder)
    if failures := failures_by_task(records):
        say("Each failed run counted against the budget: as right if unpruned, as wrong if pruned.")
    return Result(folder, session.calls, [*job.failures, *failures.values()], str(choice.budget))


class _Job:
    def __init__(
        self,
        settings: CalibrateSettings,
        workload: Workload,
        session: Session,
        explainer: "TrainedExplainer",
    ) -> None:
        self._settings, self._workload, self._session = settings, workload, session
        self._explainer = explainer
        self._promise = Promise(settings.max_drop or 1, settings.confidence)
        is_adaptive = settings.budgets is None and (
            explainer.card.adaptive or not settings.max_drop
        )
        self._thresholds = 0 if is_adaptive else settings.thresholds
        listed = (
            map(parse_budget, _ADAPTIVE_BUDGETS if is_adaptive else explainer.card.budgets)
            if settings.budgets is None
            else settings.budgets
        )
        self._budgets = [
            b for b in dict.fromkeys(map(explainer.resolve, listed)) if b != NO_PRUNING
        ]
        self._most_candidates = len(self._budgets) + self._thresholds
        if not self._most_candidates:
            raise E2camError("There is nothing to try. List some budgets, or raise thresholds.")
        self._tasks = _unseen_tasks(workload, explainer, settings.seed)
        self._cases: Sequence[Case] = ()
        self._known: Outcomes = {}
        self.failures: list[Failure] = []

    def set_thresholds(self) -> None:
        """Anew with no `max_drop`, and else where the team or its prices have none.

        The tasks that set a threshold prove nothing of it, so they leave the test.
        """
        explainer, session, is_all = self._explainer, self._session, not self._settings.max_drop
        budgets = [budget for budget in self._budgets if isinstance(budget, Adaptive)]
        if is_all and not budgets:
            raise E2camError("max_drop=null sets adaptive budgets' thresholds. List one, as A50.")
        cases = self._workload.cases(session) or self._workload.largest_cases()
        teams = {team.without_documents() for _, team in cases}
        size = min(_GAUGED, max(_FEWEST_GAUGED, len(self._tasks) // (1 if is_all else 5)))
        chosen = set(self._tasks[:size])
        own = [(task, team) for task, team in cases if task in chosen]
        for budget in {budget.max_steps: budget for budget in budgets}.values():
            if not is_all and all(explainer.gauge(budget, t, session.prices) for t in teams):
                continue
            if len(chosen) < _FEWEST_GAUGED:
                raise E2camError(
                    f"Setting a threshold takes {_FEWEST_GAUGED} tasks that training did not see, "
                    f"and there are {len(chosen)}. Give more."
                )
            if session.dry_run:
                count = len(explainer.adaptive.thresholds)
                session.expect("set thresholds", sum(most_calls(team, count) for _, team in own))
            else:
                self._gauge(budget.max_steps, own, shared_traits(teams, session.prices))
        used = {question for gauge in explainer.live_gauges for question in gauge.questions}
        self._tasks = [task for task in self._tasks if question_digest(task.statement) not in used]

    def _gauge(self, max_steps: int | None, cases: Sequence[Case], team: Traits) -> None:
        explainer, folder = self._explainer, self._settings.explainer
        work = partial(live_savings, explainer, cases, max_steps, self._settings.seed)
        calls = sum(team.calls for _, team in cases)
        savings, failures = self._session.run("Setting thresholds", calls, work)
        self.failures += failures
        LiveGauge(
            team=team,
            max_steps=max_steps,
            savings=savings,
            weights_sha256=explainer.card.weights_sha256,
            questions=tuple(sorted({question_digest(task.statement) for task, _ in cases})),
        ).save(folder)
        vars(explainer).pop("live_gauges", None)  # to be read again
        say(f"{folder} now has thresholds for this team. They save up to {max(savings):.0f}%.")

    def _is_in_reach(self, budget: Cut) -> bool:
        try:
            self._explainer.checked(budget, self._session.use([team for _, team in self._cases]))
        except OutOfReachError:
            say(f"{budget} is left out, since no threshold saves so much.")
            return False
        return True

    def _prepare(self) -> bool:
        """Set the thresholds that are missing, and say whether enough tasks are left to test."""
        if not self._has_enough_tasks():
            return False
        self.set_thresholds()
        return self._has_enough_tasks()

    def count_calls(self) -> None:
        if not self._prepare():
            return
        settings, cuts = self._settings, [*self._budgets, *[None] * self._thresholds]
        tasks = set(self._tasks)
        rule, calls = self._explainer.card.pruning, 0
        arms = [Comparison(cut or NO_PRUNING, rule, {}, settings.repeats) for cut in (None, *cuts)]
        for task, team in self._workload.largest_cases():
            if task in tasks:
                calls += sum(arm.most_calls(team, 1, 1)[1] for arm in arms)
                calls += team.calls * task.lacks_answer
        self._session.expect("test", calls)
        say("The count allows for every budget on every task. Most tests stop far sooner.")

    def choose(self) -> tuple[Choice, list[Record]]:
        if not self._prepare():
            return Choice(), []
        self._cases, settings = self._workload.cases(self._session) or (), self._settings
        trials = BudgetTrials(
            self._explainer, self._tasks, self._cases, settings.repeats, settings.seed
        )
        budgets = list(filter(self._is_in_reach, self._budgets))
        candidates = trials.candidates(budgets, self._thresholds)
        if not candidates:
            say("None of the budgets removes anything from this team.")
            return Choice(), []
        say(f"Trying {len(candidates)} budgets on up to {len(self._tasks):,} tasks.")
        runs = len(self._tasks) * (1 + (1 + len(candidates)) * settings.repeats)
        announce_runs(self._cases[0][1], runs)
        measure = partial(trials.measure, self._run)
        return choose_budget(candidates, len(self._tasks), measure, self._promise), trials.records

    def calibration(self, choice: Choice) -> "Calibration":
        from e2cam.explainer.calibration import Calibration, Scope

        settings, used = self._settings, self._tasks[: choice.tasks_used]
        use = self._workload.use(self._session, self._cases)
        teams = {team.without_documents() for team in use.teams}
        graphs = set(map(graph_id, teams))
        scope = Scope(
            llm=self._session.team_llm,
            sampling=vars(settings.sampling),
            dataset=settings.dataset.title,
            topology=use.topology or {},
            graph_id=graphs.pop() if len(graphs) == 1 else None,
            team=shared_traits(teams, use.prices if isinstance(choice.budget, Adaptive) else {}),
            gauges=tuple(self._explainer.set_anew(choice.budget, use)),
        )
        return Calibration(
            weights_sha256=self._explainer.card.weights_sha256,
            budget=choice.budget,
            max_drop=self._promise.max_drop,
            confidence=settings.confidence,
            scope=scope,
            questions=tuple(sorted(question_digest(task.statement) for task in used)),
        )

    def adopt(self, choice: Choice, calibration: "Calibration", folder: Path) -> None:
        from e2cam.explainer.calibration import FILE_NAME

        settings = self._settings
        if choice.findings:
            say(conclusion(choice, self._promise, len(self._tasks)))
        if current_sweep.get():  # its jobs would overwrite each other's
            say(f"To use it, copy {folder / FILE_NAME} to {settings.explainer}")
            return
        with suppress(E2camError):  # a damaged one is simply replaced
            if (old := self._explainer.calibration) and old.budget not in (
                NO_PRUNING,
                choice.budget,
            ):
                say(
                    f"This replaces {old.budget}. Its command would restore it from the call store."
                )
        calibration.save(settings.explainer)
        meaning = "prunes nothing" if choice.budget == NO_PRUNING else f"means {choice.budget}"
        say(f"budget=auto now {meaning} for {settings.explainer}. The details are in {folder}")

    def _has_enough_tasks(self) -> bool:
        if advice := too_few_tasks(self._promise, len(self._tasks), self._most_candidates):
            say(advice)
        return not advice

    def _run(self, trials: list[Trial]) -> list[Record]:
        arms = list(dict.fromkeys(entry.pruner for entry in trials[0].entries))[1:]
        title = "Surveying" if len(arms) > 1 else f"Testing {arms[0]}"
        calls = sum(
            run.team.calls for t in trials for run in t.known_runs if run not in self._known
        )
        calls += sum(trial.most_other_calls for trial in trials)
        work = partial(run_trials, trials, known=self._known)
        records = self._session.run(title, calls, work)
        tokens = {record.outcome.tokens for record in records if record.outcome}
        if None in tokens or tokens == {0}:
            raise E2camError(
                "The team reports no tokens for some calls, so what a budget saves is unknown. Use "
                "a server that reports usage, and let functions return e2cam.Reply(text, "
                "prompt_tokens, completion_tokens), with 0 and 0 for one that is free."
            )
        return records


def _unseen_tasks(workload: Workload, explainer: "TrainedExplainer", seed: int) -> list[Task]:
    tasks = fresh_tasks(workload.tasks, explainer.card.questions, seed)
    if left_out := len(workload.tasks) - len(tasks):
        _log.warning(
            "%d of the tasks are left out: they repeat, or the explainer was trained on them.",
            left_out,
        )
    unseen = fresh_tasks(tasks, workload.designer.questions() if workload.designer else (), seed)
    if left_out := len(tasks) - len(unseen):
        _log.warning(
            "%d of the tasks are left out, since the designer is fitted on them. To keep them, fit "
            "one on others with `e2cam design`, and give its folder as topology.path.",
            left_out,
        )
    return unseen

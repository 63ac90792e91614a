"""The tasks, candidates and runs from which a safe budget is chosen."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence
from decimal import Decimal
from functools import partial
from statistics import fmean
from typing import TYPE_CHECKING

import numpy as np

from e2cam.errors import E2camError
from e2cam.evaluation.plan import UNPRUNED, Comparison, choices
from e2cam.evaluation.records import Record
from e2cam.evaluation.safe_budget import Paired, survey_size
from e2cam.evaluation.trials import Outcomes, run_trials
from e2cam.graph.budget import NO_PRUNING, Cut, Threshold
from e2cam.graph.team import Team
from e2cam.hashing import digest, question_digest
from e2cam.runtime.run import Case
from e2cam.runtime.runner import Runner
from e2cam.tasks.task import Task

if TYPE_CHECKING:
    from e2cam.explainer.trained import TrainedExplainer

# Does work under a progress bar, which has a title and expects so many calls.
Running = Callable[[str, int, Callable[[Runner], Awaitable[list[Record]]]], list[Record]]


def fresh_tasks(tasks: Iterable[Task], seen: Collection[str], seed: int) -> list[Task]:
    """Each unseen question once. They are shuffled, since a file may put its easy ones first."""
    questions = {question_digest(task.statement): task for task in tasks}
    unseen = questions.keys() - set(seen)
    return [questions[key] for key in sorted(unseen, key=lambda key: digest("order", seed, key))]


def most_test_calls(
    explainer: "TrainedExplainer", cases: Sequence[Case], budgets: Sequence[Cut], repeats: int
) -> int:
    """Were every budget to run on every task, beside the whole team."""
    arms = [Comparison(b, explainer.card.pruning, {}, repeats) for b in (NO_PRUNING, *budgets)]
    references = sum(team.calls for task, team in cases if task.lacks_answer)
    return references + sum(arm.most_calls(team, 1, 1)[1] for arm in arms for _, team in cases)


class BudgetTrials:
    """The task is the unit: its teams and repeats are averaged."""

    def __init__(
        self,
        explainer: "TrainedExplainer",
        tasks: Sequence[Task],
        cases: Iterable[Case],
        repeats: int = 1,
        seed: int = 0,
    ) -> None:
        self._explainer, self._tasks = explainer, tasks
        self._comparison = Comparison(NO_PRUNING, rivals={}, repeats=repeats, seed=seed)
        self._teams: dict[Task, list[Team]] = defaultdict(list)
        for task, team in cases:
            self._teams[task].append(team)
        self._records: dict[tuple[str, str, str, int], Record] = {}
        self._known: Outcomes = {}

    @property
    def records(self) -> list[Record]:
        return list(self._records.values())

    def _cases(self, part: slice) -> list[Case]:
        return [(task, team) for task in self._tasks[part] for team in self._teams[task]]

    def candidates(self, budgets: Sequence[Cut], thresholds: int) -> list[Cut]:
        """With thresholds at even quantiles of the survey's scores, and less those that repeat."""
        cases = self._cases(slice(survey_size(len(self._tasks))))
        teams, questions = [team for _, team in cases], [task.statement for task, _ in cases]
        scores = self._explainer.score(teams, questions, Threshold(Decimal(0)))
        values = [value for s in scores for value in (*s.agents.values(), *s.edges.values())]
        quantiles = np.quantile(values, np.arange(1, thresholds + 1) / (thresholds + 1))
        cuts = [*budgets, *(Threshold(Decimal(f"{value:.6f}")) for value in quantiles)]
        distinct: dict[tuple[object, ...], Cut] = {tuple(teams): NO_PRUNING}
        for cut in cuts:
            distinct.setdefault(tuple(choices(self._explainer, cases, cut)), cut)
        return list(distinct.values())[1:]

    def measure(self, run: Running, budgets: Sequence[Cut], part: slice) -> dict[Cut, Paired]:
        cases, runs = self._cases(part), defaultdict(list)
        pruned = {str(budget): [choices(self._explainer, cases, budget)] for budget in budgets}
        trials = self._comparison.plan(cases, pruned)
        new = (spec for trial in trials for spec in trial.known_runs if spec not in self._known)
        calls = sum(spec.team.calls for spec in new) + sum(t.most_other_calls for t in trials)
        title = "Surveying" if len(budgets) > 1 else f"Testing {budgets[0]}"
        records = run(title, calls, partial(run_trials, trials, known=self._known))
        tokens = {record.outcome.tokens for record in records if record.outcome}
        if None in tokens or tokens == {0}:
            raise E2camError(
                "The team reports no tokens for some calls, so what a budget saves is unknown. Use "
                "a server that reports usage, and let functions return e2cam.Reply(text, "
                "prompt_tokens, completion_tokens), with 0 and 0 for one that is free."
            )
        for record in records:
            self._records[record.task_id, record.graph_id, record.pruner, record.repeat] = record
            runs[record.task_id, record.pruner].append(record)
        ids = [task.id for task in self._tasks[part]]
        pairs = {b: [_pair(runs[i, str(b)], runs[i, UNPRUNED]) for i in ids] for b in budgets}
        return {budget: Paired(*np.transpose(own)) for budget, own in pairs.items()}


def _pair(pruned: Sequence[Record], unpruned: Sequence[Record]) -> tuple[float, float, float]:
    """A failed run counts as right if unpruned and as wrong if pruned, so it helps no budget."""
    before = fmean(r.outcome.value if r.outcome else True for r in unpruned)
    loss = before - fmean(r.outcome.value if r.outcome else False for r in pruned)
    if any(record.failure for record in (*pruned, *unpruned)):
        return loss, 0.0, 0.0
    tokens = [fmean(r.outcome.tokens or 0 for r in of if r.outcome) for of in (pruned, unpruned)]
    return loss, tokens[0], tokens[1]

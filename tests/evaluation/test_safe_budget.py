import re
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from builders import SUM, Scripted, role_of, team_of, with_runner

from e2cam.evaluation.betting import LossTest
from e2cam.evaluation.budget_trials import BudgetTrials, fresh_tasks
from e2cam.evaluation.safe_budget import (
    Choice,
    Finding,
    Paired,
    Promise,
    choose_budget,
    tasks_for_more,
)
from e2cam.graph.budget import NO_PRUNING, Budget, parse_budget
from e2cam.graph.pruning import PruningRule, Scores, prune
from e2cam.hashing import question_digest
from e2cam.llm.backend import CallFailedError

PROMISE = Promise(max_drop=1, confidence=0.95)
LADDER = [Budget.parse(f"E0+N{share}") for share in range(5, 100, 5)]
TASKS = [replace(SUM, id=f"t{i}", question=f"Q{i}: 2 + 2?") for i in range(24)]


def draw(rng, tasks, loss, changed):
    return rng.choice(
        [1.0, -1, 0], tasks, p=[(changed + loss) / 2, (changed - loss) / 2, 1 - changed]
    )


def choose(losses):
    """Each budget saves its share of the agents."""

    def measure(budgets, part):
        ones = np.ones(tasks)[part]
        return {
            b: Paired(losses[b][part], (100 - int(b.agents)) * ones, 100 * ones) for b in budgets
        }

    tasks = len(next(iter(losses.values())))
    return choose_budget(list(losses), tasks, measure, PROMISE)


@pytest.mark.parametrize(
    ("loss", "changed", "lowest", "highest"),
    [(0.05, 0.05, 0, 0.065), (0.05, 0.5, 0.02, 0.065), (-0.05, 0.5, 0.58, 0.7)],
)
def test_the_test_keeps_its_level_and_nearly_has_the_power_of_a_z_test(
    loss, changed, lowest, highest
):
    """In the last case a z-test passes 64% of the time."""
    rng, passed = np.random.default_rng(0), []
    for _ in range(300):
        test = LossTest(0.05, [0.05], 200, draw(rng, 40, loss, changed))
        test.add(draw(rng, 200, loss, changed))
        passed.append(test.strictest_passed == 0)
    assert lowest <= np.mean(passed) <= highest


def test_trying_many_budgets_just_past_the_limit_seldom_breaks_the_promise():
    rng = np.random.default_rng(1)
    choices = [choose({b: draw(rng, 700, 0.0101, 0.3) for b in LADDER}) for _ in range(30)]
    assert sum(choice.budget != NO_PRUNING for choice in choices) <= 3  # 19 plain tests: about 19


def test_the_safe_budget_that_saves_most_is_found_without_running_everything():
    rng = np.random.default_rng(2)
    choice = choose({b: draw(rng, 5000, 0.2 if b.agents > 50 else -0.1, 0.3) for b in LADDER})
    assert str(choice.budget) == "E0+N50"
    assert [f.verdict for f in choice.findings] == 9 * ["not shown"] + ["chosen"] + 9 * [
        "saves less"
    ]
    assert choice.tasks_used < 1000


@pytest.mark.parametrize("count", [1, len(LADDER)])
def test_the_stated_number_of_tasks_is_enough_and_fewer_cost_nothing(count):
    needed, budgets = PROMISE.tasks_needed(count), LADDER[:count]
    assert choose({b: np.zeros(needed) for b in budgets}).budget == budgets[-1]
    assert choose_budget(budgets, needed - 1, None, PROMISE).budget == NO_PRUNING


def test_budgets_that_pass_lend_their_share_of_the_error_to_the_next():
    borderline = np.tile([1.0, -1, *[0] * 98], 15)
    lenders = {budget: np.zeros(1500) for budget in LADDER[:-1]}
    assert choose(lenders | {LADDER[-1]: borderline}).budget == LADDER[-1]
    lenders[LADDER[-2]] = np.tile([0] * 99 + [1.0], 15)  # fails, and breaks the chain
    choice = choose(lenders | {LADDER[-1]: borderline})
    assert choice.budget == LADDER[-3]
    unproved, tasks = tasks_for_more(choice, PROMISE)
    assert (unproved, round(tasks, -2)) == (LADDER[-1], 2700)


def test_more_tasks_are_advised_only_for_a_budget_that_would_save_more():
    findings = [
        Finding(LADDER[1], "chosen", 1500, loss=0, changed=0, tokens_saved=10),
        Finding(LADDER[0], "not shown", 1500, loss=0.5, changed=20, tokens_saved=5),
    ]
    assert tasks_for_more(Choice(LADDER[1], tuple(findings)), PROMISE) is None


def test_tasks_are_unseen_distinct_and_shuffled():
    copy = replace(TASKS[1], id="copy")
    fresh = fresh_tasks([*TASKS, copy], {question_digest(TASKS[0].statement)}, seed=0)
    questions = [task.question for task in fresh]
    assert sorted(questions) == sorted(task.question for task in TASKS[1:])
    assert questions != [task.question for task in TASKS[1:]]


class ByLetter:
    def score(self, teams, questions, budget):
        return [Scores({"a": 0.2, "b": 0.4, "c": 0.6, "d": 0.8}, {})] * len(teams)

    def prune(self, teams, questions, budget):
        return [
            prune(teams[0], self.score(teams, questions, budget)[0], budget, PruningRule())
        ] * len(teams)


TRIALS = partial(BudgetTrials, ByLetter(), TASKS, [(task, team_of("abcd")) for task in TASKS])


def test_candidates_come_from_the_scores_and_none_repeats_another():
    listed = [parse_budget(text) for text in ("E50+N0", "E0+N25", "E50+N25")]
    assert list(map(str, TRIALS().candidates(listed, thresholds=3))) == ["E0+N25", "T0.5"]


def test_a_failed_run_counts_as_whatever_is_worst_for_the_budget():
    right, wrong, fails = "Answer: 4", "Answer: 5", None
    wholes = [fails, right, fails, fails, wrong, wrong, right]
    parts = [wrong, fails, fails, right, fails, right, right]

    def script(request):
        if role_of(request):
            return right
        heard = request.messages[1].content
        replies = wholes if "Message from a" in heard else parts
        if (reply := replies[int(re.search(r"Q(\d):", heard)[1])]) is fails:
            raise CallFailedError("overflow", "too long")
        return reply

    def run(title, calls, work):
        return with_runner(Scripted(script), work)

    (paired,) = TRIALS(repeats=2).measure(run, [Budget.parse("E0+N25")], slice(7)).values()
    assert list(paired.losses) == [1, 1, 1, 0, 0, -1, 0]
    assert list(paired.tokens) == 5 * [0] + [60, 60]
    assert list(paired.unpruned_tokens) == 5 * [0] + [75, 75]

from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest
from builders import SUM, Scripted, role_of, team_of, with_runner
from scipy.stats import binom

from e2cam.evaluation.plan import Comparison
from e2cam.evaluation.results import Setting, compare_arms, result_row, score_arms
from e2cam.evaluation.statistics import Estimate, mean_of_strata
from e2cam.evaluation.trials import run_trials
from e2cam.graph.budget import Budget
from e2cam.labeling.e2.paper import PaperLabeler
from e2cam.labeling.labels import Failure, LabelProtocol
from e2cam.llm.backend import CallFailedError
from e2cam.llm.calls import Completion, Sampling
from e2cam.report.tables import results_table

TEAM = team_of("abcd", "ab bc cd")
CASES = [(replace(SUM, id=f"t{i}", question=f"Q{i}: 2 + 2?"), TEAM) for i in range(8)]
COMPARISON = Comparison(Budget.parse("E25+N20"))
DROPS_D, DROPS_A = ([TEAM.without([agent])] * 8 for agent in "da")
TRIALS = COMPARISON.plan(CASES, {"explainer": [DROPS_D]})


def scored(script, trials=TRIALS):
    return score_arms(with_runner(Scripted(script), lambda runner: run_trials(trials, runner)))


def evaluate(script, trials=TRIALS):
    return {result.pruner: result for result in compare_arms(scored(script, trials))}


def decider_hears_d(request):
    return role_of(request) is None and "Message from d" in request.messages[1].content


def test_arms_are_matched_in_size_and_share_seeds_that_labelling_never_used():
    trial, arms = TRIALS[0], defaultdict(list)
    for entry in trial.entries:
        arms[entry.pruner].append(trial.run(entry.choice, entry.repeat))
    assert {(len(r.team.agents), len(r.team.edges)) for r in arms["random"]} == {(3, 2)}
    seeds = {arm: [run.seed("a", 0) for run in runs] for arm, runs in arms.items()}
    assert seeds["none"] == seeds["explainer"] == seeds["random"]
    assert len(set(seeds["none"])) == 3
    conditions = LabelProtocol(llm="", sampling=Sampling(), seed=0, repetitions=5, paired=True)
    labelling = PaperLabeler("", conditions).runs(*CASES[0])
    assert not {run.seed("a", 0) for run in labelling} & set(seeds["none"])


def test_accuracy_tokens_and_the_paired_change():
    def d_spoils_two_tasks(request):
        spoilt = decider_hears_d(request) and request.messages[1].content[7] in "01"
        return "Answer: 5" if spoilt else "Answer: 4"

    results = evaluate(d_spoils_two_tasks)
    none, explainer = results["none"], results["explainer"]
    assert (none.n, none.accuracy, none.tokens, none.tokens_saved, none.delta) == (8, 75, 75, 0, 0)
    assert (explainer.accuracy, explainer.tokens, explainer.delta) == (100, 60, 25)
    assert explainer.tokens_saved == pytest.approx(20)
    of_tasks = mean_of_strata([[100] * 2 + [0] * 6], -100, 100)  # 24 runs would give less
    assert (explainer.delta_low, explainer.delta_high) == (of_tasks.low, of_tasks.high)
    assert explainer.vs_random == pytest.approx(100 - results["random"].accuracy)


def test_a_task_that_fails_in_one_arm_leaves_all_and_faults_are_counted_by_arm():
    def script(request):
        if decider_hears_d(request) and "Q0" in request.messages[1].content:
            raise CallFailedError("overflow", "too long")
        return Completion("Answer: 4", "length" if role_of(request) == "d" else "stop", 1, 1)

    results = evaluate(script)
    assert {(result.n, result.accuracy) for result in results.values()} == {(7, 100)}
    counts = {arm: (r.failed, r.overflow, r.cut_off) for arm, r in results.items()}
    assert (counts["none"], counts["explainer"]) == ((1, 1, 21), (0, 0, 0))


def test_when_every_task_fails_there_is_no_accuracy():
    def script(request):
        raise CallFailedError("rejected", "no")

    results = evaluate(script)
    assert {(r.n, r.failed, r.accuracy) for r in results.values()} == {(0, 8, None)}
    assert (results["explainer"].delta_worst, results["explainer"].delta_best) == (-100, 100)


def test_the_worst_and_best_case_fill_in_only_the_runs_that_failed():
    def script(request):
        heard = request.messages[1].content
        if role_of(request) is None and not decider_hears_d(request) and "Q0" in heard:
            raise CallFailedError("overflow", "too long")
        return "Answer: 5" if decider_hears_d(request) and "Q1" in heard else "Answer: 4"

    results = evaluate(script, replace(COMPARISON, rivals={}).plan(CASES, {"explainer": [DROPS_D]}))
    extremes = [
        (r.accuracy_worst, r.accuracy_best, r.delta_worst, r.delta_best) for r in results.values()
    ]
    assert extremes == [(87.5, 87.5, 0, 0), (87.5, 100, 0, 12.5)]
    assert results["explainer"].delta == pytest.approx(100 / 7)
    table = results_table([result_row(Setting("m", "d", "t", 4, ""), r) for r in results.values()])
    assert "explainer: accuracy 87.5 to 100.0, change +0.0 to +12.5" in table.caption


def test_a_task_with_no_label_fails_its_arm():
    chosen = [Failure(kind="overflow", reason="too long"), *DROPS_A[1:]]
    trials = COMPARISON.plan(CASES, {"explainer": [DROPS_D], "causal": [chosen]})
    results = evaluate(lambda request: "Answer: 4", trials)
    assert [(r.n, r.failed) for r in results.values()] == [(7, 0), (7, 0), (7, 1), (7, 0)]


def test_explainers_of_several_seeds_widen_the_interval():
    trials = COMPARISON.plan(CASES, {"explainer": [DROPS_D, DROPS_A]})
    result = evaluate(lambda r: f"Answer: {5 if decider_hears_d(r) else 4}", trials)["explainer"]
    assert (result.training_seeds, result.n) == (2, 8)
    assert result.delta_low < 0
    assert (result.delta, result.delta_high) == (50, 100)


def test_data_sets_count_alike_in_accuracy_and_by_their_runs_in_tokens():
    large = scored(lambda request: Completion("Answer: 4", "stop", 10, 0))
    small = scored(lambda request: Completion("Answer: 5", "stop", 60, 0), TRIALS[:2])
    none = compare_arms(large, small)[0]
    assert (none.n, none.accuracy, none.tokens) == (10, 50, (8 * 50 + 2 * 300) / 10)


def test_the_interval_of_a_mean_over_data_sets_matches_the_normal_one():
    rng = np.random.default_rng(2)
    strata = [rng.normal(0, 10, size=100), rng.normal(20, 30, size=900)]
    estimate = mean_of_strata(strata, -100, 100)
    margin = 1.96 * np.sqrt(sum(values.var() / len(values) for values in strata)) / 2
    assert estimate.mean == pytest.approx((strata[0].mean() + strata[1].mean()) / 2)
    assert (estimate.high - estimate.low) / 2 == pytest.approx(margin, rel=0.05)


def test_the_interval_matches_the_normal_one_for_many_tasks():
    values = np.random.default_rng(1).normal(3, 10, size=400)
    estimate, margin = mean_of_strata([values], -100, 100), 1.96 * values.std() / 20
    expected = [values.mean() - margin, values.mean() + margin]
    assert [estimate.low, estimate.high] == pytest.approx(expected, abs=0.08)


def test_the_interval_spans_the_training_seeds():
    assert mean_of_strata([[[-1] * 50, [3] * 50]], -1, 3) == Estimate(1, -1, 3)


def test_no_change_on_a_few_tasks_is_not_proof_of_none():
    estimate = mean_of_strata([[0] * 10], -100, 100)
    assert (estimate.low, estimate.high) == pytest.approx((-30.85, 30.85), abs=0.01)


@pytest.mark.parametrize("tasks", [20, 100, 500])
def test_the_interval_keeps_its_level_when_few_tasks_change(tasks):
    broken = np.arange(21)
    found = [mean_of_strata([[-100] * k + [0] * (tasks - k)], -100, 100) for k in broken]
    for share in np.linspace(0.2, 8, 40) / tasks:
        covers = [estimate.low <= -100 * share <= estimate.high for estimate in found]
        assert binom.pmf(broken, tasks, share) @ covers >= 0.95

from dataclasses import replace
from itertools import pairwise

from builders import SUM, Scripted, budgets, team_of, teams, with_runner
from hypothesis import given

from e2cam.evaluation.controls import BASELINES
from e2cam.evaluation.plan import Comparison
from e2cam.evaluation.results import compare_arms, score_arms
from e2cam.evaluation.trials import run_trials
from e2cam.graph.budget import Budget
from e2cam.llm.calls import Reply
from e2cam.runtime.executor import Run

COMPLETE = team_of("abcde", "ab ac ad ae bc bd be cd ce de")


def chosen(control, team, budget):
    (trial,) = Comparison(Budget.parse(budget), controls=(control,)).plan([(SUM, team)], {})
    return [entry.choice for entry in trial.entries if entry.pruner == control]


def test_degree_keeps_the_hubs():
    team = team_of("abcd", "ab ac ad bc")
    assert set(chosen("degree", team, "E25+N25")) <= {
        team_of("abc", "ab ac bc"),
        team_of("abc", "ab ac"),  # ad and bc tie
    }


def test_no_edges_keeps_every_agent():
    assert set(chosen("no_edges", COMPLETE, "E25+N20")) == {team_of("abcde")}


def test_random_masks_are_nested_and_differ_between_repeats():
    masks = [chosen("random", COMPLETE, f"E{share}+N0") for share in (10, 40, 80)]
    assert [len(repeats[0].edges) for repeats in masks] == [9, 6, 2]
    for softer, harder in pairwise(masks):
        assert all(set(b.edges) < set(a.edges) for a, b in zip(softer, harder, strict=True))
    assert len(set(masks[1])) == 3


def test_matching_tokens_follows_the_cost_where_matching_counts_does_not():
    def a_is_wordy(request):
        words = 300 if "Role a" in request.messages[0].content else 20
        prompt = sum(len(message.content.split()) for message in request.messages)
        return Reply("word " * words + "Answer: 4", "stop", prompt, words + 2)

    cases = [(replace(SUM, id=f"t{index}"), COMPLETE) for index in range(10)]
    comparison = Comparison(Budget.parse("E25+N20"), controls=("random", "random_tokens"))
    trials = comparison.plan(cases, {"explainer": [[COMPLETE.without_agent("a")] * 10]})
    records = with_runner(Scripted(a_is_wordy), lambda runner: run_trials(trials, runner))
    tokens = {result.pruner: result.tokens for result in compare_arms(score_arms(records))}
    assert abs(tokens["random_tokens"] / tokens["explainer"] - 1) < 0.1
    assert tokens["random"] > 2 * tokens["explainer"]
    assert len({(r.nodes, r.edges) for r in records if r.pruner == "random_tokens"}) > 5


@given(teams(), budgets)
def test_the_bound_of_a_dry_run_covers_every_arm(team, budget):
    comparison = Comparison(budget, controls=("random", "degree", "no_edges"))
    (trial,) = comparison.plan([(SUM, team)], {})
    assert sum(run.calls for run in trial.known_runs) <= sum(comparison.most_calls(team, 0, 1))


def test_baselines_cost_one_call_for_each_sample():
    assert [Run(team, SUM, ()).calls for team in BASELINES.values()] == [1, 1, 5]

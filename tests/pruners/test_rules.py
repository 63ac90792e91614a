import json
import random
from collections import Counter
from dataclasses import replace
from itertools import pairwise

import pytest
from builders import SUM, Scripted, budgets, role_of, team_of, teams, with_runner
from hypothesis import given
from reading import BIRTHPLACE, OTHERS, holding

from e2cam.evaluation.plan import Comparison
from e2cam.evaluation.results import compare_arms, score_arms
from e2cam.evaluation.trials import run_trials
from e2cam.explainer.role_averages import RoleAverages
from e2cam.graph.budget import Budget
from e2cam.graph.pruning import PruningRule
from e2cam.graph.team import Agent, Team
from e2cam.llm.calls import Completion
from e2cam.pruners.base import PruningCase
from e2cam.pruners.rules import RULES, rules_for
from e2cam.pruners.static import BASELINES
from e2cam.tasks.task import TaskDocument

COMPLETE = team_of("abcde", "ab ac ad ae bc bd be cd ce de")


def rivals(*names):
    return {name: RULES[name] for name in names}


def chosen(control, team, budget):
    (trial,) = Comparison(Budget.parse(budget), rivals=rivals(control)).plan([(SUM, team)], {})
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
        return Completion("word " * words + "Answer: 4", "stop", prompt, words + 2)

    cases = [(replace(SUM, id=f"t{index}"), COMPLETE) for index in range(10)]
    comparison = Comparison(Budget.parse("E25+N20"), rivals=rivals("random", "random_tokens"))
    trials = comparison.plan(cases, {"explainer": [[COMPLETE.without(["a"])] * 10]})
    records = with_runner(Scripted(a_is_wordy), lambda runner: run_trials(trials, runner))
    tokens = {result.pruner: result.tokens for result in compare_arms(score_arms(records))}
    assert abs(tokens["random_tokens"] / tokens["explainer"] - 1) < 0.1
    assert tokens["random"] > 2 * tokens["explainer"]
    assert len({(r.nodes, r.edges) for r in records if r.pruner == "random_tokens"}) > 5


@given(teams(), budgets)
def test_the_bound_of_a_dry_run_covers_every_arm(team, budget):
    comparison = Comparison(budget, rivals=rivals("random", "degree", "no_edges"))
    (trial,) = comparison.plan([(SUM, team)], {})
    assert sum(run.team.calls for run in trial.known_runs) <= sum(comparison.most_calls(team, 0, 1))


def test_baselines_cost_one_call_for_each_sample():
    assert [team.calls for team in BASELINES.values()] == [1, 1, 5]


ACCURACY = {"Role a": 0.1, "Role b": 0.9, "Role c": 0.5, "Role d": 0.6, "Role e": 0.2}
EFFECTS = {"Role a": 0.3, "Role b": 0.0, "Role c": 0.2, "Role d": -0.1, "Role e": 0.1}
AVERAGES = RoleAverages(agents=EFFECTS, edges={}, spread=1, solo_accuracy=ACCURACY)
VOTING = team_of("abcde", decider="vote")


def outcome_of(rule, answers, team=VOTING):
    """Agents a to e give these answers."""
    comparison = Comparison(
        Budget.parse("E0+N40"), rivals=rivals(rule), repeats=1, averages=AVERAGES
    )
    trials = comparison.plan([(SUM, team)], {"explainer": [[team.keeping("abc", ())]]})
    backend = Scripted(lambda request: f"Answer: {answers['abcde'.index(role_of(request))]}")
    *_, record = with_runner(backend, lambda runner: run_trials(trials, runner))
    return "".join(record.nodes), record.outcome.answer, record.outcome.steps


@pytest.mark.parametrize(
    ("rule", "answers", "expected"),
    [
        ("role_averages", "11233", ("ace", None, 1)),
        ("best_single", "12345", ("b", "2", 1)),
        ("self_consistency", "12345", ("bb#2b#3", "2", 1)),
        ("two_agree", "14345", ("bd", "4", 1)),
        ("two_agree", "12335", ("bcd", "3", 2)),
        ("two_agree", "12345", ("abcde", "2", 4)),
        ("first_readable", "12345", ("b", "2", 1)),
        ("first_readable", "1?345", ("bd", "4", 2)),
        ("settled_vote", "14445", ("bcd", "4", 1)),
        ("settled_vote", "14454", ("bcde", "4", 2)),
    ],
)
def test_a_rule_asks_whom_it_should(rule, answers, expected):
    nodes, answer, steps = outcome_of(rule, answers)
    assert (nodes, expected[1] and answer, steps) == expected


def kept_by(name, team, **known):
    comparison = Comparison(Budget.parse("E50+N40"), rivals=rivals(name), repeats=1, **known)
    (trial,) = comparison.plan([(BIRTHPLACE, team)], {})
    return trial.entries[-1].choice


def test_best_k_goes_by_accuracy_and_not_by_effect():
    accuracy = dict(zip(map("Role {}".format, "abcde"), [0.1, 0.9, 0.2, 0.8, 0.7], strict=True))
    effects = {role: -value for role, value in accuracy.items()}
    averages = RoleAverages(agents=effects, edges={}, spread=1, solo_accuracy=accuracy)
    assert kept_by("best_k", COMPLETE, averages=averages).agent_ids == ("b", "d", "e")


def test_similarity_keeps_the_agents_with_the_nearest_document():
    near = [
        TaskDocument(f"{words} born?") for words in ("Where was the director", "director", "Where")
    ]
    team = holding(
        [[near[0], OTHERS[0]], [], [TaskDocument("x")], [near[1]], [TaskDocument("y"), near[2]]]
    )
    kept = kept_by("similarity", team, encoder={"_target_": "explaining.Words"})
    assert kept.agent_ids == ("a", "d", "e")


def test_one_call_holds_every_document():
    team = kept_by("one_call", holding([OTHERS[:2], OTHERS[2:]]))
    assert (team.calls, team.agents[0].documents) == (1, tuple(d.shown for d in OTHERS))


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        ((SUM, COMPLETE), {"best_k", "similarity"}),
        ((SUM, BASELINES["self_consistency"]), set()),
        ((SUM, Team([Agent(m, "Solver", "Solve.", model=m) for m in "ab"])), {"best_k"}),
        ((BIRTHPLACE, holding([OTHERS[:2], OTHERS[2:]])), {"similarity", "one_call"}),
    ],
)
def test_rules_are_on_by_default_where_they_apply(case, expected):
    found = rules_for(Budget.parse("E0+N40"), (), has_averages=True, cases=[case])
    assert found.keys() - {"random", "role_averages", "best_single"} == expected


@pytest.mark.parametrize(
    ("saving", "answers", "asked"), [(80, "445", 1), (50, "445", 2), (50, "454", 3), (50, "?44", 3)]
)
def test_the_logistic_rule_asks_on_where_the_votes_so_far_were_often_wrong(saving, answers, asked):
    rng, ballots = random.Random(0), Counter()
    for _ in range(400):
        ballots[json.dumps({a: rng.choice([0] * 12 + [1, 2, 3, None]) for a in "abcde"})] += 1
    averages = RoleAverages(agents={}, edges={}, spread=1, solo_accuracy={}, ballots=ballots)
    case = PruningCase(
        "", COMPLETE, Budget.parse(f"E0+N{saving}"), PruningRule(), 0, None, averages
    )
    rule, seen = RULES["logistic_stop"].prune(case), [None if a == "?" else a for a in answers]
    assert next(n for n in (1, 2, 3) if rule.stops(seen[:n])) == asked

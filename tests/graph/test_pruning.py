from collections import Counter
from dataclasses import replace
from itertools import pairwise
from string import ascii_lowercase

import pytest
from builders import budgets, rules, scored_teams, team_of
from hypothesis import given
from hypothesis import strategies as st

from e2cam.errors import E2camError
from e2cam.graph.budget import Budget, parse_budget
from e2cam.graph.pruning import PruningRule, Scores, best_of, prune, prune_at_random, retention
from e2cam.graph.team import Team
from e2cam.hashing import digest

COMPLETE = team_of("abcde", "ab ac ad ae bc bd be cd ce de")


def scores_of(team, agents, edges):
    return Scores(
        dict(zip(team.agent_ids, agents, strict=True)), dict(zip(team.edges, edges, strict=True))
    )


@given(scored_teams(), budgets, rules)
def test_pruning_adds_no_edge_and_leaves_none_dangling(scored, budget, rule):
    team, scores = scored
    pruned = prune(team, scores, budget, rule)
    assert set(pruned.edges) <= set(team.edges)
    assert set(pruned.agents) <= set(team.agents)
    assert all({edge.source, edge.target} <= set(pruned.agent_ids) for edge in pruned.edges)


@given(scored_teams(), budgets, rules)
def test_a_pruned_team_is_the_same_as_one_built_anew(scored, budget, rule):
    team, scores = scored
    pruned = prune(replace(team, decider="Pick one."), scores, budget, rule)
    anew = Team(pruned.agents, pruned.edges[::-1], "Pick one.", team.rounds)
    assert pruned == anew
    assert (pruned.agent_ids, pruned.speaking_order) == (anew.agent_ids, anew.speaking_order)


def test_no_part_of_a_team_is_empty():
    with pytest.raises(E2camError, match="no agents"):
        COMPLETE.keeping([], [])


@given(scored_teams(), budgets, st.sampled_from(["edges_first", "agents_first"]))
def test_pruning_meets_its_budget(scored, budget, order):
    team, scores = scored
    pruned = prune(team, scores, budget, PruningRule(order=order))
    agents, edges = len(team.agents), len(team.edges)
    agent_quota = agents - (agents * int(budget.agents) + 50) // 100
    edge_quota = edges - (edges * int(budget.edges) + 50) // 100
    assert len(pruned.agents) == max(agent_quota, min(2, agents))
    assert len(pruned.edges) <= edge_quota
    if order == "agents_first" or pruned.agents == team.agents:
        assert len(pruned.edges) == min(edge_quota, len(team.edges_among(pruned.agent_ids)))


@given(scored_teams(), budgets, rules)
def test_the_choice_does_not_depend_on_the_order_of_agents(scored, budget, rule):
    team, scores = scored
    one = prune(team, scores, budget, rule)
    other = prune(replace(team, agents=team.agents[::-1]), scores, budget, rule)
    assert (set(one.agents), set(one.edges)) == (set(other.agents), set(other.edges))


@given(scored_teams(), st.integers(0, 8))
def test_ties_fall_by_their_digests(scored, count):
    team, scores = scored
    ranked = sorted(team.edges, key=lambda e: (-scores.edges[e], digest(3, "salt", str(e))))
    assert best_of(team.edges, scores.edges, count, 3, "salt") == ranked[:count]


def test_the_best_edges_are_chosen_before_agents_go():
    scores = scores_of(COMPLETE, [0, 1, 2, 3, 4], [9, 8, 7, 6, 5, 4, 3, 2, 1, 0])
    budget = Budget.parse("E25+N20")
    assert prune(COMPLETE, scores, budget, PruningRule()) == team_of("bcde", "bc bd be")
    agents_first = prune(COMPLETE, scores, budget, PruningRule(order="agents_first"))
    assert agents_first == COMPLETE.without(["a"])


@pytest.mark.parametrize(("rounding", "kept"), [("half_up", 3), ("floor", 4), ("ceil", 3)])
def test_rounding_decides_whether_four_agents_lose_one(rounding, kept):
    assert PruningRule(rounding).agents_kept(team_of("abcd"), Budget.parse("E0+N20")) == kept


def test_items_tied_at_the_boundary_share_the_places_left():
    team = team_of("abcd", "ab ac ad bc")
    scores = scores_of(team, [1, 0, 0, 0], [1, 0, 0, 0])
    kept = retention(team, scores, Budget.parse("E50+N25"), PruningRule())
    assert list(kept.agents.values()) == pytest.approx([1, 2 / 3, 2 / 3, 2 / 3])
    assert list(kept.edges.values()) == pytest.approx([2 / 3, 2 / 9, 2 / 9, 1 / 9])


@pytest.mark.parametrize("order", ["edges_first", "agents_first"])
def test_retention_is_how_often_pruning_keeps_an_item(order):
    scores = scores_of(COMPLETE, [1, 0, 0, 0, 0.5], [0, 0, 1, 0, 0, 0.5, 0, 0, 0, 0])
    budget, rule, draws = Budget.parse("E75+N40"), PruningRule(order=order), 1500
    seen = Counter()
    for salt in range(draws):
        pruned = prune(COMPLETE, scores, budget, rule, str(salt))
        seen.update([*pruned.agent_ids, *pruned.edges])
    expected = retention(COMPLETE, scores, budget, rule)
    for item, chance in {**expected.agents, **expected.edges}.items():
        assert seen[item] / draws == pytest.approx(chance, abs=0.04)


@given(scored_teams(), budgets, rules, st.integers(0, 99))
def test_random_pruning_matches_the_numbers_of_agents_and_edges(scored, budget, rule, seed):
    team, scores = scored
    like = prune(team, scores, budget, rule)
    control = prune_at_random(team, like, seed)
    assert (len(control.agents), len(control.edges)) == (len(like.agents), len(like.edges))
    assert set(control.edges) <= set(team.edges)


def test_random_pruning_favours_no_agent():
    like = team_of("abcd", "ab cd")
    kept = Counter(a for seed in range(1000) for a in prune_at_random(COMPLETE, like, seed).agents)
    assert all(750 < count < 850 for count in kept.values())


def test_random_pruning_varies_where_few_sets_of_agents_have_room():
    chain = team_of(ascii_lowercase, " ".join(map("".join, pairwise(ascii_lowercase))))
    like = chain.keeping(ascii_lowercase[:13], chain.edges)
    controls = {prune_at_random(chain, like, seed) for seed in range(5)}
    assert len(controls) > 1
    assert {(len(c.agents), len(c.edges)) for c in controls} == {(13, 12)}


@pytest.mark.parametrize(
    ("threshold", "kept"),
    [("T0", COMPLETE), ("T0.3", team_of("bcde", "bc bd be")), ("T1", team_of("de"))],
)
def test_a_threshold_removes_what_scores_under_it_but_leaves_two_agents(threshold, kept):
    edges = [0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1, 0]
    scores = scores_of(COMPLETE, [0, 0.3, 0.4, 0.5, 0.6], edges)
    assert prune(COMPLETE, scores, parse_budget(threshold), PruningRule()) == kept

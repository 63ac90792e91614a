import asyncio
from itertools import combinations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from e2cam.labeling.cam.analysis import responsibility
from e2cam.labeling.cam.meaning import changed_in_meaning
from e2cam.labeling.cam.oracle import ExecutionsSpentError, Oracle
from e2cam.labeling.cam.searches import (
    GroupSearch,
    audit,
    collective_influence,
    search_as_the_paper,
    search_exhaustively,
)
from e2cam.labeling.cam.settings import CamOptions

FEATURES = "abcdefgh"
SEARCHES = {
    "exhaustive": lambda oracle: search_exhaustively(oracle, 5, bool),
    "group": lambda oracle: GroupSearch(oracle, 5, bool, audits=2, seed=0).run(),
    "paper": lambda oracle: search_as_the_paper(oracle, 5, 10, False, lambda name: ()),
}
small_sets = st.frozensets(st.sampled_from(FEATURES), min_size=1, max_size=4)


def planted(*causes):
    return lambda features, seed: any(set(cause) <= features for cause in causes)


def search(method, fails, limit=None, confirmations=0, features=FEATURES):
    async def execute(corrupted, seed):
        return fails(corrupted, seed)

    oracle = Oracle(features, execute, limit, confirmations)
    try:
        asyncio.run(SEARCHES.get(method, method)(oracle))
    except ExecutionsSpentError:
        assert len(oracle.observed) == limit
    return oracle


def causes(oracle):
    return {"".join(sorted(cause)) for cause in oracle.causes}


def test_responsibility_matches_worked_examples():
    found = ["a", "bc", "bde", "cd"]
    assert [responsibility(name, found) for name in "abcef"] == [1, 1 / 4 + 1 / 9, 1 / 2, 1 / 9, 0]


@pytest.mark.parametrize("method", ["exhaustive", "group"])
@given(st.sets(small_sets, max_size=5))
def test_every_planted_cause_is_found_and_nothing_else(method, sets):
    minimal = {cause for cause in sets if not any(other < cause for other in sets)}
    assert set(search(method, planted(*sets)).causes) == minimal


@pytest.mark.parametrize("method", SEARCHES)
@settings(max_examples=60)
@given(st.randoms(use_true_random=True), st.sampled_from([0.1, 0.5]), st.integers(1, 80))
def test_whatever_fails_a_search_ends_and_has_proved_its_causes(method, rng, rate, limit):
    def fails(features, seed):
        return None if rng.random() < 0.1 else rng.random() < rate

    oracle = search(method, fails, limit, confirmations=1)
    assert len(oracle.observed) <= limit
    for cause in oracle.causes:
        assert (oracle.verdict(cause), oracle.fresh_runs[cause]) == (True, [True])
        assert all(oracle.verdict(cause - {name}) is False for name in cause if len(cause) > 1)
    assert not any(one < other for one, other in combinations(oracle.causes, 2))


def test_a_harmless_problem_costs_the_group_search_one_run_and_its_audits():
    assert len(search("group", planted()).observed) == 1 + 2
    assert len(search("paper", planted()).observed) == 8 + 4 * 10


def test_where_most_single_features_are_causes_the_group_search_costs_more():
    group, paper = (search(method, planted(*FEATURES[:7])) for method in ("group", "paper"))
    assert causes(group) == causes(paper)
    assert len(group.observed) > len(paper.observed)


def test_a_cure_that_the_audit_misses_hides_a_cause_from_the_group_search():
    def fails(features, seed):
        return features == {"a", "b"}

    assert (causes(search("group", fails)), causes(search("exhaustive", fails))) == (set(), {"ab"})


def test_the_paper_finds_overlapping_causes_only_when_asked():
    def paper(overlap):
        return lambda oracle: search_as_the_paper(oracle, 5, 10, overlap, lambda name: ())

    assert causes(search(paper(False), planted("h", "ab", "acd"))) == {"h", "ab"}
    assert causes(search(paper(True), planted("h", "ab", "acd"))) == {"h", "ab", "acd"}


def test_the_paper_descends_from_a_failing_set_to_its_cause():
    def impatient(oracle):
        return search_as_the_paper(oracle, 3, 1, False, lambda name: ())

    assert causes(search(impatient, planted("bc"))) == {"bc"}  # reached only through abc


def test_the_paper_tries_influential_sets_first_and_prunes_what_they_covered():
    influence = {"c": ["a"], "d": ["b"]}

    def paper(oracle):
        return search_as_the_paper(oracle, 2, 10, False, lambda name: influence.get(name, ()))

    pairs = [set(s) for s in search(paper, planted(), features="abcd").observed if len(s) == 2]
    assert pairs == [{"c", "d"}, {"a", "c"}, {"b", "d"}]
    assert collective_influence("cd", influence) == {"a", "b"}


@pytest.mark.parametrize("method", SEARCHES)
def test_fresh_seeds_refute_a_failure_that_was_noise(method):
    def fails(features, seed):
        return "b" in features or ("a" in features and seed == 0)

    assert causes(search(method, fails)) == {"a", "b"}
    assert causes(search(method, fails, confirmations=3)) == {"b"}


@pytest.mark.parametrize("method", SEARCHES)
def test_a_lucky_pass_does_not_turn_one_cause_into_many_larger_ones(method):
    def fails(features, seed):
        return "a" in features and (features, seed) != ({"a"}, 0)

    assert causes(search(method, fails, confirmations=3)) == {"a"}


def test_one_failure_and_two_unusable_replies_confirm_nothing():
    oracle = search("paper", lambda s, seed: "a" in s and (seed < 2 or None), confirmations=3)
    assert (oracle.causes, frozenset("a") in oracle.unproved) == ([], True)


@pytest.mark.parametrize("method", SEARCHES)
def test_an_unusable_reply_is_no_cause_and_proves_none(method):
    def fails(features, seed):
        return None if features == {"a"} else planted("ab", "c")(features, seed)

    assert causes(search(method, fails)) == {"c"}


def test_the_audit_catches_a_cure_and_then_finds_the_hidden_causes():
    oracle = search("group", lambda features, seed: len(features) == 1)
    audited, cured = audit(oracle)
    assert (causes(oracle), cured > 0, audited >= cured) == (set(FEATURES), True, True)
    assert audit(search("group", planted("ab")))[1] == 0


def test_influence_is_a_change_of_meaning_and_not_of_wording():
    before = dict.fromkeys("xyz", "Sort the list of numbers in ascending order.")
    after = before | {"y": "Sort the numbers from smallest to largest.", "z": ["Open a socket."]}
    assert changed_in_meaning(before, after, "xyz", CamOptions.encoder, 0.5) == ["z"]

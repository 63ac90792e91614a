import math
from itertools import product

import pytest
from builders import team_of

from e2cam.errors import E2camError
from e2cam.labeling.labels import Label, MeasuredRun
from e2cam.labeling.utility import UtilityRule, semantic_entropy, task_effect
from e2cam.tasks.task import Outcome

TEAM = team_of("abcd", "ab ac bc")


def measured(baseline, edges, agents=()):
    """One run for each letter; R is the right answer."""
    parts = zip([*TEAM.edges, *TEAM.agent_ids], [*edges, *agents], strict=False)
    masks = {(): baseline} | {(part,): answers for part, answers in parts}
    runs = [
        MeasuredRun(removed=mask, repetition=n, outcome=Outcome(answer, answer, answer == "R"))
        for mask, answers in masks.items()
        for n, answer in enumerate(answers)
    ]
    return Label.model_construct(runs=runs)


WORKED = measured("RRRRR", ["xxxxx", "RRRxy", "RRRRR"])
SPLIT = -(0.6 * math.log(0.6) + 0.4 * math.log(0.2))  # the entropy of RRRxy


def test_entropy():
    assert semantic_entropy("RRRRR") == 0
    assert semantic_entropy("RRRxy") == pytest.approx(SPLIT)
    assert semantic_entropy("abcde") == pytest.approx(math.log(5))


def test_utility_weighs_the_normalised_task_effect_and_entropy():
    scores = UtilityRule().utilities(WORKED, TEAM)
    assert list(scores.edges.values()) == pytest.approx([0.8, 0.8 * 0.4 + 0.2, 0])
    assert list(scores.agents.values()) == pytest.approx([0.66, 0.4, 0.26, 0])


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"alpha": 1, "beta": 0}, 0.4),
        ({"alpha": 0, "beta": 1}, 1),
        ({"alpha": 2, "beta": 1}, 1),
        ({"alpha": 0, "beta": 1, "normalise": "none"}, SPLIT / math.log(5)),
        ({"alpha": 0, "beta": 1, "normalise": "none", "scale_entropy": False}, SPLIT),
        ({"alpha": 0, "beta": 1, "normalise": "none", "equivalence": "correctness"}, 0.418166),
    ],
)
def test_each_option_changes_the_utility_as_documented(options, expected):
    utility = UtilityRule(**options).utilities(WORKED, TEAM).edges[TEAM.edges[1]]
    assert utility == pytest.approx(expected, abs=1e-6)


def test_harmful_edges_have_a_negative_effect_and_no_utility():
    assert task_effect([False] * 5, [True] * 5, paired=False)[0] == -1
    scores = UtilityRule().utilities(measured("RRxyz", ["RRRRR"] * 3), TEAM)
    assert set(scores.edges.values()) == {0}


def test_removal_finds_a_decisive_agent_with_no_edge():
    data = measured("RRRRR", ["RRRRR"] * 3, ["RRRRR"] * 3 + ["xxxxx"])
    assert UtilityRule(nodes="removal").utilities(data, TEAM).agents["d"] == 0.8
    assert UtilityRule(nodes="incident").utilities(data, TEAM).agents["d"] == 0


def test_removal_cannot_be_derived_from_labels_that_removed_no_agent():
    with pytest.raises(E2camError, match=r"labeler\.nodes=removal"):
        UtilityRule(nodes="removal").utilities(WORKED, TEAM)


@pytest.mark.parametrize("paired", [False, True])
def test_five_run_intervals_cover_nine_in_ten_whatever_the_accuracies(paired):
    samples = list(product([False, True], repeat=5))
    effects = {(a, b): task_effect(a, b, paired) for a, b in product(samples, samples)}

    def chance(sample, accuracy):
        return math.prod(accuracy if right else 1 - accuracy for right in sample)

    for before, after in product([0.1, 0.3, 0.5, 0.7, 0.9], repeat=2):
        coverage = sum(
            chance(a, before) * chance(b, after)
            for (a, b), (_, low, high) in effects.items()
            if low <= before - after <= high
        )
        assert coverage > 0.9, (before, after)

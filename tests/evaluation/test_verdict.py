import pytest

from e2cam.evaluation.verdict import verdict


def explainer(random, roles):
    row = {"pruner": "explainer", "n": 50, "delta": 0.0, "tokens": 100}
    for name, (low, high) in {"vs_random": random, "vs_role_averages": roles}.items():
        row |= {name: (low + high) / 2, f"{name}_low": low, f"{name}_high": high}
    return row


@pytest.mark.parametrize(
    ("random", "roles", "rival", "expected"),
    [
        ((1, 5), (1, 3), -1, ""),
        ((1, 5), (-1, 1), -1, "The explainer is not ahead of role averages."),
        (
            (-9, -1),
            (-9, -1),
            -1,
            "The explainer is not ahead of random pruning or of role averages.",
        ),
        (
            (-4, 9),
            (1, 9),
            -1,
            "50 tasks are too few to tell whether the explainer beats random pruning.",
        ),
        ((1, 5), (1, 3), 0, "best_single did as well for fewer tokens."),
    ],
)
def test_it_says_where_the_explainer_is_not_ahead(random, roles, rival, expected):
    cheap = {"pruner": "best_single", "delta": rival, "tokens": 20}
    assert verdict([explainer(random, roles), cheap]) == expected


@pytest.mark.parametrize(
    ("arm", "name"),
    [
        ("best_k", "the most accurate agents"),
        ("similarity", "text similarity"),
        ("one_call", "one call with all the documents"),
    ],
)
def test_it_covers_the_stronger_baselines_and_not_the_marks(arm, name):
    own = explainer((1, 5), (1, 3)) | {f"vs_{arm}{end}": -1 for end in ("", "_low", "_high")}
    ceiling = {"pruner": "marked", "delta": 0, "tokens": 20}
    assert verdict([own, ceiling]) == f"The explainer is not ahead of {name}."

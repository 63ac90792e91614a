from types import SimpleNamespace

import pytest

from e2cam.evaluation.verdict import idle_edge_quotas, quota_overlap, verdict
from e2cam.graph.team import Edge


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


def test_it_is_said_where_removing_agents_has_met_the_edge_quota():
    def record(task, pruner, nodes, *edges):
        parts = {"nodes": tuple(nodes), "edges": [Edge(*edge) for edge in edges]}
        return SimpleNamespace(task_id=task, graph_id="g", pruner=pruner, repeat=0, **parts)

    records = [record(task, "none", "abc", "ab", "ac", "bc") for task in "12"]
    records += [record("1", "explainer", "ab", "ab"), record("2", "explainer", "ab")]
    idle = idle_edge_quotas(records)
    assert idle == [True, False]
    said = quota_overlap("E25+N20", idle)
    assert "In 1 of the explainer's 2 teams, E25+N20 removes no more than E0+N20 would" in said
    assert [quota_overlap(b, idle) for b in ("E0+N20", "E25+N0", "A50", "")] == [""] * 4
    assert quota_overlap("E25+N20", [False]) == ""

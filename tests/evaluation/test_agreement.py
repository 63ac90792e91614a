import pytest
from builders import SUM, team_of

from e2cam.evaluation.agreement import measure_agreement, shared_graphs
from e2cam.graph.budget import Budget
from e2cam.labeling.e2.paper import PaperLabeler
from e2cam.labeling.labels import EdgeLabel, LabelProtocol, NodeLabel
from e2cam.llm.calls import Sampling

TEAM = team_of("abcd", "ab ac ad bc")
CONDITIONS = LabelProtocol(llm="", sampling=Sampling(), seed=0, repetitions=1, paired=True)


def label(*utilities, team=TEAM):
    edges = [EdgeLabel(**vars(e), utility=u) for e, u in zip(team.edges, utilities, strict=True)]
    nodes = [NodeLabel(id=agent, utility=0) for agent in team.agent_ids]
    blank = PaperLabeler("", CONDITIONS).blank(SUM, team)
    return blank.model_copy(update={"edges": edges, "nodes": nodes})


@pytest.mark.parametrize(
    ("other", "tau", "kept"),
    [
        ((4, 3, 2, 1), 1, 1),
        ((1, 2, 3, 4), -1, 0),
        ((4, 2, 3, 1), 2 / 3, 0.5),
        ((0,) * 4, None, 0.5),
    ],
)
def test_worked_examples(other, tau, kept):
    found = measure_agreement([(label(4, 3, 2, 1), label(*other))], Budget.parse("E50+N0"))
    assert [figure["value"] for figure in found] == [pytest.approx(tau), kept, None, None]
    assert found[1]["chance"] == 0.5


def test_only_the_same_graph_of_the_same_question_is_compared():
    one = label(1, 0, 0, 0)
    others = [label(1, team=team_of("ab", "ab")), one.model_copy(update={"question": "Other?"})]
    assert shared_graphs([one], others) == []
    assert shared_graphs([one], [*others, one]) == [(one, one)]

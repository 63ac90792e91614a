from decimal import Decimal

import pytest
from explaining import CHAIN, EXAMPLES, SMALL, trained

from e2cam.api.explainer import Explainer
from e2cam.graph.budget import Budget
from e2cam.graph.pruning import prune
from e2cam.report.choosing import Subject
from e2cam.report.explaining import sweep_budgets


@pytest.fixture(scope="module")
def explainer():
    options = SMALL.changed(trainer={"max_epochs": 8}, model={"width": 64})
    return trained(EXAMPLES, options)


def test_parts_are_told_apart_where_a_budget_keeps_them_all(explainer, tmp_path):
    question, whole = EXAMPLES[0].question, Budget(Decimal(0), Decimal(0))
    sweep = sweep_budgets(explainer, Subject(CHAIN, question), whole)
    needed, *others = sweep.chosen.scores.edges.values()
    assert needed > max(others) + 0.2
    assert min(sweep.chosen.scores.agents.values()) < 0.8
    explainer.save(tmp_path)
    loaded = Explainer(tmp_path, trust_code=True)
    assert loaded.score(CHAIN, question, "E0+N0") == sweep.chosen.scores
    for stop in sweep.stops:
        assert prune(CHAIN, stop.scores, stop.budget, explainer.card.pruning, question) == stop.kept

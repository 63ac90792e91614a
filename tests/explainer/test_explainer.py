import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from builders import budgets, scored_teams, team_of, teams
from explaining import CHAIN, EXAMPLES, SMALL, label_of, trained
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import mannwhitneyu, spearmanr

from e2cam.errors import E2camError
from e2cam.explainer.card import CARD_FILE, WEIGHTS_FILE, Card
from e2cam.explainer.data import LabelData
from e2cam.explainer.metrics import ranking_metrics
from e2cam.explainer.network import Network
from e2cam.explainer.options import TrainingOptions
from e2cam.explainer.state import State, part_rows
from e2cam.explainer.trained import TrainedExplainer
from e2cam.graph.budget import Budget
from e2cam.graph.pruning import PruningRule, Scores, prune
from e2cam.plugins import shipped
from e2cam.simulation.synthetic import synthetic_tasks
from e2cam.simulation.world import topic_of

BUDGET = Budget.parse("E25+N60")
MODELS = ["gated", "gatv2", "gine", "gps", "mlp"]


@pytest.fixture(scope="module")
def explainer():
    return trained(EXAMPLES, TrainingOptions().changed(trainer={"max_epochs": 25}))


def untrained(name):
    torch.manual_seed(0)
    model = shipped("model", name) | {"width": 8}
    inputs = {"encoder": SMALL.encoder, "features": SMALL.features, "widths": (35, 39)}
    card = Card(model=model, embedding_size=64, budgets=("E25+N20",), **inputs)
    return TrainedExplainer(card, Network(card))


def test_it_learns_which_agent_a_new_question_needs(explainer):
    questions = [task.statement for task in synthetic_tasks("test", 100)]
    pruned = explainer.prune([CHAIN] * 100, questions, BUDGET)
    assert sum(topic_of(q) in t.agent_ids for q, t in zip(questions, pruned, strict=True)) >= 90
    assert explainer.card.validation["val/node_auc"] > 0.9


def test_it_learns_which_edge_matters_and_follows_the_budget(explainer):
    def scores(budget):
        return explainer.score([CHAIN], ["Any question"], Budget.parse(budget))[0]

    assert [p > 0.5 for p in scores("E75+N0").edges.values()] == [True, False, False, False]
    assert min(scores("E25+N0").edges.values()) > 0.5


@pytest.mark.parametrize("name", MODELS)
@settings(max_examples=10)
@given(teams(), budgets, st.data())
def test_scores_depend_neither_on_the_order_of_agents_nor_on_the_batch(name, team, budget, data):
    explainer = untrained(name)
    shuffled = replace(team, agents=tuple(data.draw(st.permutations(team.agents))))
    (one,) = explainer.score([team], ["How many days?"], budget)
    _, other = explainer.score(
        [team_of("abcdefghi", "ab"), shuffled], ["Why?", "How many days?"], budget
    )
    assert one.agents == pytest.approx(other.agents, abs=1e-4)
    assert one.edges == pytest.approx(other.edges, abs=1e-4)


@pytest.mark.parametrize("name", MODELS)
def test_messages_pass_along_and_against_the_edges_except_in_the_mlp(name):
    explainer, state = untrained(name), torch.randn(3, 8, requires_grad=True)
    graphs = explainer.graphs([State.start("Q", team_of("abc", "ab bc", decider="vote"))])
    explainer.network.model.layers[0](state, graphs)[1].square().sum().backward()
    assert (state.grad.abs().sum(1) > 0).tolist() == [name != "mlp", True, name != "mlp"]


def targets(label, budget, **changes):
    """Of its agents and its edges."""
    (graph,) = LabelData([label], SMALL.changed(budgets=[str(budget)], **changes)).dataset
    team = label.read_team()
    rows = part_rows(team).items()
    return Scores.of(team, *(graph[f"{part}_target"][own, 0].tolist() for part, own in rows))


def test_top_k_targets_ignore_the_removal_of_agents():
    one = EXAMPLES[4]  # needs the last agent, yet its useful edge joins the first two
    found = [targets(one, BUDGET, data={"edge_targets": k}) for k in ("subgraph", "top_k")]
    assert [scores.edges[CHAIN.edges[0]] for scores in found] == [0, 1]


def test_a_pinned_agent_takes_its_place_in_every_target():
    team = team_of("abc", "ab bc", decider="vote").pinning("c")
    label = label_of("Q", team, Scores.of(team, [0.5, 1, 0], [1, 1]))
    found = targets(label, "E0+N33", data={"edge_targets": "subgraph"})
    assert [found.agents["a"], found.agents["b"], *found.edges.values()] == [0, 1, 0, 1]


@settings(max_examples=40)
@given(scored_teams(), budgets)
def test_perfect_scores_give_the_labels_own_subgraph(scored, budget):
    (team, effects), rule = scored, PruningRule()
    perfect = targets(label_of("Q", team, effects), budget)
    assert prune(team, perfect, budget, rule) == prune(team, effects, budget, rule)


@given(
    st.lists(
        st.lists(st.tuples(st.integers(0, 3), st.integers(0, 2)), min_size=1),
        min_size=1,
        max_size=4,
    )
)
def test_ranking_metrics_are_scipys_for_each_graph(graphs):
    items = np.array([(*item, index) for index, graph in enumerate(graphs) for item in graph])
    found = ranking_metrics(items[:, 0] / 1, items[:, 1] / 1, items[:, 2], len(graphs))
    for index, graph in enumerate(graphs):
        scores, effects = np.array(graph).T
        if not (useful := effects > effects.mean()).any():
            assert np.isnan(found["auc"][index])
        elif len(set(scores)) > 1:
            pairs = useful.sum() * (~useful).sum()
            auc = mannwhitneyu(scores[useful], scores[~useful]).statistic / pairs
            assert found["auc"][index] == pytest.approx(auc)
            assert found["spearman"][index] == pytest.approx(spearmanr(scores, effects).statistic)


def test_a_saved_explainer_gives_the_same_scores(explainer, tmp_path):
    explainer.save(tmp_path)
    loaded = TrainedExplainer.load(tmp_path)
    assert loaded.score([CHAIN], ["Q"], BUDGET) == explainer.score([CHAIN], ["Q"], BUDGET)
    assert loaded.count_seen([EXAMPLES[0].question.upper(), "A new one"]) == 1


def test_a_damaged_newer_or_foreign_explainer_is_refused(explainer, tmp_path):
    with pytest.raises(E2camError, match="There is no explainer"):
        TrainedExplainer.load(tmp_path)
    explainer.save(tmp_path)
    (tmp_path / WEIGHTS_FILE).write_bytes((tmp_path / WEIGHTS_FILE).read_bytes()[:-4])
    card = json.loads((tmp_path / CARD_FILE).read_text())
    for change, message in (
        ({}, "does not match"),
        ({"format": "e2cam-explainer/9"}, "Upgrade"),
        ({"model": {"_target_": "e2cam.explainer.models.gated.nn.Linear"}}, "trust_code"),
        ({"model": card["model"] | {"width": {"_target_": "builtins.int"}}}, "trust_code"),
    ):
        (tmp_path / CARD_FILE).write_text(json.dumps(card | change))
        with pytest.raises(E2camError, match=message):
            TrainedExplainer.load(tmp_path)

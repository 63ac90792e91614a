import json
from dataclasses import replace

import pytest
import torch
from builders import budgets, scored_teams, team_of, teams
from hypothesis import given, settings
from hypothesis import strategies as st
from lightning.pytorch.callbacks import LambdaCallback

from e2cam.encoder import load_encoder
from e2cam.errors import E2camError
from e2cam.explainer.datamodule import LabelDataModule
from e2cam.explainer.examples import Example, split_by_task
from e2cam.explainer.metrics import ranking_metrics
from e2cam.explainer.module import ExplainerModule
from e2cam.explainer.network import ExplainerNetwork
from e2cam.explainer.options import Architecture, Schedule, filled_in
from e2cam.explainer.pruner import CARD_FILE, WEIGHTS_FILE, Pruner
from e2cam.explainer.training import Recipe, Training
from e2cam.graph.budget import Budget
from e2cam.graph.pruning import PruningRule, Scores, prune
from e2cam.graph.team import Agent, Edge, Team
from e2cam.runtime.roles import ROLES
from e2cam.simulation.synthetic import synthetic_tasks
from e2cam.simulation.topics import TOPICS, topic_of

SPECIALISTS = dict(
    zip(TOPICS, ["Critic", "Doctor", "Lawyer", "Historian", "Inspector"], strict=True)
)
CHAIN = Team(
    tuple(Agent(topic, role, ROLES[role]) for topic, role in SPECIALISTS.items()),
    tuple(map(Edge, TOPICS, TOPICS[1:])),
)
BUDGET = Budget.parse("E25+N60")
SMALL = Recipe(Architecture(width=16), Schedule(epochs=4, batch_size=8))


def example(question, team=CHAIN):
    """The topic's specialist is the one agent that matters, and the first edge the one edge."""
    agents = {agent: float(agent == topic_of(question)) for agent in team.agent_ids}
    return Example(question, team, Scores(agents, {e: e == team.edges[0] for e in team.edges}), "x")


EXAMPLES = [example(task.statement) for task in synthetic_tasks("calibration", 150)]


@pytest.fixture(scope="module")
def pruner():
    return Training(EXAMPLES, Recipe(schedule=Schedule(epochs=30, batch_size=16))).run()


def weights(pruner, folder):
    pruner.save(folder)
    return (folder / WEIGHTS_FILE).read_bytes()


def test_it_learns_which_agent_a_new_question_needs(pruner):
    questions = [task.statement for task in synthetic_tasks("test", 100)]
    pruned = pruner.prune([CHAIN] * 100, questions, BUDGET)
    assert sum(topic_of(q) in t.agent_ids for q, t in zip(questions, pruned, strict=True)) >= 90
    assert pruner.card.validation["val/node_auc"] > 0.9


def test_it_learns_which_edge_matters_and_follows_the_budget(pruner):
    def scores(budget):
        return pruner.score([CHAIN], ["Any question"], Budget.parse(budget))[0]

    assert [p > 0.5 for p in scores("E75+N0").edges.values()] == [True, False, False, False]
    assert min(scores("E0+N0").edges.values()) > 0.5


@settings(max_examples=40)
@given(teams(), budgets, st.data())
def test_scores_do_not_depend_on_the_order_of_agents(pruner, team, budget, data):
    shuffled = replace(team, agents=tuple(data.draw(st.permutations(team.agents))))
    (one,), (other,) = (pruner.score([t], ["How many days?"], budget) for t in (team, shuffled))
    assert one.agents == pytest.approx(other.agents, abs=1e-4)
    assert one.edges == pytest.approx(other.edges, abs=1e-4)


def test_scores_do_not_depend_on_the_rest_of_the_batch(pruner):
    group = [team_of("a"), CHAIN, team_of("abcdefghijkl", "ab lk"), team_of("ab")]
    questions = ["How many dollars?", "How many days?", "How many birds?", "Why?"]
    together = pruner.score(group, questions, BUDGET)
    for team, question, scores in zip(group, questions, together, strict=True):
        (alone,) = pruner.score([team], [question], BUDGET)
        assert {**scores.agents, **scores.edges} == pytest.approx(
            {**alone.agents, **alone.edges}, abs=1e-4
        )


def test_messages_pass_along_and_against_the_edges():
    torch.manual_seed(0)
    network = ExplainerNetwork(Architecture(width=8, layers=1), 4).eval()
    state = torch.randn(3, 8, requires_grad=True)
    network.layers[0](state, torch.tensor([[0, 1], [1, 2]]), torch.zeros(2, 1))[1].sum().backward()
    assert (state.grad.abs().sum(1) > 0).all()


def test_the_loss_is_the_papers():
    schedule = filled_in(Schedule(lambda_node=3, lambda_wd=0.01), signed=False)
    encoder = load_encoder(Architecture().encoder)
    data = LabelDataModule(EXAMPLES[:5], encoder, [BUDGET], PruningRule(), schedule, 0)
    network, graphs = ExplainerNetwork(SMALL.architecture, 384).eval(), data.training_batch()
    module = ExplainerModule(network, [BUDGET], schedule, 0)
    edges, nodes = (logits.sigmoid() for logits in network(graphs, module.budgets).values())
    bce = torch.nn.functional.binary_cross_entropy
    norm = sum(tensor.square().sum() for tensor in network.parameters())
    expected = bce(edges, graphs.edge_target) + 3 * bce(nodes, graphs.node_target) + 0.01 * norm
    assert module.loss(graphs).item() == pytest.approx(expected.item(), rel=1e-5)
    assert module.configure_optimizers().defaults["weight_decay"] == 0


def test_top_k_targets_ignore_the_removal_of_agents():
    one = EXAMPLES[4]  # needs the last agent, yet its useful edge joins the first two
    targets = {k: one.targets(BUDGET, PruningRule(), k).edges for k in ("subgraph", "top_k")}
    assert (targets["subgraph"][CHAIN.edges[0]], targets["top_k"][CHAIN.edges[0]]) == (0, 1)


@given(scored_teams(), budgets)
def test_perfect_scores_give_the_labels_own_subgraph(scored, budget):
    (team, utilities), rule = scored, PruningRule()
    targets = Example("Q", team, utilities, "x").targets(budget, rule, Schedule().edge_targets)
    assert prune(team, targets, budget, rule) == prune(team, utilities, budget, rule)


def test_validation_splits_by_task_and_never_by_graph():
    graphs = [replace(e, team=team) for e in EXAMPLES[:20] for team in (CHAIN, team_of("ab"))]
    training, validation = split_by_task(graphs, 0.2, seed=3)
    assert (len(training), len(validation)) == (32, 8)
    assert not {e.question for e in training} & {e.question for e in validation}
    with pytest.raises(E2camError, match="at least 2"):
        split_by_task(graphs[:2], 0.2, seed=3)


def test_ranking_metrics_are_per_graph_and_skip_ties():
    scores = torch.tensor([[3.0], [1], [2], [9], [8], [5], [5]])
    targets = torch.tensor([[1.0], [1], [0], [0.5], [0.5], [1], [0]])
    metrics = ranking_metrics(scores, targets, torch.tensor([0, 0, 0, 1, 1, 2, 2]))
    assert metrics["auc"].tolist() == [0.5, 0.5]
    assert metrics["precision"][0] == 0.5


def test_teams_without_edges_can_be_learned_from():
    lone = [example(e.question, replace(CHAIN, edges=())) for e in EXAMPLES[:10]]
    assert Training(lone, SMALL).run().card.validation["val/loss"] < 1


@pytest.mark.parametrize("min_steps", [0, 200])
def test_training_that_diverges_gives_no_explainer(min_steps):
    schedule = Schedule(epochs=2, batch_size=2, learning_rate=1e30, min_steps=min_steps)
    with pytest.raises(E2camError, match="not a number"):
        Training(EXAMPLES[:10], replace(SMALL, schedule=schedule)).run()


def test_interrupted_training_resumes_to_the_same_weights(tmp_path):
    def interrupt(trainer, *_):
        if trainer.current_epoch == 2:
            raise KeyboardInterrupt

    def train(callbacks=()):
        training = Training(EXAMPLES[:30], SMALL)
        return training.resume_from(tmp_path), training.run(callbacks=callbacks)

    with pytest.raises(KeyboardInterrupt):
        train([LambdaCallback(on_train_batch_end=interrupt)])
    undisturbed = weights(Training(EXAMPLES[:30], SMALL).run(), tmp_path / "a")
    for epochs_done in (2, 4):
        found, resumed = train()
        assert (found, weights(resumed, tmp_path / "b")) == (epochs_done, undisturbed)
    assert weights(Training(EXAMPLES[:30], replace(SMALL, seed=1)).run(), tmp_path) != undisturbed
    with pytest.raises(E2camError, match="other labels or settings"):
        Training(EXAMPLES[:31], SMALL).resume_from(tmp_path)


def test_a_saved_explainer_gives_the_same_scores(pruner, tmp_path):
    pruner.save(tmp_path)
    loaded = Pruner.load(tmp_path)
    assert loaded.score([CHAIN], ["Q"], BUDGET) == pruner.score([CHAIN], ["Q"], BUDGET)
    assert loaded.count_seen([EXAMPLES[0].question.upper(), "A new one"]) == 1


def test_a_damaged_or_newer_explainer_is_refused(pruner, tmp_path):
    with pytest.raises(E2camError, match="There is no explainer"):
        Pruner.load(tmp_path)
    (tmp_path / WEIGHTS_FILE).write_bytes(weights(pruner, tmp_path)[:-4])
    with pytest.raises(E2camError, match="does not match"):
        Pruner.load(tmp_path)
    (tmp_path / CARD_FILE).write_text(json.dumps({"format": "e2cam-explainer/2"}))
    with pytest.raises(E2camError, match="Upgrade"):
        Pruner.load(tmp_path)

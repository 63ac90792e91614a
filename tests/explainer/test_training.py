import random
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from builders import team_of
from explaining import CHAIN, EXAMPLES, SMALL, example, trained
from lightning.pytorch.callbacks import LambdaCallback

import e2cam
from e2cam.errors import E2camError
from e2cam.explainer import checkpoint
from e2cam.explainer.card import WEIGHTS_FILE, Card
from e2cam.explainer.data import LabelData
from e2cam.explainer.module import ExplainerModule
from e2cam.explainer.network import Network
from e2cam.explainer.relations import Relations
from e2cam.explainer.training import refuse_bad_settings, train
from e2cam.graph.budget import Budget
from e2cam.graph.pruning import prune
from e2cam.graph.team import Agent, Team
from e2cam.labeling.label_file import write_labels
from e2cam.plugins import shipped

LABELS = Path(__file__).parents[1] / "samples" / "labels-2"
BUDGET = Budget.parse("E25+N60")
OWN = """
import torch
from torch import nn

SCALE = 1


class Linear(nn.Module):
    def __init__(self, node_dim, edge_dim, bias=True):
        super().__init__()
        self.score = nn.Linear(node_dim, 1, bias)

    def forward(self, graphs, budgets):
        node = SCALE * self.score(graphs.x).expand(-1, len(budgets))
        return {"node": node, "edge": node[graphs.edge_index].sum(0)}


class Hinge:
    def __call__(self, logits, targets, graph):
        return torch.relu(1 - (2 * targets - 1) * logits).mean()
"""


def module_of(options):
    card = Card(model=options.model, encoder={}, embedding_size=64, widths=(35, 39), budgets=())
    return ExplainerModule(Network(card.model_copy(update={"roles": ("",) * 20})), options)


def epochs_done(folder, labels=EXAMPLES[:30]):
    data = LabelData(labels, SMALL)
    return checkpoint.Checkpoints(data.fingerprint, data.code).resume_from(folder)


def weights(explainer, folder):
    explainer.save(folder)
    return (folder / WEIGHTS_FILE).read_bytes()


@pytest.mark.parametrize("loss", ["bce", "ranking", "regression"])
def test_each_loss_overfits_one_batch(loss):
    options = SMALL.changed(
        loss=shipped("loss", loss),
        model={"dropout": 0},
        module={"query_noise": 0, "text_dropout": 0},
    )
    torch.manual_seed(0)
    graphs = LabelData(EXAMPLES[:8], options).dataset.batch(range(8))
    module = module_of(options)
    optimizer, losses = torch.optim.Adam(module.parameters(), 0.01), []
    for _ in range(120):
        optimizer.zero_grad()
        losses.append(module.fit(graphs, module.network(graphs, module.budgets)))
        losses[-1].backward()
        optimizer.step()
    assert losses[-1] < losses[0] / 20


def test_the_loss_is_the_papers_less_a_constant():
    options = SMALL.changed(budgets=["E25+N60"], module={"lambda_node": 3, "lambda_wd": 0.01})
    graphs = LabelData(EXAMPLES[:5], options).dataset.batch(range(5))
    module = module_of(options).eval()
    logits = module.network(graphs, module.budgets)
    edges, nodes = (
        (logits[part][rows].sigmoid(), graphs[f"{part}_target"][rows])
        for part, rows in (("edge", graphs.edge_prunes), ("node", graphs.node_prunes))
    )
    bce, parameters = torch.nn.functional.binary_cross_entropy, list(module.parameters())
    norm = sum(tensor.square().sum() for tensor in parameters)
    papers = bce(*edges) + 3 * bce(*nodes) + 0.01 * norm
    module.training_step(graphs).backward()
    module.on_before_optimizer_step(module.configure_optimizers())
    expected = torch.autograd.grad(papers, parameters)
    torch.testing.assert_close(tuple(tensor.grad for tensor in parameters), expected)


def test_where_the_question_says_nothing_the_prior_prunes_as_role_averages_do():
    rng, ids = random.Random(0), CHAIN.agent_ids
    noise = [example(e.question, needed=rng.choices(ids, [9, 5, 2, 1, 1])[0]) for e in EXAMPLES]
    explainer = trained(noise)
    usual = prune(CHAIN, explainer.card.role_averages.scores(CHAIN), BUDGET, SMALL.pruning)
    assert usual.agent_ids == ids[:2]
    pruned = explainer.prune([CHAIN] * 20, [e.question for e in noise[:20]], BUDGET)
    assert {team.agent_ids for team in pruned} == {ids[:2]}


def test_nothing_that_the_network_holds_depends_on_the_validation_labels(tmp_path):
    options = SMALL.changed(trainer={"max_epochs": 1})  # so that they choose no epoch
    held_out = LabelData(EXAMPLES[:20], options).held_out
    other = [
        example(e.question, needed="time") if n in held_out else e
        for n, e in enumerate(EXAMPLES[:20])
    ]
    assert other != EXAMPLES[:20]
    first, second = (weights(trained(of, options), tmp_path) for of in (EXAMPLES[:20], other))
    assert first == second


def test_validation_splits_by_task_and_never_by_graph():
    teams = CHAIN, replace(CHAIN, edges=CHAIN.edges[:1])
    labels = [example(e.question, team) for team in teams for e in EXAMPLES[:20]]
    data = LabelData(labels, SMALL)
    training, validation = ({labels[n].question for n in data.graphs(side)} for side in (0, 1))
    assert (len(training), len(validation), len(data.held_out)) == (16, 4, 8)
    assert not training & validation
    with pytest.raises(E2camError, match="at least 2"):
        trained(labels[::20])


def test_teams_without_edges_can_be_learned_from():
    lone = [example(e.question, replace(CHAIN, edges=())) for e in EXAMPLES[:10]]
    assert 0 < trained(lone, SMALL).card.validation["val/loss"] < 1


def test_labels_with_no_signal_get_a_warning(warnings):
    trained([example(q, team_of("ab")) for q in "xyz"], SMALL.changed(trainer={"max_epochs": 1}))
    assert ["teach the explainer little" in text for text in warnings()] == [True]


def test_training_that_diverges_gives_no_explainer():
    with pytest.raises(E2camError, match="not a number"):
        trained(EXAMPLES[:30], SMALL.changed(optimizer={"lr": 1e30}))


def test_the_monitored_metric_picks_the_epoch(tmp_path):
    data = LabelData(EXAMPLES[:40], SMALL.changed(module={"monitor": "val/node_auc"}))
    explainer, curves = train(data, tmp_path)
    assert explainer.card.validation["val/node_auc"] == max(row["val/node_auc"] for row in curves)
    with pytest.raises(E2camError, match="Did you mean 'val/node_auc'"):
        trained(EXAMPLES[:10], SMALL.changed(module={"monitor": "val/nod_auc"}))


def test_interrupted_training_resumes_to_the_same_weights_even_in_a_moved_folder(tmp_path):
    def interrupt(trainer, *_):
        if trainer.current_epoch == 2:
            raise KeyboardInterrupt

    data = LabelData(EXAMPLES[:30], SMALL)
    with pytest.raises(KeyboardInterrupt):
        train(data, tmp_path / "first", callbacks=[LambdaCallback(on_train_batch_end=interrupt)])
    moved = (tmp_path / "first").rename(tmp_path / "moved")
    undisturbed = weights(trained(EXAMPLES[:30]), tmp_path / "a")
    for done in (2, 4):
        assert epochs_done(moved) == done
        assert weights(train(data, moved)[0], tmp_path / "b") == undisturbed
    assert weights(trained(EXAMPLES[:30], SMALL.changed(seed=1)), tmp_path) != undisturbed
    with pytest.raises(E2camError, match="other labels or settings"):
        epochs_done(moved, EXAMPLES[:31])


def test_short_epochs_share_a_write_and_the_last_of_them_is_kept(tmp_path, monkeypatch):
    def look(trainer, module):
        on_disk.append(epochs_done(tmp_path))
        clock.now += 2

    on_disk, clock = [], SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(checkpoint, "time", clock)
    watch = LambdaCallback(on_train_epoch_start=look)
    train(LabelData(EXAMPLES[:30], SMALL), tmp_path, callbacks=[watch])
    assert [*on_disk, epochs_done(tmp_path)] == [0, 1, 1, 3, 4]


def test_training_is_deterministic_on_any_device_and_leaves_torch_as_it_was():
    during = []
    watch = LambdaCallback(
        on_train_start=lambda *_: during.append(torch.are_deterministic_algorithms_enabled())
    )
    trained(EXAMPLES[:5], callbacks=[watch])
    assert (during, torch.are_deterministic_algorithms_enabled()) == ([True], False)


class Initial(Relations):
    """The default features, and whether an agent's id begins the question."""

    def __call__(self, state, encoder):
        nodes, edges = super().__call__(state, encoder)
        return np.c_[nodes, [state.question[0] == agent.id for agent in state.agents]], edges


class Spare:
    """The opposite of what the label says."""

    def __call__(self, state, hindsight):
        return [-hindsight.effects.get(name, 0) for name, _ in state.turns], [0] * len(state.reads)


class Short:
    def __call__(self, state, hindsight):
        return [0], []


def test_a_feature_and_a_target_of_ones_own_are_learned_from_and_stored(tmp_path):
    team = Team([Agent(name, "Solver", "Solves.") for name in "abcde"], decider="vote")
    labels = [example(f"{'abcde'[n % 5]}x{n}", team, "abcde"[n % 5]) for n in range(40)]
    write_labels(tmp_path, labels)
    quick = SMALL.changed(trainer={"max_epochs": 20}, optimizer={"lr": 0.01}, budgets=["E0+N20"])
    settings = quick.model_dump(mode="json", exclude={"features", "target"})
    e2cam.train(tmp_path, out=tmp_path / "x", features=Initial, target=Spare, **settings)
    with pytest.raises(E2camError, match=r"Initial.*trust_code"):
        e2cam.load_explainer(tmp_path / "x")
    explainer = e2cam.load_explainer(tmp_path / "x", trust_code=True)
    for name in "abcde":
        assert name not in explainer.prune(team, f"{name}y", "E0+N20").agent_ids
    with pytest.raises(E2camError, match=r"a row for each of state\.turns.*1 rows for 5"):
        e2cam.train(tmp_path, out=tmp_path / "y", target=Short, **settings)


def test_a_model_and_a_loss_of_ones_own_are_one_file_and_an_edit_trains_anew(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    settings = {
        "model": {"_target_": "own_model.Linear", "bias": False},
        "loss": {"_target_": "own_model.Hinge"},
        "encoder": SMALL.encoder,
        "trainer": {"max_epochs": 2},
    }
    stored = []
    for code in (OWN, OWN, OWN.replace("SCALE = 1", "SCALE = 2")):
        Path("own_model.py").write_text(code)
        monkeypatch.delitem(sys.modules, "own_model", raising=False)
        e2cam.train(LABELS, out="model", **settings)
        stored.append(Path("model", WEIGHTS_FILE).read_bytes())
    assert stored[0] == stored[1] != stored[2]
    assert Path("model/earlier/1", WEIGHTS_FILE).read_bytes() == stored[0]
    with pytest.raises(E2camError, match=r"would run .*own_model\.Linear.*trust_code=true"):
        e2cam.load_explainer("model")
    assert (
        len(e2cam.load_explainer("model", trust_code=True).prune(CHAIN, "Q", "E0+N60").agents) == 2
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model": {"widht": 3}}, "Did you mean 'width'"),
        ({"model": {"width": 0}}, "width: Input should be greater"),
        ({"model": "gat"}, "Did you mean 'gatv2'"),
        ({"loss": {"_target_": "no.such.Loss"}}, "Cannot import no.such.Loss"),
        ({"trainer": {"batch_size": 0}}, "batch_size"),
        ({"trainer": {"devices": 2}}, "trains on one device"),
        ({"features": {"between": False}}, "Did you mean 'between_agents'"),
    ],
)
def test_a_bad_setting_is_refused_before_any_work(tmp_path, settings, message):
    with pytest.raises(E2camError, match=message):
        e2cam.train(LABELS, out=tmp_path / "model", **settings)
    assert not (tmp_path / "model").exists()


def test_a_second_training_embeds_nothing_and_its_labels_load_in_pyg(tmp_path, monkeypatch):
    from torch_geometric.loader import DataLoader

    settings = {"encoder": SMALL.encoder, "data": {"cache_dir": tmp_path}}
    first = e2cam.load_dataset(LABELS, **settings)
    monkeypatch.setattr("explaining.Words.embed", None)
    (batch,) = DataLoader(e2cam.load_dataset(LABELS, **settings), batch_size=2)
    for name in ("x", "edge_index", "edge_attr", "batch", "node_target", "edge_effect"):
        torch.testing.assert_close(batch[name], first.batch([0, 1])[name], equal_nan=True)


class MisspeltLoss(torch.nn.BCEWithLogitsLoss):
    learns_from = "effects"


def test_a_loss_that_learns_from_something_unknown_is_refused():
    with pytest.raises(E2camError, match=r"learns_from = 'effects'.*effect"):
        refuse_bad_settings(SMALL.changed(loss={"_target_": f"{__name__}.MisspeltLoss"}))

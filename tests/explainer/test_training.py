import random
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from builders import team_of
from explaining import CHAIN, EXAMPLES, SMALL, example
from lightning.pytorch.callbacks import EMAWeightAveraging, LambdaCallback

import e2cam
from e2cam.errors import E2camError
from e2cam.explainer import checkpoint
from e2cam.explainer.card import WEIGHTS_FILE
from e2cam.explainer.data import LabelDataset, split_by_task
from e2cam.explainer.module import ExplainerModule
from e2cam.explainer.network import Network
from e2cam.explainer.training import Training
from e2cam.graph.budget import Budget
from e2cam.graph.pruning import prune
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
    graphs = LabelDataset.of(EXAMPLES[:8], options).batch(range(8))
    module = ExplainerModule(Network(options.model, 64), options)
    optimizer, losses = torch.optim.Adam(module.parameters(), 0.01), []
    for _ in range(120):
        optimizer.zero_grad()
        losses.append(module.fit(graphs, module.network(graphs, module.budgets)))
        losses[-1].backward()
        optimizer.step()
    assert losses[-1] < losses[0] / 20


def test_the_loss_is_the_papers_less_a_constant():
    options = SMALL.changed(budgets=["E25+N60"], module={"lambda_node": 3, "lambda_wd": 0.01})
    graphs = LabelDataset.of(EXAMPLES[:5], options).batch(range(5))
    module = ExplainerModule(Network(options.model, 64), options).eval()
    edges, nodes = (logits.sigmoid() for logits in module.network(graphs, module.budgets).values())
    bce, parameters = torch.nn.functional.binary_cross_entropy, list(module.parameters())
    norm = sum(tensor.square().sum() for tensor in parameters)
    papers = bce(edges, graphs.edge_target) + 3 * bce(nodes, graphs.node_target) + 0.01 * norm
    module.training_step(graphs).backward()
    module.on_before_optimizer_step(module.configure_optimizers())
    expected = torch.autograd.grad(papers, parameters)
    torch.testing.assert_close(tuple(tensor.grad for tensor in parameters), expected)


@pytest.mark.parametrize(("batch_size", "every"), [(8, 1), (1, 2)])
def test_a_long_epoch_averages_weights_less_often_over_the_same_horizon(batch_size, every):
    found = []
    watch = LambdaCallback(on_train_start=lambda trainer, _: found.extend(trainer.callbacks))
    options = SMALL.changed(data={"batch_size": batch_size}, trainer={"max_epochs": 1})
    Training(EXAMPLES[:45], options).run(callbacks=[watch])
    (average,) = [callback for callback in found if isinstance(callback, EMAWeightAveraging)]
    updates = [step for step in range(1, 9) if average.should_update(step_idx=step)]
    assert len(updates) == 8 // every
    left, blend = torch.ones(1), average._kwargs["avg_fn"]
    for _ in updates:
        left = blend(left, torch.zeros(1), None)
    assert left.item() == pytest.approx(0.9**8)


def test_where_the_question_says_nothing_it_prunes_as_role_averages_do():
    rng, ids = random.Random(0), CHAIN.agent_ids
    noise = [example(e.question, needed=rng.choices(ids, [9, 5, 2, 1, 1])[0]) for e in EXAMPLES]
    explainer = Training(noise, SMALL).run()
    assert explainer.card.falls_back
    usual = prune(CHAIN, explainer.card.role_averages.scores(CHAIN), BUDGET, SMALL.pruning)
    assert usual.agent_ids == ids[:2]
    assert set(explainer.prune([CHAIN] * 20, [e.question for e in noise[:20]], BUDGET)) == {usual}


def test_validation_splits_by_task_and_never_by_graph():
    questions = [str(task) for task in range(20)] * 2
    training, validation = split_by_task(questions, 0.2, seed=3)
    assert (len(training), len(validation)) == (32, 8)
    assert not {questions[i] for i in training} & {questions[i] for i in validation}
    with pytest.raises(E2camError, match="at least 2"):
        split_by_task(["one", "one"], 0.2, seed=3)


def test_teams_without_edges_can_be_learned_from():
    lone = [example(e.question, replace(CHAIN, edges=())) for e in EXAMPLES[:10]]
    assert 0 < Training(lone, SMALL).run().card.validation["val/loss"] < 1


def test_labels_with_no_signal_get_a_warning(warnings):
    Training(
        [example(q, team_of("ab")) for q in "xyz"], SMALL.changed(trainer={"max_epochs": 1})
    ).run()
    assert ["teach the explainer nothing" in text for text in warnings()] == [True]


def test_training_that_diverges_gives_no_explainer():
    with pytest.raises(E2camError, match="not a number"):
        Training(EXAMPLES[:30], SMALL.changed(optimizer={"lr": 1e30})).run()


def test_the_monitored_metric_picks_the_epoch():
    training = Training(EXAMPLES[:40], SMALL.changed(module={"monitor": "val/node_auc"}))
    best = training.run().card.validation["val/node_auc"]
    assert best == max(row["val/node_auc"] for row in training.curves)
    with pytest.raises(E2camError, match="Did you mean 'val/node_auc'"):
        Training(EXAMPLES[:10], SMALL.changed(module={"monitor": "val/nod_auc"})).run()


def test_interrupted_training_resumes_to_the_same_weights_even_in_a_moved_folder(tmp_path):
    def interrupt(trainer, *_):
        if trainer.current_epoch == 2:
            raise KeyboardInterrupt

    def train(folder, callbacks=()):
        training = Training(EXAMPLES[:30], SMALL)
        return training.resume_from(folder), training.run(folder, callbacks=callbacks)

    with pytest.raises(KeyboardInterrupt):
        train(tmp_path / "first", [LambdaCallback(on_train_batch_end=interrupt)])
    moved = (tmp_path / "first").rename(tmp_path / "moved")
    undisturbed = weights(Training(EXAMPLES[:30], SMALL).run(), tmp_path / "a")
    for epochs_done in (2, 4):
        found, resumed = train(moved)
        assert (found, weights(resumed, tmp_path / "b")) == (epochs_done, undisturbed)
    assert weights(Training(EXAMPLES[:30], SMALL.changed(seed=1)).run(), tmp_path) != undisturbed
    with pytest.raises(E2camError, match="other labels or settings"):
        Training(EXAMPLES[:31], SMALL).resume_from(moved)


def test_short_epochs_share_a_write_and_the_last_of_them_is_kept(tmp_path, monkeypatch):
    def look(trainer, module):
        on_disk.append(Training(EXAMPLES[:30], SMALL).resume_from(tmp_path))
        clock.now += 2

    on_disk, clock = [], SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(checkpoint, "time", clock)
    training = Training(EXAMPLES[:30], SMALL)
    training.run(tmp_path, callbacks=[LambdaCallback(on_train_epoch_start=look)])
    assert [*on_disk, training.resume_from(tmp_path)] == [0, 1, 1, 3, 4]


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
    trained = []
    for code in (OWN, OWN, OWN.replace("SCALE = 1", "SCALE = 2")):
        Path("own_model.py").write_text(code)
        monkeypatch.delitem(sys.modules, "own_model", raising=False)
        e2cam.train(LABELS, out="model", **settings)
        trained.append(Path("model", WEIGHTS_FILE).read_bytes())
    assert trained[0] == trained[1] != trained[2]
    assert Path("model/earlier/1", WEIGHTS_FILE).read_bytes() == trained[0]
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
        assert batch[name].equal(first.batch([0, 1])[name])


class MisspeltLoss(torch.nn.BCEWithLogitsLoss):
    learns_from = "effects"


def test_a_loss_that_learns_from_something_unknown_is_refused():
    with pytest.raises(E2camError, match=r"learns_from = 'effects'.*effect"):
        Training(EXAMPLES, SMALL.changed(loss={"_target_": f"{__name__}.MisspeltLoss"}))

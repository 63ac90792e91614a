"""A row that names a model measures that model, and role averages never stand in for it."""

import json
from pathlib import Path

import pytest
import torch
from outputs import rows

from e2cam.io.bundled import SPECIALISTS_HELD_OUT

BLIND = f"model._target_={__name__}.Blind wandb.mode=disabled trainer.max_epochs=1"


class Blind(torch.nn.Module):
    """It gives every part the same score."""

    def __init__(self, node_dim, edge_dim, **sizes):
        super().__init__()
        self.bias = torch.nn.Parameter(torch.zeros(1))

    def forward(self, graphs, budgets):
        sizes = {"node": graphs.num_nodes, "edge": graphs.num_edges}
        return {part: self.bias.expand(size, len(budgets)) for part, size in sizes.items()}


@pytest.mark.slow
def test_a_blind_model_scores_as_chance_and_role_averages_have_their_own_row(e2cam):
    e2cam(f"train -m seed=0,1 {BLIND} test_labels={SPECIALISTS_HELD_OUT} out=s")
    scores = [r for r in rows("s/seed-0/scores.csv") if (r["by"], r["part"]) == ("all", "edge")]
    auc = {row["pruner"]: float(row["auc"]) for row in scores}
    assert auc["explainer"] == 0.5 < auc["role_averages"]
    compared = {row["setting"]: float(row["test/edge_auc"]) for row in rows("s/comparison.csv")}
    assert compared == {"all seeds": 0.5, "role_averages": auc["role_averages"]}


def test_a_table_measures_the_model_too(e2cam):
    table = "table=e2_main table.topologies=[chain] table.baselines=[] labeler=fast"
    e2cam(f"reproduce {table} llm=simulated datasets=synthetic limit=6 repeats=1 {BLIND} out=t")
    (evaluation,) = json.loads(Path("t/stages.json").read_text())["evaluations"]
    files = (file for folder in evaluation["records"] for file in Path(folder).glob("records*"))
    lines = [line for file in files for line in file.read_text().splitlines()]
    kept = {
        arm: [r["nodes"] for r in map(json.loads, lines) if r["pruner"] == arm]
        for arm in ("explainer", "role_averages")
    }
    assert kept["explainer"] != kept["role_averages"]

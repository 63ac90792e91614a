"""What earlier releases stored must open whole. Add samples of new versions, and change none."""

import json
import shutil
from pathlib import Path

import pytest
import yaml

from e2cam.attribution.label_file import read_labels
from e2cam.explainer.pruner import Pruner
from e2cam.graph.budget import Budget
from e2cam.graph.team_file import graph_id, read_team

SAMPLES = Path(__file__).parents[1] / "samples"
LABEL = (
    "label llm=simulated dataset=synthetic limit=2 topology=chain topology.agents=3 "
    "labeler.repetitions=2 labeler.nodes=removal budgets=[E50+N20]"
)
TRAIN = "train model.width=2 model.layers=1 wandb.mode=disabled"


def test_labels_open_whole():
    lines = (SAMPLES / "labels-1" / "labels.jsonl").read_text().splitlines()
    labels = read_labels(SAMPLES / "labels-1")
    assert [label.model_dump(mode="json") for label in labels] == list(map(json.loads, lines))


def test_prompts_and_seeds_still_give_the_stored_labels(e2cam):
    """If this fails, users' stored calls would be paid for again."""
    shutil.copytree(SAMPLES / "labels-1", "old")
    assert "0 of 2 graphs" in e2cam(LABEL, "out=old")
    e2cam(LABEL, "out=new")
    assert read_labels(Path("new")) == read_labels(SAMPLES / "labels-1")


def test_a_team_keeps_its_graph_id():
    assert (
        graph_id(read_team(SAMPLES / "team-1.json"))
        == read_labels(SAMPLES / "labels-1")[0].graph_id
    )


def test_an_explainer_gives_the_scores_that_it_gave():
    pruner, team = Pruner.load(SAMPLES / "explainer-1"), read_team(SAMPLES / "team-1.json")
    (scores,) = pruner.score([team], ["How many days?"], Budget.parse("E25+N20"))
    expected = yaml.safe_load((SAMPLES / "explainer-1" / "scores.yaml").read_text())
    assert [*scores.agents.values(), *scores.edges.values()] == pytest.approx(expected, abs=1e-4)


def test_a_checkpoint_resumes(e2cam):
    shutil.copytree(SAMPLES / "explainer-1", "model")
    output = e2cam(TRAIN, f"labels={SAMPLES / 'labels-1'}", "trainer.epochs=3", "out=model")
    assert "Resuming after epoch 2" in output

"""What earlier releases stored must open whole. Add samples of new versions, and change none."""

import json
import re
import shutil
from pathlib import Path

import pytest
import yaml

from e2cam.attribution.label_file import read_labels
from e2cam.cam.analysis import Analysis
from e2cam.cam.pipeline_file import read_pipeline
from e2cam.errors import E2camError
from e2cam.evaluation.records import read_records
from e2cam.explainer.pruner import Pruner
from e2cam.graph.budget import Budget
from e2cam.graph.team_file import graph_id, read_team

SAMPLES = Path(__file__).parents[1] / "samples"
LABEL = (
    "label llm=simulated dataset=synthetic limit=2 topology=chain topology.agents=3 "
    "labeler.repetitions=2 labeler.nodes=removal budgets=[E50+N20]"
)
CAM = (
    "label labeler=cam llm=simulated llm.world=1 dataset=synthetic_code limit=2 pipeline=file "
    "pipeline.path=pipeline-1.yaml"
)
TRAIN = "train model.width=2 model.layers=1 wandb.mode=disabled"


@pytest.mark.parametrize(
    ("read", "file"),
    [
        (read_labels, "labels-1/labels.jsonl"),
        (read_labels, "labels-1-cam/labels.jsonl"),
        (read_records, "records-1.jsonl"),
    ],
)
def test_lines_open_whole(read, file):
    lines = (SAMPLES / file).read_text().splitlines()
    assert [x.model_dump(mode="json") for x in read(SAMPLES / file)] == list(map(json.loads, lines))


@pytest.mark.parametrize(("command", "sample"), [(LABEL, "labels-1"), (CAM, "labels-1-cam")])
def test_prompts_and_seeds_still_give_the_stored_labels(e2cam, command, sample):
    """If this fails, users' stored calls would be paid for again."""
    shutil.copytree(SAMPLES / sample, "old")
    shutil.copy(SAMPLES / "pipeline-1.yaml", ".")
    assert "0 of 2 graphs" in e2cam(command, "out=old")
    e2cam(command, "out=new")
    assert read_labels(Path("new")) == read_labels(SAMPLES / sample)


def test_an_analysis_opens_whole_with_its_pipeline():
    for label in read_labels(SAMPLES / "labels-1-cam"):
        analysis = Analysis.of(label)
        assert analysis.model_dump(mode="json") == label.analysis
        assert analysis.read_pipeline() == read_pipeline(SAMPLES / "pipeline-1.yaml")


def test_an_explainer_gives_the_responsibility_that_it_gave():
    folder, graph = SAMPLES / "explainer-1-cam", read_pipeline(SAMPLES / "pipeline-1.yaml").graph
    (blame,) = Pruner.load(folder).responsibility(graph, ["How many days?"])
    assert blame == pytest.approx(yaml.safe_load((folder / "scores.yaml").read_text()), abs=1e-4)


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


@pytest.mark.parametrize("sample", ["explainer-1", "checkpoint-2"])
def test_a_checkpoint_resumes(e2cam, sample):
    shutil.copytree(SAMPLES / sample, "model")
    output = e2cam(TRAIN, f"labels={SAMPLES / 'labels-1'}", "trainer.epochs=3", "out=model")
    assert "Resuming after epoch 2" in output


@pytest.mark.parametrize(
    ("read", "file"), [(read_records, "records-1.jsonl"), (read_pipeline, "pipeline-1.yaml")]
)
def test_a_newer_version_is_refused_by_name(read, file, tmp_path):
    """The other formats' own tests do the same."""
    (tmp_path / file).write_text(re.sub(r"(e2cam-\w+)/1", r"\1/9", (SAMPLES / file).read_text()))
    with pytest.raises(E2camError, match=r"has format e2cam-\w+/9.*Upgrade"):
        read(tmp_path / file)

"""A labeler or a designer of one's own is one file and one config, outside the package."""

import sys
from pathlib import Path

import pytest

from e2cam import Simulated
from e2cam.labeling.label_file import read_labels
from e2cam.tasks.datasets.sources import dataset_named
from e2cam.workflows.session import Session
from e2cam.workflows.train import TrainSettings
from e2cam.workflows.workload import Workload, WorkloadSettings

LABELER = """
from e2cam import Scores

class Alone:
    def __init__(self, scale):
        self.scale = scale

    def most_calls(self, team):
        return 2 * len(team.agents)

    async def effects(self, team, run):
        alone = {a: await run(team.keeping([a], []), 0) for a in team.agent_ids}
        return Scores({a: self.scale * outcome.correct for a, outcome in alone.items()}, {})
"""
DESIGNER = """
from e2cam import Agent, Team

class Line:
    def __init__(self, size):
        self.size = size

    def propose(self, task, draw):
        assert not task.answer
        names = [f"n{place}" for place in range(self.size + draw)]
        return Team([Agent(name, "Critic") for name in names], list(zip(names, names[1:])))
"""
LABEL = "label llm=simulated dataset=synthetic limit=4"


@pytest.fixture
def plug(e2cam, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.syspath_prepend(Path.cwd())

    def write(group, code, config):
        Path("conf", group).mkdir(parents=True, exist_ok=True)
        Path("conf", group, "mine.yaml").write_text(config)
        Path(f"my_{group}.py").write_text(code)
        sys.modules.pop(f"my_{group}", None)

    return write


def test_a_labeler_labels_within_max_calls_and_an_edit_labels_anew(e2cam, plug):
    config = "_target_: my_labeler.Alone\nscale: 0.5\n"
    plug("labeler", LABELER, config)
    assert "pays for 3 of 4" in e2cam(f"{LABEL} labeler=mine max_calls=50 out=labels")
    effects = [node.effect for label in read_labels(Path("labels")) for node in label.nodes]
    assert set(effects) == {0, 0.5}
    e2cam("train labels=labels trainer.max_epochs=1 wandb.mode=disabled out=trained")
    e2cam("explain explainer=trained labels=labels out=page")

    plug("labeler", LABELER.replace("self.scale *", "-self.scale *"), config)
    assert "labels made with code=" in e2cam(f"{LABEL} labeler=mine out=labels", status=1)
    assert "from -1 to 1" in e2cam(f"{LABEL} labeler=mine labeler.scale=9", status=1)


def test_a_labelers_unknown_part_is_refused_and_its_key_is_not_stored(e2cam, plug):
    config = "_target_: my_labeler.Alone\napi_key: hunter2\n"
    code = LABELER.replace("(self, scale)", "(self, api_key, scale=1)")
    plug("labeler", code.replace(", {})", ", {('x', 'y'): 1})"), config)
    assert "own ids and edges" in e2cam(f"{LABEL} labeler=mine", status=1)
    plug("labeler", code, config)
    e2cam(f"{LABEL} labeler=mine out=labels")
    assert not [file for file in Path("labels").iterdir() if "hunter2" in file.read_text()]


def test_a_designer_proposes_the_teams_and_an_edit_labels_anew(e2cam, plug):
    config = "_target_: my_topology.Line\nsize: 2\ngraphs: 2\n"
    for code in (DESIGNER, DESIGNER.replace("+ draw", "+ 2 * draw")):
        plug("topology", code, config)
        e2cam(f"{LABEL} topology=mine labeler.repetitions=1")
    folders = Path("runs/label").glob("synthetic-Line-*")
    sizes = sorted(sorted({len(label.nodes) for label in read_labels(f)}) for f in folders)
    assert sizes == [[2, 3], [2, 4]]


def test_a_key_of_a_designer_or_a_logger_is_kept_out_of_what_is_saved(plug):
    plug("topology", DESIGNER.replace("(self, size)", "(self, api_key, size=2)"), "")
    line = {"_target_": "my_topology.Line", "api_key": "hunter2"}
    settings = WorkloadSettings(llm=Simulated(), dataset=dataset_named("synthetic"), topology=line)
    workload = Workload.of(settings.model_copy(update={"limit": 1}), "holdout")
    calibrated = workload.use(Session(settings, ()), ()).topology
    assert calibrated["source"]["api_key"] == "***"
    logger = {"comet": {"_target_": "lightning.pytorch.loggers.CometLogger", "api_key": "hunter2"}}
    assert TrainSettings(logger=logger).config["logger"]["comet"]["api_key"] == "***"

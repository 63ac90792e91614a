import json
import shutil
from pathlib import Path

import pytest
from loopback import LoopbackServer
from outputs import calls, rows
from sharding import answer, write_tasks

from e2cam.designers.shapes import Shape
from e2cam.evaluation.records import read_records
from e2cam.explainer.calibration import Calibration
from e2cam.explainer.trained import TrainedExplainer
from e2cam.llm.backend import CallFailedError
from e2cam.simulation.backend import SimulatedBackend
from e2cam.simulation.synthetic import synthetic_tasks

SAMPLES = Path(__file__).parents[1] / "samples"
WORLD = "explainer=model llm=simulated dataset=synthetic topology=chain topology.agents=4"
CALIBRATE = f"calibrate {WORLD} max_drop=50 confidence=0.8 limit=40 budgets=[E0+N25] thresholds=2"
EVALUATE = f"evaluate {WORLD} limit=3 repeats=1 wandb.mode=disabled out=e"
SAVED = Path("model/calibration.json")


@pytest.fixture
def e2cam(e2cam):
    shutil.copytree(SAMPLES / "explainer-1", "model")
    return e2cam


def test_a_budget_is_calibrated_saved_and_used_by_auto(e2cam):
    assert "e2cam calibrate explainer=model" in e2cam(EVALUATE, "budget=auto", status=1)
    promised = calls(e2cam(CALIBRATE, "dry_run=true"))
    assert not SAVED.exists()
    assert 0 < calls(e2cam(CALIBRATE, "out=c")) <= promised
    first, saved = SAVED.read_text(), Calibration.load(SAVED.parent)
    (chosen,) = (row for row in rows("c/candidates.csv") if row["verdict"] == "chosen")
    assert chosen["budget"] == str(saved.budget)
    assert len(saved.questions) == max(int(row["tasks"]) for row in rows("c/candidates.csv"))
    assert calls(e2cam(CALIBRATE, "out=c")) == 0
    assert SAVED.read_text() == first

    assert "Warning" not in e2cam(EVALUATE, "budget=auto", "pruners=degree")
    none, *pruned = rows("e/results.csv")
    assert none["budget"] == chosen["budget"]
    assert len({row["agents_kept"] for row in pruned} - {none["agents_kept"]}) == 1
    used = f"calibrated, on {len(saved.questions)} of these tasks, which are left out"
    assert used in e2cam(EVALUATE, "budget=auto", "dataset.split=holdout", "dataset.size=1000")
    assert used in Path("e/evaluation.html").read_text()
    output = e2cam(EVALUATE, "budget=auto", "llm.world=1", "topology.agents=3", status=1)
    assert "with the model simulated/1/world-0 and another team" in output


def test_auto_covers_new_teams_of_the_topology_that_was_calibrated(e2cam):
    shape = "topology=chain", "topology=random"
    e2cam(CALIBRATE.replace(*shape))
    assert Calibration.load(SAVED.parent).scope.graph_id is None
    evaluate = EVALUATE.replace(*shape)
    e2cam(evaluate, "budget=auto")
    assert "topology proposed" in e2cam(evaluate, "budget=auto", "topology.density=0.9", status=1)


def test_too_few_tasks_prune_nothing_and_cost_nothing(e2cam):
    shutil.copy(SAMPLES / "calibration-1.json", SAVED)
    output = e2cam(f"calibrate {WORLD} dataset.split=calibration")
    assert "This replaces T0.665722." in output
    assert "2 of the tasks are left out" in output
    assert "198 tasks are too few" in output
    assert "needs 708 tasks if pruning changes no answer, and about 6,900" in output
    assert (calls(output), str(TrainedExplainer.load(SAVED.parent).resolve("auto"))) == (0, "E0+N0")
    assert "prunes nothing" in e2cam(EVALUATE, "budget=auto", "dry_run=true")


def test_failed_tasks_prove_nothing(e2cam, monkeypatch):
    async def refuse(self, request):
        raise CallFailedError("overflow", "Too long.")

    monkeypatch.setattr(SimulatedBackend, "complete", refuse)
    assert "20 failed as overflow" in e2cam(CALIBRATE, status=3)
    assert json.loads(SAVED.read_text())["budget"] == "E0+N0"


def test_results_name_the_budget_that_ran_though_auto_has_changed_since(e2cam, monkeypatch):
    shutil.copy(SAMPLES / "calibration-1.json", SAVED)
    later, complete = SAVED.read_text().replace("T0.665722", "E0+N0"), SimulatedBackend.complete

    async def recalibrate(self, request):
        SAVED.write_text(later)
        return await complete(self, request)

    monkeypatch.setattr(SimulatedBackend, "complete", recalibrate)
    e2cam(EVALUATE, "budget=auto")
    assert {row["budget"] for row in rows("e/results.csv")} == {"T0.665722"}


def test_tasks_that_shaped_the_designer_prove_nothing(e2cam):
    job = f"calibrate explainer=model max_drop=50 confidence=0.8 {write_tasks(30)} out=c"
    with LoopbackServer(answer) as server:
        designer = "topology=agent_prune topology.limit=2 budgets=E0+N40 thresholds=0"
        llm = f"llm=server llm.base_url={server.url} llm.model={server.model}"
        output = e2cam(f"{job} {llm} {designer}")
    assert "on up to 28 tasks" in output
    assert not {"t0", "t1"} & {record.task_id for record in read_records(Path("c/records.jsonl"))}


@pytest.mark.parametrize("sample", ["calibration-1.json", "calibration-2.json"])
def test_a_stored_calibration_opens_whole_and_only_for_its_weights(e2cam, sample):
    stored = json.loads((SAMPLES / sample).read_text())
    SAVED.write_text(json.dumps(stored))
    pruner = TrainedExplainer.load(SAVED.parent)
    team = Shape("chain", 4).propose(synthetic_tasks("test", 1)[0])
    opened = pruner.calibration.model_dump(mode="json", exclude_unset=True)
    assert opened == stored | {"format": "e2cam-calibration/2"}
    assert pruner.prune([team], ["Why?"], "auto") == pruner.prune(
        [team], ["Why?"], pruner.calibration.budget
    )
    for change, message in [
        ({"weights_sha256": "0"}, "none since it was trained"),
        ({"format": "e2cam-calibration/9"}, "Upgrade e2cam"),
        ({"budget": "auto"}, "is damaged"),
    ]:
        SAVED.write_text(json.dumps(stored | change))
        assert message in e2cam(EVALUATE, "budget=auto", status=1)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"{CALIBRATE} confidence=95", "confidence"),
        (f"{CALIBRATE} budgets=auto", "what calibration finds"),
        (f"{CALIBRATE} budgets=[] thresholds=0", "nothing to try"),
        (f"{EVALUATE} budget=T0.5 pipeline=metagpt", "is for teams"),
        (f"{EVALUATE} budget=T0.5 pruners=causal", "needs a budget in percentages"),
    ],
)
def test_bad_settings_are_refused(e2cam, command, message):
    assert message in e2cam(command, status=1)

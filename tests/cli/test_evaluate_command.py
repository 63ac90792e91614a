import json
import logging
import re
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from outputs import calls, rows

from e2cam.evaluation.records import read_records
from e2cam.explainer.trained import TrainedExplainer
from e2cam.labeling.label_file import read_labels

WORLD = "llm=simulated dataset=synthetic topology=random"
TRAIN = "train labels=labels trainer.max_epochs=2 model.width=8 wandb.mode=disabled"
EVALUATE = f"evaluate {WORLD} limit=5 repeats=2 wandb.mode=disabled"


@pytest.fixture
def e2cam(e2cam):
    e2cam(f"label {WORLD} limit=4 out=labels")
    e2cam(TRAIN, "out=model")
    return e2cam


@pytest.mark.parametrize("word", ["out=caf\udce9", "dataset.path=caf\udce9.csv"])
def test_a_name_in_another_encoding_is_pointed_out(e2cam, word, monkeypatch):
    # W&B logs the name, and xdist cannot send a report that holds it.
    monkeypatch.setattr(logging.getLogger("wandb"), "disabled", True)
    for name in ("tasks.csv", "caf\udce9.csv"):
        Path(name).write_text("question,answer\nWhat is 1 + 1?,2\n")
    line = "evaluate llm=simulated topology=chain dataset=file dataset.path=tasks.csv"
    output = e2cam(line, "explainer=model", "wandb.mode=offline", word, status=1)
    assert "caf\\udce9" in output
    assert "PYTHONUTF8=1" in output


def test_every_other_pruner_is_shown_beside_the_explainer(e2cam):
    others = ["no_message_passing", "causal", "degree", "no_edges", "random_tokens"]
    command = f"{EVALUATE} explainer=model pruners=[{','.join(others)}] out=e"
    promised = calls(e2cam(command, "dry_run=true"))
    assert 0 < calls(e2cam(command)) <= promised
    arms = {row["pruner"]: row for row in rows("e/results.csv")}
    assert set(arms) == {
        "none",
        "explainer",
        "random",
        "role_averages",
        "best_single",
        "best_k",
        "similarity",
        *others,
    }
    assert all(arms[arm]["vs_random_low"] for arm in others)
    assert float(arms["no_edges"]["edges_kept"]) == 0

    (twin,) = Path("model/no_message_passing").iterdir()
    assert TrainedExplainer.load(twin).card.model["layers"] == 0
    records = map(json.loads, Path("e/records.jsonl").read_text().splitlines())
    ran = [tuple(r["nodes"]) for r in records if r["pruner"] == "causal" and r["repeat"] == 0]
    assert ran == [x.subgraphs["E25+N20"].nodes for x in read_labels(Path("e/causal_labels"))]
    assert calls(e2cam(command, "dry_run=true")) <= 5 * 2 * 6  # random_tokens is only bounded


def test_a_twin_without_its_labels_is_refused_before_any_call(e2cam):
    shutil.rmtree("labels")
    output = e2cam(
        EVALUATE, "explainer=model", "pruners=no_message_passing", "cache_dir=new", status=1
    )
    assert "leave that pruner out" in output
    assert not Path("new").exists()


def test_several_training_seeds_make_one_row(e2cam):
    e2cam(TRAIN, "seed=1", "out=second")
    e2cam(EVALUATE, "explainer=[model,second]", "out=e")
    assert [row["training_seeds"] for row in rows("e/results.csv")] == list("1221111")
    assert "listed twice" in e2cam(EVALUATE, "explainer=[model,model]", status=1)


def test_a_designer_is_not_tested_on_its_own_tasks_unawares(e2cam):
    learned = EVALUATE.replace("topology=random", "topology=agent_prune") + " explainer=model"
    assert "fitted on" not in e2cam(learned)
    assert "fitted on 1 of these" in e2cam(learned, "dataset.split=calibration", "out=e")
    assert "fitted on 1 of these" in Path("e/evaluation.html").read_text()
    Path("sums.csv").write_text("question,answer\nWhat is 1 + 1?,2\n")
    own = learned.replace("dataset=synthetic", "dataset=file dataset.path=sums.csv")
    assert "tested on 1 tasks that it is fitted on" in e2cam(own, status=1)


def test_the_page_warns_of_overlap_with_training_also_after_a_merge(e2cam):
    job = f"{EVALUATE} explainer=model dataset.split=calibration"
    trained_on = {label.task_id for label in read_labels(Path("labels"))}
    e2cam(job, "out=whole")
    e2cam(job, "-m", "shards=2", "shard=0,1", "out=split")
    e2cam("merge shards=split wandb.mode=disabled")
    for folder in ("whole", "split"):
        assert Path(folder, "evaluation.html").read_text().count("trained on 4 of these") == 1
        assert {(row["n"], row["seen"]) for row in rows(f"{folder}/results.csv")} == {("5", "0")}
        assert not trained_on & {r.task_id for r in read_records(Path(folder, "records.jsonl"))}


def test_agreement_of_two_labellings(e2cam):
    assert "share their replies" in e2cam("agreement labels=[labels,labels] out=same")
    e2cam(f"label {WORLD} limit=3 seed=1 out=second")
    assert "share their replies" not in e2cam("agreement labels=[labels,second] out=other")
    same, other = (rows(f"{folder}/agreement.csv")[0] for folder in ("same", "other"))
    assert (float(same["value"]), other["shared_graphs"]) == (1, "3")
    assert float(other["value"]) < 1
    e2cam(f"label {WORLD} limit=2 topology.agents=3 out=small")
    assert "share no finished graph" in e2cam("agreement labels=[labels,small]", status=1)


class FirstTwo:
    def prune(self, case):
        return case.team.keeping(case.team.agent_ids[:2], case.team.edges)


def test_prices_pins_and_a_pruner_of_ones_own_reach_the_results(e2cam, monkeypatch):
    monkeypatch.setitem(sys.modules, "own_pruner", SimpleNamespace(FirstTwo=FirstTwo))
    words = (
        "llm.price={input:1000,output:4000}",
        "keep=[a5]",
        "+pruner.mine._target_=own_pruner.FirstTwo",
    )
    output = e2cam(f"{EVALUATE} explainer=model budget=E0+N60 out=e", *words)
    assert "money saved: explainer" in output
    assert re.search("too few to tell whether (the explainer|it) beats", output)
    for record in map(json.loads, Path("e/records.jsonl").read_text().splitlines()):
        outcome, nodes = record["outcome"], record["nodes"]
        read, written = (
            sum(u[side] for u in outcome["usage"].values()) for side in ("input", "output")
        )
        assert (read + written, outcome["money"]) == (
            outcome["tokens"],
            pytest.approx((read + 4 * written) / 1000),
        )
        assert outcome["usage"].keys() - {"(decider)"} == set(nodes)
        assert (
            nodes == ["a1", "a2"]
            if record["pruner"] == "mine"
            else "a5" in nodes or record["pruner"] == "best_single"
        )
    assert "no agent or edge 'a9'" in e2cam(f"{EVALUATE} explainer=model keep=[a9]", status=1)


def test_held_out_labels_score_an_explainer_with_no_llm(e2cam):
    e2cam("label llm=simulated dataset=synthetic dataset.split=test limit=4 topology=chain out=new")
    output = e2cam("evaluate explainer=model labels=new out=e")
    assert "The worst cases: synthetic-test" in output
    assert {row["by"] for row in rows("e/scores.csv")} == {"all", "dataset", "agents", "role"}
    assert {row["pruner"] for row in rows("e/scores.csv")} == {"explainer", "role_averages"}
    assert "No held-out label" in e2cam("evaluate explainer=model labels=labels", status=1)

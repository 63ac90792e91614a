import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from offline_wandb import offline_runs
from outputs import calls, rows

from e2cam.graph.team_file import read_team
from e2cam.io.bundled import CONF
from e2cam.labeling.label_file import read_labels

WORLD = "llm=simulated dataset=synthetic topology=random"
QUICK = "trainer.max_epochs=3 model.width=16"


@pytest.mark.slow
def test_label_train_and_evaluate(e2cam):
    e2cam(f"label {WORLD} limit=6 out=one")
    e2cam(f"label {WORLD} limit=4 topology.agents=3 topology.rounds=2 out=two")
    train = f"train labels=[one,two] {QUICK} out=model"
    assert "from 10 graphs" in e2cam(train)
    (logged,) = offline_runs("model")
    assert logged.config["trainer"]["max_epochs"] == 3
    assert {"val/edge_auc", "train/loss"} <= set(logged.metrics)
    assert "Resuming after epoch 3" in e2cam(train)
    assert {run.id for run in offline_runs("model")} == {logged.id}  # so they sync as one
    assert "other labels or settings" in e2cam(train, "labeler.alpha=0.1", status=1)

    evaluate = f"evaluate explainer=model {WORLD} limit=12 topology.agents=6 repeats=2"
    promised = calls(e2cam(evaluate, "dry_run=true"))
    output = e2cam(evaluate, "out=results")
    assert 0 < calls(output) <= promised
    assert "trained on" not in output
    none, explainer, random, *_ = rows("results/results.csv")
    assert list(none)[:10] == [
        *("llm", "dataset", "topology", "agents", "budget", "pruner"),
        *("n", "failed", "accuracy", "tokens"),
    ]
    assert [row["pruner"] for row in (none, explainer, random)] == ["none", "explainer", "random"]
    assert (explainer["n"], explainer["agents"], explainer["budget"]) == ("12", "6", "E25+N20")
    assert (
        float(explainer["delta_low"]) < float(explainer["delta"]) < float(explainer["delta_high"])
    )
    assert float(explainer["tokens_saved"]) > 10
    records = list(map(json.loads, Path("results/records.jsonl").read_text().splitlines()))
    right = [r["outcome"]["correct"] for r in records if r["pruner"] == "explainer"]
    assert (len(records), round(100 * sum(right) / 24, 3)) == (168, float(explainer["accuracy"]))
    assert Path("results/accuracy_vs_tokens.png").read_bytes().startswith(b"\x89PNG")
    assert "Sent 0 calls" in e2cam(evaluate, "out=again")
    assert "trained on 6 of these" in e2cam(evaluate, "dataset.split=calibration", "dry_run=true")


@pytest.mark.slow
def test_training_counts_a_label_once_and_mixes_no_utilities(e2cam):
    e2cam(f"label {WORLD} labeler=paper limit=3 out=one")
    e2cam(f"label {WORLD} limit=2 labeler=paper labeler.alpha=1 out=two")
    train = f"train labels=[one,two] {QUICK} wandb.mode=disabled"
    assert "differ in labeler.alpha" in e2cam(train, status=1)
    assert "from 3 graphs" in e2cam(train, "labeler.alpha=1")

    e2cam(f"label {WORLD} limit=2 out=fast")
    train = f"train labels=[one,fast] {QUICK} wandb.mode=disabled"
    assert "both labeler=paper and labeler=fast" in e2cam(train, status=1)
    assert "from 5 graphs" in e2cam(train, "labeler.agent_weight=0")
    assert "from 5 graphs" in e2cam(train, "labeler.alpha=1")


def test_training_on_shards_says_to_merge_them(e2cam):
    e2cam(f"label {WORLD} limit=2 shards=2 shard=0 out=split")
    assert "e2cam merge shards=split" in e2cam("train labels=split", status=1)


@pytest.mark.slow
def test_train_py_and_explain_need_no_setting_no_llm_and_no_login(e2cam, tmp_path):
    environment = {k: v for k, v in os.environ.items() if not k.startswith("WANDB_")}
    environment |= {
        "NETRC": str(tmp_path / "no-netrc"),
        "WANDB_CONFIG_DIR": str(tmp_path),
        "WANDB_BASE_URL": "http://127.0.0.1:9",
    }
    command = [sys.executable, CONF.parent / "train.py", "trainer.max_epochs=3"]
    subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, check=True)
    assert "val/loss" in offline_runs("runs/explainer")[0].metrics
    assert "example team" in e2cam("explain budget=E0+N60 out=page")
    assert len(read_team(Path("page/pruned.json")).agents) == 3
    assert "solver" in e2cam("explain task_id=specialists/seen/holdout/1")
    assert "SmolLM2" in Path("page/explanation.html").read_text()


def test_grade(e2cam):
    replies = [
        {"id": 1, "question": "Half of 5?", "answer": "2.5", "reply": "It is **5/2** cups."},
        {"id": 2, "question": "Pick", "choices": ["x", "y"], "answer": "A", "reply": "Answer: (B)"},
    ]
    Path("replies.jsonl").write_text("\n".join(map(json.dumps, replies)))
    assert "1 of 2 replies" in e2cam("grade dataset.path=replies.jsonl out=g")
    grades = map(json.loads, Path("g/grades.jsonl").read_text().splitlines())
    found = [(grade["id"], grade["extracted"], grade["correct"]) for grade in grades]
    assert found == [("1", "2.5", True), ("2", "B", False)]


def test_grade_maps_columns_and_counts_how_replies_were_read(e2cam):
    rows = ["q,x,y,key,said", *(f"Pick,u,v,B,{reply}" for reply in ("Answer: B", "So B.", "No."))]
    Path("replies.csv").write_text("\n".join(rows))
    columns = "dataset.columns={question:q,choices:[x,y],answer:key} dataset.columns.reply=said"
    said = " ".join(e2cam(f"grade dataset.path=replies.csv {columns} out=g").split())
    assert "(B) v Right answer: B" in said
    assert "1 give no answer that can be read. 1 are in the format" in said
    grades = map(json.loads, Path("g/grades.jsonl").read_text().splitlines())
    assert [grade["reading"] for grade in grades] == ["strict", "fallback", "unreadable"]


@pytest.mark.slow
def test_the_demo_runs_on_a_real_model(e2cam):
    tiny = "llm.model=HuggingFaceTB/SmolLM2-135M-Instruct llm.sampling.max_tokens=6 limit=2"
    output = e2cam(f"demo {tiny} out=demo")
    assert all(text in output for text in ("too small", "(removed)", "e2cam label dataset=gsm8k"))
    assert [label.status for label in read_labels(Path("demo/labels"))] == ["ok", "ok"]
    assert len(read_team(Path("demo/pruned.json")).agents) == 3
    assert "<svg" in Path("demo/explanation.html").read_text()

"""Running again into one folder with another model, prompt, task file or seed."""

import json
import shutil
from pathlib import Path

import pytest
from faults.jobs import JOBS, SAMPLES, TRAIN, run
from faults.model import reply
from loopback import LoopbackServer

pytestmark = pytest.mark.slow

OWN_TEAM = ("topology=file", "topology.path=team.json", "dataset=file", "dataset.path=tasks.jsonl")


def write_inputs(prompt="Add.", answer=2):
    nodes = [{"id": name, "role": "Adder", "prompt": prompt} for name in "ab"]
    team = {"nodes": nodes, "edges": [{"source": "a", "target": "b"}]}
    Path("team.json").write_text(json.dumps(team))
    task = {"id": "t", "question": "What is 1 + 1?", "answer": answer}
    Path("tasks.jsonl").write_text(json.dumps(task))


def files_of(folder):
    return {path.name: path.read_bytes() for path in Path(folder).glob("[!.]*") if path.is_file()}


@pytest.mark.parametrize("labeler", ["paper", "fast"])
def test_labelling_refuses_to_resume_and_changes_nothing(labeler):
    words = ["label", f"labeler={labeler}", "llm=simulated", *OWN_TEAM, "out=out"]
    write_inputs()
    run(words)
    before = files_of("out")
    for inputs, changes, message in (
        ({}, ["llm.world=1"], "llm=simulated/1/world-0 (now simulated/1/world-1)"),
        ({}, ["seed=1"], "seed=0 (now 1)"),
        ({"prompt": "Sum."}, [], "labels of another team for task t"),
        ({"answer": 3}, [], "Task t or its prompts have changed"),
    ):
        write_inputs(**inputs)
        output = run([*words, *changes], status=1)
        assert (message in output, "Choose another out=DIR" in output) == (True, True), output
        assert files_of("out") == before


def test_cam_refuses_to_resume_and_changes_nothing(undisturbed):
    shutil.copytree(undisturbed("cam").folder / "out", "out")
    before, pipeline = files_of("out"), Path("pipeline-1.yaml")
    with LoopbackServer(reply) as server:
        words = JOBS["cam"].line(server)
        assert "(now loopback-model@new)" in run([*words, "llm.tag=new"], status=1)
        assert "seed=0 (now 1)" in run([*words, "seed=1"], status=1)
        pipeline.write_text(pipeline.read_text().replace("Look for faults", "Be kind"))
        assert "prompts have changed" in run(words, status=1)
    assert (files_of("out"), server.requests) == (before, [])


def test_training_refuses_to_resume_and_changes_nothing(undisturbed):
    shutil.copytree(undisturbed("train").folder / "out", "out")
    before = files_of("out")
    for change in ("seed=1", f"labels={SAMPLES / 'labels-1-cam'}"):
        assert "other labels or settings" in run(TRAIN.line(None, change), status=1)
        assert files_of("out") == before


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("design", "topology.seed=1"),
        ("evaluate", "llm.tag=new"),
        ("calibrate", "seed=1"),
        ("reproduce", "llm.tag=new table.figure=pareto"),
    ],
)
def test_other_results_move_aside_whole_and_lend_the_new_ones_nothing(name, change, undisturbed):
    job, clean = JOBS[name], undisturbed(name)
    shutil.copytree(clean.folder, ".", dirs_exist_ok=True)
    before = files_of("out")
    with LoopbackServer(reply) as server:
        output = run(job.line(server, *change.split()))
    assert "out held other results, which are now in out/earlier/1." in output
    assert files_of("out/earlier/1") == before
    assert job.written() != clean.results
    assert len(server.requests) > len(clean.calls) / 2


def test_an_evaluation_sees_edited_files_and_keeps_no_copy_of_equal_results():
    words = ["evaluate", "explainer=explainer-1", "llm=simulated", "wandb.mode=disabled", *OWN_TEAM]
    kept = []
    for inputs in ({}, {"prompt": "Sum."}, {"prompt": "Sum.", "answer": 3}):
        write_inputs(**inputs)
        run([*words, "out=out"])
        kept.append(files_of("out"))
    assert "earlier" not in run([*words, "out=out"])
    assert [files_of(folder) for folder in sorted(Path("out/earlier").iterdir())] == kept[:2]

"""What a command does, Python does: through the same workflow."""

import asyncio
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path

import hydra
import pytest
from talk import EXPLAINER

import e2cam
from e2cam import Agent, E2camError, Team
from e2cam.runtime.threads import current_host, hosted

TASKS = [e2cam.make_task(f"What is {n} + 1?", n + 1) for n in range(3)]


def test_a_dry_run_counts_what_the_job_then_sends():
    job = {"llm": e2cam.Simulated(), "dataset": TASKS, "topology": "chain", "labeler": "paper"}
    most = e2cam.run("label", **job, dry_run=True).calls
    assert not Path("runs/calls").exists()
    done = e2cam.run("label", **job)
    assert (done.calls, done.value.labelled) == (most, 3)
    assert e2cam.run("label", **job, dry_run=True).calls == 0
    assert 0 < e2cam.run("label", "labeler.paired=true", **job, dry_run=True).calls < most


def test_cam_runs_even_in_a_notebook_and_inside_a_hydra_program():
    async def cell():
        words = "dataset=synthetic_code", "pipeline=compact", "labeler.baselines=false"
        return e2cam.run("label", *words, labeler="cam", llm="simulated", limit=1)

    with hydra.initialize(version_base="1.3"):
        done = asyncio.run(cell())
    assert (done.folder / "ranking.csv").exists()


@pytest.mark.parametrize(
    ("arguments", "settings", "cause"),
    [
        (["lable"], {}, "Did you mean 'label'"),
        (["label", "sede=1"], {}, "sede"),
        (["label"], {"sede": 1}, "Did you mean 'seed'"),
        (["label"], {"llm": "simulatd"}, "simulated"),
        (["label", "llm.attempts=1"], {"llm": e2cam.Simulated()}, "no effect beside llm="),
        (["evaluate"], {}, "Give explainer="),
    ],
)
def test_bad_input_is_named(arguments, settings, cause):
    with pytest.raises(E2camError, match=cause):
        e2cam.run(*arguments, **settings)


@pytest.mark.slow
def test_a_team_of_functions_is_calibrated_and_then_pruned_by_auto():
    def knows(turn):
        return e2cam.Reply("Answer: 4", 5, 5)

    team = Team([Agent(name, "Solver", function=knows) for name in "abcd"], decider="vote")
    tasks = [e2cam.make_task(f"What is {n} + {4 - n}?", 4) for n in range(80)]
    explainer = e2cam.load_explainer(shutil.copytree(EXPLAINER, "explainer"))
    with pytest.raises(E2camError, match="needs a calibration"):
        explainer.prune(team, "Why?", "auto")
    budgets = ["E0+N25", "E0+N50"]
    assert (
        e2cam.calibrate(explainer, team, tasks, out="c", max_drop=20, budgets=budgets) == "E0+N50"
    )
    answer = explainer.run(team, "What is 2 + 2?", budget="auto")
    assert (answer.answer, answer.tokens, len(answer.steps)) == ("4", 20, 2)
    job = {"topology": team, "dataset": tasks, "llm": None, "max_drop": 20, "thresholds": 0}
    e2cam.run("calibrate", explainer=explainer, budgets="E0+N25", **job)
    assert len(explainer.prune(team, "Why?", "auto").agents) == 3


def test_a_job_cancelled_between_its_calls_stops_and_still_cleans_up():
    ran, started = [], threading.Event()

    async def note(name):
        ran.append(name)

    def job():
        host = current_host.get()
        try:
            started.set()
            while "cancelled" not in ran:
                time.sleep(0.01)
            host.run(note("work"))
        finally:
            host.run(note("cleanup"), is_cleanup=True)

    async def main():
        task = asyncio.create_task(hosted(job))
        await asyncio.to_thread(started.wait)
        task.cancel()
        await asyncio.sleep(0)
        ran.append("cancelled")
        await task

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(main())
    assert ran == ["cancelled", "cleanup"]


def test_labels_never_outlive_the_model_behind_a_named_back_end():
    team = Team([Agent("a", "Critic", model="large"), Agent("b", "Critic")])

    def label(world, **more):
        backends = {"large": e2cam.Simulated(world)}
        job = {"topology": team, "dataset": TASKS, "llm": "simulated", "backends": backends}
        return e2cam.run("label", **job, **more)

    first, second = label(1), label(2)
    assert (first.folder != second.folder, second.calls > 0) == (True, True)
    with pytest.raises(E2camError, match="holds labels made with llm="):
        label(2, out=first.folder)


def test_a_program_that_abandons_its_loop_still_exits():
    code = """
import asyncio, e2cam
async def stop(turn):
    loop.stop()
    await asyncio.sleep(100)
team = e2cam.Team([e2cam.Agent("a", "Tool", function=e2cam.versioned(stop, 1))], decider="vote")
loop = asyncio.new_event_loop()
loop.create_task(e2cam.label_async(team, [e2cam.make_task("Why?", 1)], out="labels"))
loop.run_forever()
"""
    subprocess.run([sys.executable, "-c", code], check=True, timeout=60)

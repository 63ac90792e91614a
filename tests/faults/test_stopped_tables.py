"""A table that is stopped, sharded or packed ends as one that ran straight through."""

import json
import os
import signal
import subprocess
import sys
import zipfile
from itertools import count
from pathlib import Path

import pytest
from faults.jobs import Job, run
from faults.model import reply
from loopback import LoopbackServer
from offline_wandb import offline_runs
from outputs import calls, rows

from e2cam.experiments.tables import passes

pytestmark = pytest.mark.slow
TABLE = Job(
    "reproduce table=e2_main datasets=synthetic limit=8 repeats=2 table.baselines=direct "
    "table.train_on=chain table.topologies=[chain,agent_prune] topologies.chain.agents=3 "
    "topologies.agent_prune.agents=3 topologies.agent_prune.samples=2 labeler.repetitions=1 "
    "trainer.max_epochs=5 model.width=2 model.layers=1 wandb.mode=disabled",
    ("results.csv", "table.md", "table.tex", "changes.png", "changes.pdf"),
)


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    """Its folder, and the calls that it sent."""
    folder = tmp_path_factory.mktemp("unbroken")
    with LoopbackServer(reply) as server:
        run(TABLE.line(server), folder=folder)
    return folder, len(server.requests)


def sizes():
    """Of each row that has results: its tasks, and the runs of each."""
    found = (r for r in rows("out/results.csv") if r["n"] != "0")
    return {(r["topology"], r["pruner"]): (int(r["n"]), int(r["repeats"])) for r in found}


def test_every_stop_leaves_a_valid_table_and_no_call_is_paid_twice(unbroken):
    with LoopbackServer(reply) as server:

        def go_on(most):
            before = len(server.requests)
            output = run(TABLE.line(server, f"max_calls={most}", "llm.concurrency=1"))
            assert (len(server.requests) - before, "Stopped at max_calls" in output) == (most, True)
            assert "The table is unfinished." in Path("out/table.tex").read_text()
            assert {row["failed"] for row in rows("out/results.csv")} == {"0"}
            return sizes()

        assert go_on(8 * 3 * 4 + 10) == {}  # after the labels, amid a designer's fit
        assert not list(Path("runs/calls/designers").glob("*/designer.json"))
        assert "No task is finished." in Path("out/table.md").read_text()

        first = go_on(90)
        assert {arm for _, arm in first} == {"none", "explainer"}
        tasks = [n for n, _ in first.values()]
        assert (len(first), max(tasks) - min(tasks) <= 1, max(tasks) < 8) == (5, True, True)

        later = go_on(130)
        assert {n for n, _ in later.values()} == {8}
        assert {arm for _, arm in later} == {"none", "explainer", "random"}
        assert min(repeats for _, repeats in later.values()) == 1

        assert "Stopped at max_hours" in run(TABLE.line(server, "max_hours=1e-9"))
        assert sizes() == later
        run(TABLE.line(server))
    assert TABLE.written() == TABLE.written(unbroken[0] / "out")
    assert len(server.requests) == unbroken[1]
    assert not Path("out/earlier").exists()


def test_ctrl_c_leaves_a_table_and_wandb_has_had_results_before(unbroken, monkeypatch):
    monkeypatch.setattr(passes, "_PUBLISH_EVERY", 0)
    arrivals = count()

    def interrupts(body):
        if body["temperature"] == 0.2 and next(arrivals) == 40:
            os.kill(os.getpid(), signal.SIGINT)
        return reply(body)

    with LoopbackServer(interrupts) as server:
        words = "llm.concurrency=1", "wandb.mode=offline"
        assert "what is finished is in out" in run(TABLE.line(server, *words), status=130)
        assert 0 < sizes()["chain", "explainer"][0] < 8
        assert len(list(Path("out/wandb").glob("offline-*/files/media/table/*"))) > 1
        assert offline_runs("out")[0].metrics["spent/sent"] > 40
        monkeypatch.setattr(passes, "_PUBLISH_EVERY", 600)
        run(TABLE.line(server))
    assert TABLE.written() == TABLE.written(unbroken[0] / "out")


def test_shards_share_the_calls_and_the_last_prints_the_whole_table(unbroken):
    with LoopbackServer(reply) as server:
        run(TABLE.line(server, "shards=2", "shard=0"))
        assert set(sizes().values()) == {(4, 1)}
        assert "merge" not in run(TABLE.line(server, "shards=2", "-m", "shard=0,1"))
        assert TABLE.written() == TABLE.written(unbroken[0] / "out")
        assert len(server.requests) == unbroken[1]
        assert calls(run(TABLE.line(server, "stages_dir=anew"))) == 0


def test_a_pack_rebuilds_the_table_in_an_empty_folder_and_holds_no_key(unbroken):
    run(["pack", "results=out", f"out={Path.cwd()}"], folder=unbroken[0])
    Path("empty").mkdir()
    command = [sys.executable, "-m", "e2cam", "rebuild", "pack=../table.zip", "out=out"]
    plain = os.environ | {"ATEN_CPU_CAPABILITY": "default", "OPENBLAS_CORETYPE": "Nehalem"}
    done = subprocess.run(command, cwd="empty", env=plain, capture_output=True, text=True)
    assert "It equals the packed table" in done.stdout + done.stderr, done.stderr
    assert TABLE.written("empty/out") == TABLE.written(unbroken[0] / "out")

    with LoopbackServer(reply) as server:
        line = TABLE.line(server, "cache_dir=empty/out/calls")
        output = run([word.replace("url=http://", "url=http://a:secret@") for word in line])
    assert (server.requests, "Fitting" in output) == ([], False)
    run(["pack", "results=out"])
    with zipfile.ZipFile("out/table.zip") as pack:
        assert not any(b"secret" in pack.read(name) for name in pack.namelist())


@pytest.mark.parametrize(
    ("name", "content", "fault"),
    [
        ("calls/../../x", "", "outside it"),
        ("calls/a/explainer.json", json.dumps({"model": {"_target_": "own.Net"}}), "trust_code"),
        (None, "", "not a whole pack"),
    ],
)
def test_a_pack_that_is_damaged_or_would_run_code_is_refused(unbroken, name, content, fault):
    run(["pack", "results=out", f"out={Path.cwd()}"], folder=unbroken[0])
    with zipfile.ZipFile("table.zip", "a") as pack:
        pack.writestr(name or "more", content)
    if not name:
        Path("table.zip").write_bytes(Path("table.zip").read_bytes()[:-100])
    assert fault in run(["rebuild", "pack=table.zip", "out=out"], status=1)
    assert not Path("out/calls").exists()

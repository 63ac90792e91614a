import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from shutil import which
from tempfile import TemporaryDirectory

import pytest
from hydra.core.config_store import ConfigStore
from hydra.core.plugins import Plugins
from loopback import LoopbackServer
from sharding import Gate, against, pid_of, repeated, write_tasks

TESTS = Path(__file__).parents[1]
ISOLATED = ["unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"]


def assert_merged_equals_single(folder):
    assert (folder / "split/labels.jsonl").read_bytes() == (
        folder / "single/labels.jsonl"
    ).read_bytes()


@pytest.mark.slow
def test_a_killed_ray_worker_loses_no_finished_work(tmp_path):
    if not (which("unshare") and which("ip")) or subprocess.run([*ISOLATED, "true"]).returncode:
        pytest.skip("Ray may run only in a network namespace: needs unshare, ip and namespaces")
    (job := tmp_path / "job").mkdir()
    with TemporaryDirectory() as ray_files:  # short, since Ray puts its sockets there
        environment = {key: value for key, value in os.environ.items() if "RAY_" not in key}
        environment |= {"HOME": ray_files, "RAY_TMPDIR": ray_files, "RAY_USAGE_STATS_ENABLED": "0"}
        command = [*ISOLATED, sys.executable, TESTS / "ray_cluster.py"]
        subprocess.run(command, cwd=job, env=environment, check=True, timeout=600)
    seen = json.loads((job / "report.json").read_text())

    assert (seen["nodes"], seen["status"]) == (2, 0)
    assert 0 < seen["labels_before"] < 8
    assert len(seen["repeated"]) == Gate.slots
    assert all(body in seen["held"] for body in seen["repeated"])
    assert seen["sent"] == seen["single"] + Gate.slots
    assert_merged_equals_single(job)
    assert "shard=1: done, in split/shard-1-of-2" in seen["output"]
    assert "There is no Ray cluster to join" in seen["no_cluster"]
    assert f"{job}/data/svamp/SVAMP.json differs from the pinned file" in seen["bad_data"]
    assert "Traceback" not in seen["bad_data"]


@pytest.mark.slow
def test_a_requeued_submitit_job_resumes(e2cam, tmp_path):
    gate = Gate(["split/shard-0-of-1"])
    with LoopbackServer(gate) as server:
        job = f"label {against(server, write_tasks(8))} llm.concurrency={gate.slots}"
        launch = "-m shards=1 shard=0 hydra/launcher=submitit_local out=split"
        with subprocess.Popen(
            [sys.executable, "-m", "e2cam", *f"{job} {launch}".split()]
        ) as driver:
            try:
                gate.wait_until_stalled(driver)
                worker = pid_of("split/shard-0-of-1")
                for number in (signal.SIGTERM, signal.SIGUSR2):  # as Slurm preempts a job
                    os.kill(worker, number)
                while len(gate.held) == gate.slots and driver.poll() is None:
                    time.sleep(0.1)  # until the next run of the job asks
            finally:
                gate.open()
        assert driver.returncode == 0
        again = repeated(server.requests)
        assert again
        assert not [body for body in again if body in gate.answered]
        e2cam(job, "out=single", "cache_dir=apart")
    e2cam("merge shards=split")
    assert_merged_equals_single(tmp_path)


def test_slurm_is_asked_for_gpus_and_time_and_its_refusal_is_one_message(e2cam, monkeypatch):
    for name in ("sbatch", "srun"):
        Path(name).write_text('#!/bin/sh\ncp "$1" script\necho "invalid partition" >&2\nexit 1\n')
        Path(name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path.cwd()}:{os.environ['PATH']}")
    launch = "-m shards=3 shard=range(3) hydra/launcher=submitit_slurm hydra.launcher.partition=a"
    output = e2cam(f"label llm.tensor_parallel=2 llm.data_parallel=3 {launch}", status=1)
    assert "The submitit_slurm launcher failed: invalid partition." in output
    for option in ("gpus-per-node=6", "time=240", "array=0-2", "partition=a", "signal=USR2@120"):
        assert f"#SBATCH --{option}" in Path("script").read_text()


@pytest.mark.parametrize(
    ("launcher", "llm", "line"),
    [
        ("ray", "llm.tensor_parallel=2 llm.data_parallel=3", "num_gpus: 6"),
        ("ray", "llm=simulated", "num_gpus: 0"),
        ("submitit_slurm", "llm=simulated", "gpus_per_node: null"),
    ],
)
def test_a_launcher_asks_for_the_gpus_of_every_replica(e2cam, launcher, llm, line):
    shown = "--cfg all --package hydra.launcher --resolve"  # which launches nothing
    assert line in e2cam(f"label hydra/launcher={launcher} {llm} {shown}")


@pytest.mark.parametrize(("launcher", "extra"), [("ray", "ray"), ("submitit_slurm", "slurm")])
def test_a_missing_plugin_names_its_extra(e2cam, monkeypatch, launcher, extra):
    Plugins.instance()
    monkeypatch.delitem(ConfigStore.instance().repo["hydra"]["launcher"], f"{launcher}.yaml")
    # A config that cannot be composed, so nothing could start even if the plugin were found.
    output = e2cam(f"label -m hydra/launcher={launcher} hydra.launcher.none=1", status=1)
    assert f'pip install ".[{extra}]"' in output


@pytest.mark.parametrize(
    "setting", ["llm.base_url=http://ann:secret@127.0.0.1/v1", "llm.extra_args='--api-key secret'"]
)
def test_a_launcher_that_saves_its_jobs_is_given_no_key(e2cam, setting):
    output = e2cam(
        "label -m hydra/launcher=submitit_local hydra.launcher.none=1", setting, status=1
    )
    assert ("holds a key" in output, "secret" in output) == (True, False)


def test_a_launcher_is_not_ignored_outside_a_sweep(e2cam):
    assert "Add -m" in e2cam("label llm=simulated hydra/launcher=submitit_local", status=1)

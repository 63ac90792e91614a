import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from e2cam.cli.sweep import own_gpus
from e2cam.errors import E2camError

SERVE = """
import os, pathlib, signal, sys, time
sys.path.insert(0, sys.argv[1])
from loopback import LoopbackServer
pathlib.Path(f"gpu-{os.environ['CUDA_VISIBLE_DEVICES']}").touch(exist_ok=False)
while len(list(pathlib.Path().glob("gpu-*"))) < 2:  # both jobs run at once
    time.sleep(0.1)
with LoopbackServer(lambda body: "Answer: A", model="m", port=int(sys.argv[2])):
    signal.pause()
"""


def test_a_job_waits_while_every_gpu_is_held(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setattr("e2cam.cli.sweep._POLL", 0.01)
    waits, given = threading.Event(), []
    monkeypatch.setattr("e2cam.cli.sweep.say", lambda text: waits.set())

    def job():
        with own_gpus(1, "0123", tmp_path):
            given.append(os.environ["CUDA_VISIBLE_DEVICES"])

    with own_gpus(2, "0123", tmp_path):
        with own_gpus(2, "0123", tmp_path):
            assert os.environ["CUDA_VISIBLE_DEVICES"] == "2,3"
            (third := threading.Thread(target=job)).start()
            assert waits.wait(60)
            assert given == []
        third.join()
    assert given in (["2"], ["3"])


def test_a_job_that_needs_more_gpus_than_there_are_is_refused(tmp_path):
    with pytest.raises(E2camError, match="needs 4 GPUs"), own_gpus(4, "01", tmp_path):
        pass


@pytest.mark.slow
def test_the_jobs_of_a_local_sweep_each_get_one_of_the_users_gpus(tmp_path):
    (tmp_path / "serve.py").write_text(SERVE)
    (smi := tmp_path / "nvidia-smi").write_text("#!/bin/sh\nprintf 'GPU %s: Fake\\n' 0 1 2 3\n")
    smi.chmod(0o755)
    command = f"llm.command=['{sys.executable}',serve.py,'{Path(__file__).parents[1]}','{{port}}']"
    words = "label -m seed=0,1 hydra/launcher=submitit_local llm.model=m dataset=synthetic limit=1"
    subprocess.run(
        [sys.executable, "-m", "e2cam", *words.split(), "topology=chain", command],
        cwd=tmp_path,
        env=os.environ
        | {"PATH": f"{tmp_path}:{os.environ['PATH']}", "CUDA_VISIBLE_DEVICES": "1,3"},
        check=True,
        timeout=600,
    )
    assert sorted(path.name for path in tmp_path.glob("gpu-*")) == ["gpu-1", "gpu-3"]

"""Labels on a two-node Ray cluster, kills a worker in mid-job, and writes down what happened.

Ray probes the network as it starts. So this runs only in namespaces of its own, with loopback
alone, and as their first process: all of Ray's processes end with it.
"""

import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import redirect_stderr, suppress
from pathlib import Path

from loopback import LoopbackServer
from sharding import Gate, against, pid_of, repeated, write_tasks

from e2cam.cli.main import main

RAY = Path(sys.executable).with_name("ray")
FOLDERS = ["split/shard-0-of-2", "split/shard-1-of-2"]
ON_RAY = ["-m", "shards=2", "hydra/launcher=ray"]


def start_node(address, *options):
    """In another folder than the job's, and with no E2CAM_DATA_DIR, as on another machine."""
    (home := Path("..", address)).mkdir()
    environment = {name: value for name, value in os.environ.items() if "E2CAM" not in name}
    command = [RAY, "start", f"--node-ip-address={address}"]
    sizes = ["--num-cpus=1", "--object-store-memory=80000000", "--disable-usage-stats"]
    subprocess.run([*command, *sizes, *options], cwd=home, env=environment, check=True)


def refusal(*words):
    with Path("refusal").open("w") as errors, redirect_stderr(errors), suppress(SystemExit):
        main(["label", "llm=simulated", "shard=0", *ON_RAY, *words])
    return Path("refusal").read_text()


def parent_of(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1]


def kill_a_worker():
    gate = Gate(FOLDERS)
    with LoopbackServer(gate) as server:
        job = ["label", *against(server, write_tasks(16)).split(), f"llm.concurrency={gate.slots}"]
        launch = [sys.executable, "-m", "e2cam", *job, *ON_RAY, "shard=range(2)", "out=split"]
        driver = subprocess.Popen(launch, stdout=subprocess.PIPE, text=True)
        gate.wait_until_stalled(driver)
        workers = [pid_of(folder) for folder in FOLDERS]
        seen = {
            "nodes": len(set(map(parent_of, workers))),
            "labels_before": len(Path(FOLDERS[1], "labels.jsonl").read_text().splitlines()),
        }
        os.kill(workers[1], signal.SIGKILL)
        gate.open()
        seen |= {"output": driver.communicate()[0], "status": driver.returncode}
        seen |= {"sent": len(server.requests), "repeated": repeated(server.requests)}
        main(["merge", "shards=split"])
        main([*job, "out=single", "cache_dir=apart"])
        single = len(server.requests) - seen["sent"]
    return seen | {"single": single, "answered": gate.answered, "held": gate.held}


if __name__ == "__main__":
    assert os.getpid() == 1
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    report = {"no_cluster": refusal()}
    subprocess.run([RAY, "get-auth-token", "--generate"], check=True, capture_output=True)
    start_node("127.0.0.2", "--head", "--port=6379", "--include-dashboard=false")
    start_node("127.0.0.3", "--address=127.0.0.2:6379")
    report |= kill_a_worker()

    Path("data/svamp").mkdir(parents=True)
    Path("data/svamp/SVAMP.json").write_text("[]")
    os.environ["E2CAM_DATA_DIR"] = "data"
    report["bad_data"] = refusal("dataset=svamp")
    Path("report.json").write_text(json.dumps(report))

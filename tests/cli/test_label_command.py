import json
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import yaml
from filelock import FileLock
from loopback import HANG, LoopbackServer, error

from e2cam.cli.main import COMMANDS
from e2cam.labeling.label_file import read_labels

SIMULATED = "label labeler=paper llm=simulated dataset=synthetic"


def served(server):
    llm = f"llm=server llm.base_url={server.url} llm.model={server.model}"
    return f"label labeler=paper {llm} dataset=synthetic"


def by_seed(body):
    return f"Thought {body['seed']} after {len(str(body))}. Answer: {'ABCD'[body['seed'] % 4]}"


def test_paired_labels_cost_at_most_180_calls_and_a_rerun_sends_none(e2cam):
    with LoopbackServer(by_seed) as server:
        command = f"{served(server)} limit=1 labeler.paired=true"
        assert "At most 180 calls to send" in e2cam(command, "dry_run=true")
        assert (server.requests, list(Path().iterdir())) == ([], [])
        e2cam(command)
        sent = [json.dumps(body) for body in server.requests]
        assert 150 < len(sent) == len(set(sent)) <= 180
    assert "0 of 1 graphs" in e2cam(command)
    assert "Sent 0 calls" in e2cam(command, "out=elsewhere")


def test_a_label_line_has_the_fixed_fields_and_the_run_is_recorded(e2cam):
    e2cam(SIMULATED, "limit=2", "seed=5", "budgets=E10+N30", "out=lab")
    line = json.loads(Path("lab/labels.jsonl").read_text().splitlines()[0])
    assert (line["format"], line["status"]) == ("e2cam-labels/3", "ok")
    assert {"task_id", "graph_id", "runs"} <= set(line)
    assert {"source", "target", "effect", "utility"} <= set(line["edges"][0])
    assert {"removed", "repetition", "outcome"} <= set(line["runs"][0])
    assert ({"id", "utility"} <= set(line["nodes"][0]), [*line["subgraphs"]]) == (True, ["E10+N30"])
    record = yaml.safe_load(Path("lab/label.yaml").read_text())
    assert (record["config"]["seed"], "torch" in record["versions"]) == (5, True)
    assert json.loads(Path("lab/summary.json").read_text())["spent"]["sent"] == 660


def test_own_files_with_awkward_paths(e2cam):
    Path("mes tâches=1.csv").write_text("id,question,answer\n1,What is 2 + 2?,4\n")
    nodes = [{"id": "x", "role": "Critic"}, {"id": "y", "role": "Poet", "prompt": "Rhyme."}]
    team = {"nodes": nodes, "edges": [{"source": "x", "target": "y"}], "decider": "vote"}
    Path("Ann's team (2).json").write_text(json.dumps(team))
    paths = ("dataset.path=mes tâches=1.csv", "topology.path=Ann's team (2).json", "out=2026")
    e2cam("label llm=simulated dataset=file topology=file", *paths)
    (label,) = read_labels(Path("2026"))
    assert (label.dataset, label.edges[0].target) == ("mes tâches=1", "y")


def test_max_calls_is_a_hard_cap(e2cam):
    assert "Sent 660 calls" in e2cam(SIMULATED, "limit=5", "max_calls=989")


def test_a_failed_task_is_reported_in_the_exit_status(e2cam):
    def overflow_for_money(body):
        if any(unit in body["messages"][1]["content"] for unit in ("dollars", "cents", "coins")):
            return error(400, "This model's maximum context length is 10 tokens")
        return by_seed(body)

    with LoopbackServer(overflow_for_money) as server:
        output = e2cam(served(server), "limit=2", "topology.agents=2", "out=lab", status=3)
    assert "1 graphs labelled and 1 failed" in output
    assert read_labels(Path("lab"))[0].failure.kind == "overflow"


def test_thinking_changes_the_sampling_and_keys_stay_out_of_files(e2cam, monkeypatch):
    monkeypatch.setenv("MY_KEY", "secret-one")
    with LoopbackServer(by_seed, api_key="secret-one") as server:
        options = "limit=1 topology.agents=1 llm.api_key_env=MY_KEY llm.sampling.thinking=true"
        e2cam(f"{served(server)} {options}")
    assert {(body["temperature"], body["top_p"]) for body in server.requests} == {(0.6, 0.95)}
    launch = ("llm.command=[no-such-program]", "llm.extra_args=[--api-key,secret-two]")
    e2cam("label dataset=synthetic limit=1 out=second", *launch, status=1)
    assert "***" in Path("second/label.yaml").read_text()
    assert not [p for p in Path().rglob("*") if p.is_file() and b"secret-" in p.read_bytes()]


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGTERM, 130), (signal.SIGKILL, -9)])
def test_a_stopped_job_resumes_to_the_same_labels(e2cam, stop, status):
    stuck = threading.Event()

    def hang_after_150(body):
        if len(server.requests) <= 150:
            return by_seed(body)
        stuck.set()
        return HANG

    with LoopbackServer(hang_after_150) as server:
        command = f"{served(server)} limit=4 topology.agents=3 llm.concurrency=4"
        program = [sys.executable, "-c", "from e2cam.cli.main import main; main()"]
        with subprocess.Popen([*program, *command.split(), "out=a"], stderr=subprocess.PIPE) as job:
            assert stuck.wait(120)
            job.send_signal(stop)
            assert b"Traceback" not in job.communicate(timeout=60)[1]
        assert job.returncode == status
        server.respond = by_seed
        e2cam(command, "out=a")
        assert len(server.requests) <= 4 * 80 + 4
        e2cam(command, "out=b", "cache_dir=fresh")
    assert Path("a/labels.jsonl").read_bytes() == Path("b/labels.jsonl").read_bytes()


def test_other_weights_or_extensions_share_no_stored_call(e2cam):
    with LoopbackServer(by_seed) as server:
        for change in ("seed=0", "llm.tag=finetuned", "llm.extensions=false"):
            assert "Sent 10 calls" in e2cam(served(server), "limit=1", "topology.agents=1", change)


def test_a_vote_is_a_vote_in_any_case(e2cam):
    assert "Sent 5 calls" in e2cam(f"{SIMULATED} limit=1 topology.agents=1 topology.decider=Vote")


def test_two_jobs_cannot_share_an_output_folder(e2cam):
    with FileLock("lab/.lock"):
        assert "Another job" in e2cam(SIMULATED, "out=lab", status=1)


def test_each_job_of_a_sweep_has_its_own_folder(e2cam):
    e2cam(SIMULATED, "limit=1", "-m", "labeler.alpha=0.8,1", "out=lab")
    assert len(list(Path("lab").glob("*/labels.jsonl"))) == 2


def test_without_a_gpu_the_default_back_end_names_the_others(e2cam, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    output = e2cam("label dataset=synthetic limit=1", status=1)
    assert all(f"llm={name}" in output for name in ("server", "local", "simulated"))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("lable", "Did you mean 'label'"),
        ("label llm=simulate", "Did you mean 'simulated'"),
        ("label labeler=paper labeler.pared=true", "Did you mean 'labeler.paired'"),
        ("label llm=server", "llm.base_url=… and llm.model=…"),
        ("label llm=simulated llm.sampling.top_p=2", "llm.sampling.top_p"),
        ("label topology.agents=0", "topology.agents: "),
        ("label labeler=paper labeler.nodes=both", "'incident' or 'removal'"),
        ("label +pruning.other=1", "pruning.other"),
        ("label budgets=[E25]", "'E25' is not a budget"),
        ("label tasks.jsonl", "key=value"),
        ("label dataset=file dataset.path=none.jsonl", "none.jsonl"),
        ("label dataset=synthetic topology.roles=[Docter]", "Did you mean 'Doctor'"),
        ("label cache_dir=null", "cache_dir: give one path"),
        ("design topology=chain", "nothing to fit"),
        ("design topology.steps=0", "steps"),
        ("design +topology.stepps=1", "Did you mean 'topology.steps'"),
        ("label llm=simulated dataset=synthetic topology=ofa_mas topology.path=no", "e2cam design"),
        ("reproduce", "e2_ablation, e2_budgets"),
        ("reproduce table=e2_mian", "Did you mean 'e2_main'"),
        ("label pipeline=file labeler=cam", "pipeline.path"),
        ("reproduce table=cam_repair pipelines.metagtp.max_chars=9", "pipelines.metagtp: choose"),
        ("label keep=[a1]", "no setting 'keep'"),
        ("design seed=1", "Did you mean 'topology.seed'"),
        ("label backends.large.model=x", "+llm@backends.NAME=server"),
        ("reproduce table=e2_main datasets=[gsm9k]", "'gsm8k'"),
        ("reproduce table=e2_redundancy table.controls=random_tokens", "has none"),
        ("agreement labels=one", "two label folders"),
        ("evaluate explainer=x pruners=[degre]", "'degree'"),
        ("train labels=nowhere", "nowhere"),
        ("evaluate explainer=nowhere llm=simulated dataset=synthetic", "e2cam train"),
    ],
)
def test_bad_input_gets_one_clear_message(e2cam, line, message):
    output = e2cam(line, status=1)
    assert message in output
    assert output.count("Error") == 1


@pytest.mark.parametrize("command", COMMANDS)
def test_help_gives_an_example(e2cam, command):
    assert f"Example: e2cam {command}" in e2cam(f"{command} --help")


def test_help_lists_the_groups_and_the_settings_of_what_was_chosen(e2cam):
    output = e2cam("label labeler=cam --help")
    assert "labeler: cam, fast, paper" in output
    assert "\nlabeler.max_executions=100  # for each problem" in output
    assert "\nllm.sampling.top_k=20\n" in output


def test_help_and_labelling_import_no_torch(tmp_path):
    code = """
import sys
from e2cam.cli.main import COMMANDS, main
for command in COMMANDS:
    main([command, "--help"])
    assert "torch" not in sys.modules, command
main()
assert "torch" not in sys.modules
"""
    arguments = [*SIMULATED.split(), "limit=1"]
    assert subprocess.run([sys.executable, "-c", code, *arguments], cwd=tmp_path).returncode == 0


def test_an_ascii_terminal_is_no_error(tmp_path):
    command = [sys.executable, "-m", "e2cam", *SIMULATED.split(), "limit=1", "out=zoë"]
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True)
    assert (done.returncode, b"zo?/labels.jsonl" in done.stdout) == (0, True)

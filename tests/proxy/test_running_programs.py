"""Labelling a program: what is paid, what fails, and what is left running."""

import json
import shlex
import subprocess
import sys
import time
from pathlib import Path
from urllib.request import urlopen

import psutil
import pytest
from loopback import HANG, MODEL, LoopbackServer, error
from programs import POET, REPORTER, SOLVER, Model
from proxying import ONCE, ask, program, tasks, trio

import e2cam
from e2cam import E2camError
from e2cam.labeling.label_file import read_labels

SCRIPT = """
import json, os, subprocess, sys
from http.client import HTTPConnection

def ask(system, text):
    _, _, host, root = os.environ["OPENAI_BASE_URL"].split("/", 3)
    messages = [{"role": "system", "content": system}, {"role": "user", "content": text}]
    body = json.dumps({"model": os.environ["OPENAI_MODEL"], "messages": messages})
    (connection := HTTPConnection(host)).request("POST", f"/{root}/chat/completions", body)
    return json.load(connection.getresponse())["choices"][0]["message"]["content"]

child = subprocess.Popen(["sleep", "600"])  # it holds our output open
open("pids", "a").write(f"{os.getpid()} {child.pid} ")
question = sys.stdin.read()
print(ask("You are a reporter.", f"{question} {ask('You are a solver.', question)}"))
"""
COMMAND = f"{shlex.quote(sys.executable)} -S team.py"


@pytest.fixture
def server():
    with LoopbackServer(Model()) as server:
        yield server


def label(topology, server, count=1, out="labels", **keys):
    llm = e2cam.Server(server.url, MODEL, attempts=1)
    e2cam.label(topology, tasks(count), llm, out=out, **{"options": ONCE} | keys)
    return list(read_labels(Path(out)))


def effects(label):
    return {str(part.part): part.effect for part in (*label.nodes, *label.edges)}


def assert_all_ended():
    def is_running(pid):
        try:
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    pids, deadline = list(map(int, Path("pids").read_text().split())), time.monotonic() + 30
    while any(map(is_running, pids)):
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_only_what_lies_downstream_is_paid_again(server, warnings):
    runs = []

    def counted(question, url):
        runs.append(warnings())
        return trio(question, url)

    (first,) = label(program(counted), server)
    assert "Its tools run every time" in runs[0][0]
    assert "at most 5 times" in runs[1][1]
    assert len(runs) == 1 + 5
    assert effects(first) == {
        **{"poet": 0, "solver": 1, "reporter": None},
        **{"poet -> reporter": 0, "solver -> reporter": 1},
    }
    reporters = [r for r in server.requests if r["messages"][0]["content"] == REPORTER]
    assert (len(server.requests), len(reporters)) == (7, 5)
    assert len({request["seed"] for request in reporters}) == 1
    assert label(program(counted), server) == [first]
    assert (len(runs), len(server.requests)) == (6, 7)
    assert label(program(counted), server, out="again") == [first]
    assert len(server.requests) == 7


def test_a_repeated_request_is_a_new_sample(server):
    label(program(lambda q, url: [ask(url, SOLVER, q) for _ in range(3)][-1]), server)
    assert len({request["seed"] for request in server.requests}) == len(server.requests) == 3


def test_max_calls_holds_for_a_program_that_loops(server):
    def patient(question, url):
        work = [ask(url, SOLVER, question) for _ in range(4)]
        return ask(url, REPORTER, question, *work)

    labels = label(program(patient, survey=1), server, count=9, max_calls=30)
    assert [label.status for label in labels] == ["ok"] * 3
    assert len(server.requests) <= 30


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        (lambda url: 1 / 0, "ZeroDivisionError"),
        (lambda url: time.sleep(5) or 1 / 0, "topology.timeout"),
        (lambda url: [ask(url, POET, "What is 1?") for _ in range(9)], "topology.call_limit"),
    ],
    ids=["crash", "hang", "loop"],
)
def test_a_fault_fails_a_whole_run_and_makes_a_removed_part_needed(server, fault, reason):
    def fragile(question, url):
        if not ask(url, POET, question).startswith("Oh 10"):
            fault(url)
        return ask(url, SOLVER, question)

    limit = 0.5 if "timeout" in reason else 60
    good, bad = label(program(fragile, call_limit=5, timeout=limit, survey=1), server, count=2)
    assert effects(good)["poet"] == 1
    assert good.nodes[0].utility == 1
    assert (bad.failure.kind, reason in bad.failure.reason) == ("crashed", True)


def test_a_failed_call_is_a_missing_label_though_the_program_goes_on(server):
    def stoic(question, url):
        try:
            return trio(question, url)
        except OSError:
            return "Answer: 0"

    model = server.respond
    server.respond = lambda body: error(500) if "is 11" in str(body) else model(body)
    assert [label.status for label in label(program(stoic), server, count=2)] == ["ok", "failed"]


def test_a_client_that_times_out_is_no_sign_that_a_part_is_needed(server, monkeypatch):
    def impatient(question, url):
        return ask(url, REPORTER, question, ask(url, POET, question), timeout=0.5)

    monkeypatch.setattr("e2cam.proxy.running._LONG_WAIT", 0)
    model = server.respond
    server.respond = lambda body: ("omitted" in str(body) and time.sleep(1)) or model(body)
    with pytest.raises(E2camError, match=r"1 of 1 tasks failed.*timed out"):
        label(program(impatient), server)


def test_each_model_and_other_endpoint_is_asked_as_the_program_asks():
    def mixed(question, url):
        with urlopen(f"{url}/models") as listed:
            small = json.load(listed)["data"][1]["id"]
        votes = [ask(url, SOLVER, question, model=name, top_p=0.5) for name in (small, "large")]
        return ask(url, REPORTER, question, *votes)

    with (
        LoopbackServer(Model(), others=["small"]) as first,
        LoopbackServer(Model(), model="large") as second,
    ):
        backends = {"big": e2cam.Server(second.url, "large")}
        given = {"topology": program(mixed), "dataset": tasks(1), "backends": backends}
        e2cam.run("label", out="labels", llm=e2cam.Server(first.url, MODEL), **given)
    team = read_labels(Path("labels"))[0].read_team()
    assert [agent.model for agent in team.agents] == ["large", "small", MODEL]
    assert {request["model"] for request in first.requests} == {"small", MODEL}
    assert second.requests[0].keys() == {"model", "messages", "top_p", "seed"}


@pytest.mark.parametrize(
    ("topology", "message"),
    [
        (program(lambda q, url: "Answer: 70"), "never called e2cam.*OPENAI_BASE_URL"),
        (program(lambda q, url: ask(url, POET, q, path="responses")), "set_default_openai_api"),
        (program(lambda q, url: None), "returned None"),
        (e2cam.Program("echo no module named team >&2; exit 3"), "status 3. no module named team"),
    ],
)
def test_what_cannot_be_seen_is_refused_with_its_fix(server, topology, message):
    with pytest.raises(E2camError, match=message):
        label(topology, server, count=5)
    assert not server.requests


def test_a_program_needs_a_server():
    with pytest.raises(E2camError, match="llm=server or llm=vllm"):
        e2cam.label(program(trio), tasks(1), e2cam.Simulated(), out="labels")


def test_a_command_is_labelled_and_leaves_no_process(server):
    Path("team.py").write_text(SCRIPT)
    (found,) = label(e2cam.Program(COMMAND), server)
    assert effects(found) == {"solver": 1, "reporter": None, "solver -> reporter": 1}
    assert_all_ended()
    Path("team.py").write_text(SCRIPT + "# edited")
    with pytest.raises(E2camError, match="another team"):
        label(e2cam.Program(COMMAND), server)


@pytest.mark.slow
def test_a_killed_job_loses_only_the_call_in_flight_and_leaves_no_program(server):
    Path("team.py").write_text(SCRIPT)
    Path("tasks.csv").write_text("id,question,answer\n10,What is 10 times 7?,70\n")
    model = server.respond
    server.respond = lambda body: HANG if "reporter" in str(body) else model(body)
    words = [
        *("label", "topology=program", f"topology.command={COMMAND}", "out=labels"),
        *("llm=server", f"llm.base_url={server.url}", f"llm.model={MODEL}"),
        *("dataset=file", "dataset.path=tasks.csv", "labeler.repetitions=1"),
    ]
    with subprocess.Popen([sys.executable, "-m", "e2cam", *words]) as job:
        while len(server.requests) < 2 and job.poll() is None:
            time.sleep(0.01)
        job.kill()
    assert_all_ended()
    server.respond = model
    e2cam.run(*words)
    assert sum("You are a solver" in str(request) for request in server.requests) == 1
    assert read_labels(Path("labels"))[0].status == "ok"

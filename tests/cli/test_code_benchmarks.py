import json
import shlex
import sys
from pathlib import Path

import pytest
from loopback import LoopbackServer
from outputs import calls

from e2cam.labeling.label_file import read_labels

RUNNER = Path(__file__).parents[1] / "tasks" / "fake_codereval.py"
TEAM = "topology=chain topology.agents=2 limit=2"


def command(mode="fair", key="dataset.command"):
    return f"{key}={shlex.join([sys.executable, '-S', str(RUNNER), mode])} {{predictions}}"


def write_lines(name, rows):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))


def read_lines(name):
    return [json.loads(line) for line in Path(name).read_text().splitlines()]


def answer_classes(folder):
    labels = read_labels(Path(folder))
    assert [label.status for label in labels] == ["ok", "ok"]
    outcomes = [o for x in labels for o in (*x.baseline, *x.without[x.edges[0].edge])]
    return {outcome.answer_class for outcome in outcomes}


@pytest.fixture
def contest(e2cam):
    problems = [
        {
            "name": f"times {n}",
            "description": f"Multiply by {n}.",
            "public_tests": {"input": ["2\n", "7\n"], "output": [f"{2 * n}\n", f"{7 * n}\n"]},
        }
        for n in range(4)
    ]
    write_lines("contest.jsonl", problems)
    return "dataset=codecontests dataset.path=contest.jsonl"


@pytest.fixture
def codereval(e2cam):
    records = [
        {"_id": f"id{n}", "code": f"def f{n}():\n    return {n}", "docstring": f"Give {n}."}
        for n in range(4)
    ]
    Path("CoderEval4Python.json").write_text(json.dumps({"RECORDS": records}))
    return "dataset=codereval dataset.path=CoderEval4Python.json"


@pytest.mark.parametrize("dataset", ["mbpp", "mbpp dataset.version=full", "codecontests"])
def test_the_real_benchmarks_are_labelled(e2cam, dataset, data_dir, monkeypatch):
    monkeypatch.setenv("E2CAM_DATA_DIR", str(data_dir))
    e2cam(f"label llm=simulated dataset={dataset} {TEAM} out=labels")
    assert "passed" in answer_classes("labels")


def test_simulated_contest_programs_pass_or_fail_at_once(e2cam, contest):
    e2cam(f"label llm=simulated labeler=paper {contest} {TEAM} out=labels")
    wrong = {f"raised {name}Error on test 1" for name in ("Value", "Key", "Index")}
    assert {"passed"} < answer_classes("labels") <= {"passed", *wrong}


def test_a_model_is_asked_for_a_program_and_sees_no_test(e2cam, contest):
    with LoopbackServer(lambda body: "print(input())") as server:
        e2cam(
            f"label llm=server llm.base_url={server.url} llm.model={server.model} {contest} {TEAM}"
        )
    prompts = [body["messages"][-1]["content"] for body in server.requests]
    assert any("complete program" in prompt for prompt in prompts)
    assert not any("complete function" in prompt or "7" in prompt for prompt in prompts)


def test_an_empty_split_names_the_fix(e2cam, contest):
    write_lines("contest.jsonl", read_lines("contest.jsonl")[:1])
    assert "dataset.split" in e2cam(f"label llm=simulated {contest} {TEAM}", status=1)


@pytest.mark.parametrize("key", ["dataset.command", "codereval_command"])
def test_codereval_is_labelled_through_the_command(e2cam, codereval, key):
    output = e2cam(f"label llm=simulated {codereval} {TEAM} out=labels", command(key=key))
    assert calls(output) > 0
    assert answer_classes("labels") == {"passed", "failed its tests"}


def test_the_command_may_be_a_list(e2cam, codereval):
    words = json.dumps([sys.executable, str(RUNNER), "fair", "{predictions}"])
    e2cam(f"label llm=simulated {codereval} {TEAM} dry_run=true", f"dataset.command={words}")


@pytest.mark.parametrize("words", [[], [command("crash")]])
def test_codereval_sends_nothing_without_a_working_command(e2cam, codereval, words):
    with LoopbackServer() as server:
        llm = f"llm=server llm.base_url={server.url} llm.model={server.model}"
        assert "dataset.command" in e2cam(f"label {llm} {codereval} {TEAM}", *words, status=1)
    assert server.requests == []

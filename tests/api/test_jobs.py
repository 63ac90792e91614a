import asyncio
import csv
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from builders import team_of
from loopback import HANG, LoopbackServer
from talk import EXPLAINER

import e2cam
from e2cam import E2camError
from e2cam.cli.main import main
from e2cam.graph.team_file import graph_id

TEAM = team_of("abc", "ab ac bc")
TASKS = [e2cam.make_task(f"What is {n} + 1 in dollars?", n + 1, id=n) for n in range(3)]
LLM = e2cam.Simulated()


def spent(folder):
    return json.loads(Path(folder, "summary.json").read_text())["spent"]["sent"]


@pytest.mark.parametrize("labeler", ["fast", "paper"])
def test_code_and_the_command_make_the_same_labels(labeler):
    e2cam.write_team(TEAM, "team.json")
    rows = [{"id": task.id, "question": task.question, "answer": task.answer} for task in TASKS]
    Path("tasks.json").write_text(json.dumps(rows))
    assert e2cam.read_tasks("tasks.json") == TASKS
    sources = "topology=file topology.path=team.json dataset=file dataset.path=tasks.json"
    line = f"label llm=simulated {sources} labeler={labeler} labeler.repetitions=2 out=command"
    main(line.split())

    def label(out, **more):
        return e2cam.label(
            TEAM, TASKS, LLM, out=out, labeler=labeler, options={"repetitions": 2}, **more
        )

    assert label("code") == label("command", cache_dir="empty")
    assert spent("code") == spent("command") == 0
    assert Path("code/labels.jsonl").read_bytes() == Path("command/labels.jsonl").read_bytes()


def test_an_unknown_role_names_its_file():
    Path("poets.json").write_text('{"nodes": [{"id": "a", "role": "Poet"}], "edges": []}')
    with pytest.raises(E2camError, match=r"^poets\.json: The role 'Poet' of agent a "):
        e2cam.read_team("poets.json")


def test_half_an_emoji_is_scored_as_a_question_mark():
    def scores(mark):
        team = e2cam.Team([e2cam.Agent("a", "Poet", f"Rhyme {mark}")])
        return e2cam.load_explainer(EXPLAINER).score(team, f"Why {mark}", "T0")

    assert scores("\ud83d") == scores("?")


def test_an_explainer_prunes_one_or_many_and_is_evaluated():
    explainer, other = e2cam.load_explainer(EXPLAINER), team_of("xyzw", "xy zw")
    one = explainer.prune(TEAM, TASKS[0].question, "E50+N33")
    assert one == explainer.prune(TEAM, iter(TASKS), "E50+N33")[0]
    assert [len(t.agents) for t in explainer.prune([TEAM, other], TASKS[:2], "E0+N25")] == [2, 3]
    scores = explainer.score(TEAM, TASKS[0], "E50+N33")
    assert min(scores.agents[a] for a in one.agent_ids) >= min(scores.agents.values())
    assert scores.edges.keys() == set(TEAM.edges)
    assert explainer.prune(TEAM, "Why?", "T0") == TEAM
    assert explainer.prune(TEAM, [], "T0") == []
    for arguments, cause in [
        ((TEAM, "Why?", "auto"), "needs a calibration"),
        ((TEAM, "Why?", 0.25), "not a budget"),
        (([TEAM] * 2, TASKS, "T0"), "2 teams for 3"),
        ((TEAM, None, "T0"), "must be a task"),
        ((TEAM, {"question": "Why?"}, "T0"), "must be a task"),
        (("team.json", "Why?", "T0"), "read_team"),
    ]:
        with pytest.raises(E2camError, match=cause):
            explainer.prune(*arguments)

    results = e2cam.evaluate(
        explainer, TEAM, TASKS, LLM, budget="E50+N33", out="e", grader=lambda task, reply: True
    )
    assert {name: (arm.accuracy, arm.agents_kept) for name, arm in results.items()} == {
        "none": (100, 3),
        "explainer": (100, 2),
        "random": (100, 2),
    }
    rows = list(csv.DictReader(Path("e/results.csv").read_text().splitlines()))
    assert [(row["pruner"], row["format"]) for row in rows] == [
        (name, "e2cam-results/1") for name in results
    ]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"llm": None}, "Give llm="),
        ({"llm": "gpt"}, "Give llm="),
        ({"tasks": []}, "list of tasks"),
        ({"tasks": "tasks.csv"}, "read_tasks"),
        ({"tasks": TASKS[:1] * 2}, "2 tasks have the id '0'"),
        ({"tasks": [e2cam.make_task("Why?", "?")]}, "not a valid text answer"),
        ({"team": e2cam.Team([e2cam.Agent("a", "Poet")])}, "not built in"),
        ({"labeler": "fats"}, "Did you mean 'fast'"),
        ({"options": {"repetition": 2}}, "Did you mean 'labeler.repetitions'"),
        ({"options": {"repetitions": 0}}, "greater than or equal to 1"),
        ({"max_calls": 2}, "too few"),
        ({"grader": "exact"}, "Expected a function"),
        ({"out": os.devnull}, "Cannot write"),
        ({"tasks": [e2cam.Task("1", "sum", "maths", "1 + 1?", "2")]}, "Bad task 0.kind"),
        ({"out": None}, "Expected the path"),
        ({"options": 2}, "must be a dict"),
        ({"sandbox": None}, "sandbox: Input should be 'bubblewrap'"),
        ({"seed": None}, "seed: Input should be a valid integer"),
    ],
)
def test_bad_input_is_named(change, cause):
    with pytest.raises(E2camError, match=cause):
        e2cam.label(**{"team": TEAM, "tasks": TASKS, "llm": LLM, "out": "labels"} | change)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: e2cam.Simulated(sampling=0), "Simulated. sampling: give an e2cam.Sampling"),
        (lambda: e2cam.Server(None, "model"), "base_url: Input should be a valid string"),
        (lambda: e2cam.Local(batch_size="many"), "batch_size: Input should be a valid integer"),
        (
            lambda: e2cam.Server("url", "model", timeout=0),
            "timeout: Input should be greater than 0",
        ),
        (lambda: e2cam.Local(batchsize=8), "Did you mean 'batch_size'"),
        (lambda: e2cam.make_task("Why?", None), "text or a number"),
        (lambda: e2cam.make_task("Which?", "A", choices={"A": "red", "B": "blue"}), "must list"),
        (lambda: e2cam.make_task("Which?", "A", choices=None), "must list"),
        (lambda: e2cam.make_task("Why?", float("nan")), "text or a number"),
        (lambda: e2cam.write_team(TEAM, Path.cwd()), "Cannot write"),
        (lambda: e2cam.Team(None), "each member"),
        (lambda: e2cam.Team(TEAM.agents, rounds="2"), "'2' rounds"),
        (lambda: e2cam.Team(TEAM.agents, [e2cam.Edge(0, 1)]), "unknown agent, 0"),
        (lambda: e2cam.train(None, out="explainer"), "Expected the path"),
        (lambda: e2cam.to_mermaid([TEAM]), "Expected a Team"),
        (lambda: e2cam.to_networkx("team.json"), "Expected a Team"),
        (lambda: e2cam.from_adjacency([[0]], "Critic"), "List the roles"),
    ],
)
def test_a_wrong_type_is_named(call, cause):
    with pytest.raises(E2camError, match=cause):
        call()


def test_a_released_calibration_is_refused_outside_its_scope():
    shutil.copytree(EXPLAINER, "explainer")
    calibration = json.loads((EXPLAINER.parent / "calibration-1.json").read_text())
    weights = json.loads(Path("explainer/explainer.json").read_text())["weights_sha256"]
    calibration |= {"weights_sha256": weights, "budget": "E50+N33"}
    calibration["scope"]["graph_id"] = graph_id(TEAM)
    Path("explainer/calibration.json").write_text(json.dumps(calibration))
    explainer = e2cam.load_explainer("explainer")

    assert explainer.prune(TEAM, "Why?", "auto") == explainer.prune(TEAM, "Why?", "E50+N33") != TEAM
    results = e2cam.evaluate(explainer, TEAM, TASKS, LLM, budget="auto", out="e", repeats=1)
    assert results["explainer"].agents_kept == 2
    with pytest.raises(E2camError, match=f"with the model {calibration['scope']['llm']}"):
        e2cam.evaluate(explainer, TEAM, TASKS, e2cam.Simulated(tag="new"), budget="auto", out="e")


@pytest.mark.parametrize("loop_is_running", [False, True])
def test_ctrl_c_stops_a_job_and_keeps_its_calls(loop_is_running, request):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))

    def respond(body):
        if len(server.requests) != 5:
            return "Answer: 1"
        os.kill(os.getpid(), signal.SIGINT)
        return HANG

    def label(**more):
        llm = e2cam.Server(server.url, server.model, concurrency=1)
        return e2cam.label(TEAM, TASKS[:1], llm, options={"repetitions": 1}, **more)

    async def cell(**more):
        return label(**more)

    def in_a_notebook(**more):
        loop = asyncio.new_event_loop()  # as a kernel's, it leaves SIGINT to Python
        try:
            return loop.run_until_complete(cell(**more))
        finally:
            loop.close()

    run, earlier = in_a_notebook if loop_is_running else label, set(threading.enumerate())
    with LoopbackServer(respond) as server:
        with pytest.raises(KeyboardInterrupt):
            run(out="labels")
        assert not [t for t in set(threading.enumerate()) - earlier if t.name.startswith("e2cam_")]
        assert run(out="labels").labelled == 1
        run(out="whole", cache_dir="empty")
    assert spent("labels") == spent("whole") - 4


def test_importing_and_labelling_load_nothing_heavy():
    code = """
import sys, e2cam
assert not [name for name in sys.modules if name.startswith("e2cam.")]
e2cam.label, e2cam.Server, e2cam.read_team, e2cam.to_langgraph, e2cam.from_langgraph
assert not {"torch", "scipy", "matplotlib", "hydra", "langgraph"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_training_on_no_label_folder_is_refused(tmp_path):
    with pytest.raises(e2cam.E2camError, match=r"labels: .*at least 1"):
        e2cam.train([], out=tmp_path)

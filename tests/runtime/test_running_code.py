import asyncio
import json
from dataclasses import replace

import pytest
from builders import Scripted, role_of, with_runner
from pipelines import keys_of, stage

from e2cam.errors import E2camError
from e2cam.frameworks.graphs import from_networkx, to_networkx
from e2cam.frameworks.steps import exported_turns
from e2cam.graph.team_file import graph_id, team_from_dict, team_to_dict
from e2cam.labeling.cam.execution import JsonClient, run_pipeline
from e2cam.labeling.cam.pipeline import pipeline_from_dict, pipeline_to_dict
from e2cam.labeling.e2.paired_runs import CallQuota
from e2cam.llm.calls import Sampling
from e2cam.runtime.forecast import CallCounter
from e2cam.runtime.run import RunSpec
from e2cam.runtime.running_code import examples_of, run_examples
from e2cam.tasks.grading.grader import Grader
from e2cam.tasks.grading.stdio import pack_tests
from e2cam.tasks.task import Task

TWICE = Task(
    "twice",
    "code",
    "code",
    'def twice(x):\n    """Double x.\n    >>> twice(3)\n    6\n    """\n',
    test="assert twice(3) == 6\nassert twice(4321) == 8642",
    entry_point="twice",
)
CONTEST = Task(
    "contest",
    "code",
    "code",
    "Double x.\n\nInput\n\nx\n\nOutput\n\n2x\n\nExamples\n\nInput\n\n3\n\n\nOutput\n\n6\n\nNote",
    test=pack_tests([("4321", "8642")]),
)
RIGHT, WRONG, OVERFIT = (f"def twice(x):\n    return {y}" for y in ("2 * x", "x * x", "6"))
GAVE_NINE = "`twice(3) == 6` is false. It gave 9."


def hides_the_tests(requests):
    return not any(secret in str(r.messages) for r in requests for secret in ("4321", "8642"))


def ran(stages, script):
    pipeline, backend = pipeline_from_dict({"stages": stages}), Scripted(script)
    assert pipeline_from_dict(json.loads(json.dumps(pipeline_to_dict(pipeline)))) == pipeline

    async def graded(runner):
        run, _ = await run_pipeline(pipeline, JsonClient(runner, TWICE, ()))
        return await runner.outcome(TWICE, run)

    outcome = with_runner(backend, graded)
    assert len(backend.requests) <= pipeline.most_calls
    assert outcome.tokens == 15 * len(backend.requests)
    assert hides_the_tests(backend.requests)
    return outcome.correct, backend.requests


@pytest.mark.parametrize(
    ("text", "examples"),
    [
        ("assert set(f([1])) == {1}", ["set(f([1])) == {1}"]),
        (">>> f(1, 'a)')\n[1]\n>>> f(2)\n>>> f(3) == 4", ["f(1, 'a)') == [1]", "f(3) == 4"]),
        ("f(1) ➞ true\n* f(2) -> 3  # odd\nf(3) should return 4.", ["True", "== 3", "== 4"]),
        ("def f(x) -> None:\nf(n) = f(n - 1) + 1\nassert that f works", []),
    ],
)
def test_examples_come_from_the_statement(text, examples):
    found = examples_of(replace(TWICE, question=text, entry_point="f"))
    assert all(ours.endswith(end) for ours, end in zip(found, examples, strict=True))


@pytest.mark.parametrize(
    ("task", "program", "report"),
    [
        (TWICE, WRONG, GAVE_NINE),
        (TWICE, OVERFIT, "1 example(s) passed."),
        (TWICE, "def twice(x): return y", "raised NameError. name 'y' is not defined"),
        (TWICE, "def twice(x): return map(abs, [])", "It gave <map object>."),
        (replace(TWICE, question="Double it."), RIGHT, "no example to try."),
        (CONTEST, "print(int(input()) ** 2)", r"wrong output on '3': '9\n' in place of '6'"),
        (CONTEST, "input(); print(6)", "1 example(s) passed."),
        (replace(TWICE, kind="text"), RIGHT, ""),
    ],
)
def test_a_report_says_what_the_visible_examples_did(task, program, report):
    text = asyncio.run(run_examples(task, Grader(), f"```python\n{program}\n```")).text
    assert text.endswith(report)
    assert bool(text) == bool(report)


@pytest.mark.parametrize("runs_code", [0, 1])
def test_a_testers_run_changes_the_next_stages_input(runs_code):
    def script(request):
        (key,), prompt = keys_of(request), request.messages[-1].content
        if key == "findings":
            return json.dumps({key: "It squares." if GAVE_NINE in prompt else "Looks fine."})
        return json.dumps({key: RIGHT if "It squares." in prompt else WRONG})

    draft = stage("drafter", "problem", "draft")
    draft["fields"][0]["type"] = "code"
    tester = stage("tester", "draft", "findings", runs_code=runs_code)
    correct, requests = ran([draft, tester, stage("coder", "draft tester", "code")], script)
    assert (correct, len(requests)) == (bool(runs_code), 3)


@pytest.mark.parametrize(
    ("programs", "correct"), [([WRONG, RIGHT], True), ([WRONG] * 3, False), ([OVERFIT], False)]
)
def test_a_coder_mends_what_fails_the_examples_for_a_bounded_number_of_turns(programs, correct):
    def script(request):
        (key,), turn = keys_of(request), len(request.messages) // 2 - 1
        assert not turn or GAVE_NINE in request.messages[-1].content
        return json.dumps({key: programs[turn]})

    stages = [stage("s", "problem", "a"), stage("coder", "s", "code", runs_code=2)]
    passed, requests = ran(stages, script)
    assert (passed, len(requests)) == (correct, 1 + len(programs))


def test_a_reviewer_reads_the_last_run():
    def script(request):
        if "approved" in keys_of(request):
            return json.dumps({"feedback": "", "approved": False})
        return json.dumps(dict.fromkeys(keys_of(request), WRONG))

    coder = stage("coder", "s", "code", runs_code=1, review={"role": "r", "prompt": "p"})
    _, requests = ran([stage("s", "problem", "a"), coder], script)
    assert len(requests) == 1 + 2 + 1 + 2
    assert requests[3].messages[1].content.endswith(GAVE_NINE)


def test_a_stage_with_no_code_to_run_is_refused():
    stages = [stage("s", "problem", "a", runs_code=1), stage("coder", "s", "code")]
    with pytest.raises(E2camError, match="neither writes nor reads"):
        pipeline_from_dict({"stages": stages})


def chain(**runs_code):
    """A coder, a tester that only comments, and a fixer that gives the answer."""
    nodes = [{"id": n, "role": f"Role {n}", "prompt": "Go."} for n in "ctf"]
    nodes = [node | {"runs_code": runs_code.get(node["id"], 0)} for node in nodes]
    edges = [{"source": a, "target": b} for a, b in ("ct", "tf")]
    return team_from_dict({"nodes": nodes, "edges": edges, "output": "f"})


@pytest.mark.parametrize(
    ("runs_code", "correct", "calls"), [({}, False, 3), ({"t": 1}, True, 3), ({"c": 2}, True, 5)]
)
def test_an_agents_run_changes_what_the_next_one_hears(runs_code, correct, calls):
    def script(request):
        prompt = request.messages[1].content
        if role_of(request) == "t":
            return "It squares." if GAVE_NINE in prompt else "Looks fine."
        return f"```python\n{RIGHT if 'It squares.' in prompt else WRONG}\n```"

    backend, run = Scripted(script), RunSpec(chain(**runs_code), TWICE, ())
    outcome, _ = with_runner(backend, lambda runner: runner.measure(run))
    assert (outcome.correct, len(backend.requests), outcome.tokens) == (correct, calls, 15 * calls)
    assert hides_the_tests(backend.requests)


@pytest.mark.parametrize("reply", [RIGHT, "    return 2 * x", f"```python\n{RIGHT}"])
def test_a_report_after_a_reply_does_not_change_its_grade(reply):
    run = RunSpec(chain(f=1), TWICE, ())
    outcome, trace = with_runner(
        Scripted(lambda request: reply), lambda runner: runner.measure(run)
    )
    assert outcome.correct
    assert trace.answer.endswith("1 example(s) passed.")


def test_every_bound_on_calls_counts_the_turns_to_mend():
    team, counter = chain(c=2, f=1), CallCounter()
    backend, run = Scripted(lambda request: WRONG), RunSpec(team, TWICE, ())
    with_runner(backend, lambda runner: runner.measure(run))
    asyncio.run(counter.add([run], Sampling()))
    assert len(backend.requests) == team.calls == counter.distinct == 6
    assert [CallQuota(team, calls).spend([()], 0) for calls in (5, 6)] == [False, True]


def test_runs_code_is_stored_and_is_part_of_the_graph_id():
    team = chain(t=1)
    assert team_from_dict(team_to_dict(team)) == from_networkx(to_networkx(team)) == team
    assert graph_id(team) != graph_id(chain())
    assert "runs_code" not in json.dumps(team_to_dict(chain()))
    with pytest.raises(E2camError, match="number of turns"):
        chain(t=-1)
    with pytest.raises(E2camError, match="no sandbox"):
        exported_turns(team, "code")

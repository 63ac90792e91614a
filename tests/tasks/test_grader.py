import asyncio
import json
from dataclasses import replace

import pytest

from e2cam.errors import E2camError
from e2cam.tasks.datasets.benchmarks import humaneval_problems
from e2cam.tasks.datasets.task_file import read_replies
from e2cam.tasks.grading import grader as grading
from e2cam.tasks.grading.grader import Grader
from e2cam.tasks.sandbox.sandbox import Limits
from e2cam.tasks.task import Task

DOUBLE = Task(
    "double",
    "code",
    "code",
    'import math\n\ndef double(x):\n    """Twice x."""\n',
    test="def check(f):\n    assert f(2) == 4\n    assert f(3) == 6\n",
    entry_point="double",
)
RIGHT = "def double(x):\n    return 2 * x"


def grade_all(pairs, grader=None):
    async def run():
        return await asyncio.gather(*(judge.grade(task, reply) for task, reply in pairs))

    judge = grader or Grader()
    return asyncio.run(run())


def grade(task, reply, grader=None):
    return grade_all([(task, reply)], grader)[0]


@pytest.mark.parametrize(
    ("gold", "answer", "correct"),
    [
        ("2,125", "2125.0", True),
        ("1/2", "0.50", True),
        (r"\frac{1}{3}", "0.333333", True),
        ("1/3", "0.33", False),
        ("22090603", "22090600", False),
        ("0.000000001", "0.000000002", False),
        ("-3", "3", False),
    ],
)
def test_numbers(gold, answer, correct):
    assert grade(Task("n", "number", "maths", "?", gold), f"Answer: {answer}").correct is correct


def test_options_with_the_same_text_are_equally_right():
    task = Task("c", "choice", "maths", "?", "C", ("8.75", "8.79", "8.75"))
    a, b, c = grade_all([(task, f"Answer: {letter}") for letter in "ABC"])
    assert (a.correct, b.correct) == (True, False)
    assert a == c


def test_text_is_matched_after_normalising():
    task = Task("t", "text", "knowledge", "?", "The Hague")
    assert grade(task, "Answer: hague.").correct
    assert not grade(task, "Answer: Amsterdam").correct


def test_a_reply_with_no_answer_is_wrong():
    result = grade(Task("n", "number", "maths", "?", "0"), "No idea.")
    assert (result.answer, result.correct) == (None, False)


def test_check_refuses_a_gold_answer_that_nothing_can_match():
    with pytest.raises(E2camError, match="Task n"):
        Grader().check([Task("n", "number", "maths", "?", "many")])


@pytest.mark.parametrize(
    ("program", "outcome"),
    [
        (RIGHT, "passed"),
        ("    return math.floor(2 * x)", "passed"),
        ("import numpy\ndef double(x):\n    return numpy.sum([x, x])", "passed"),
        ("def check(x):\n    return 2 * x\ndef double(x):\n    return check(x)", "passed"),
        (f"from __future__ import annotations\n{RIGHT}", "passed"),
        (f"{RIGHT}\nif __name__ == '__main__':\n    double(input())", "passed"),
        ("def double(x):\n    return x", "failed the assertion on line 2"),
        ("def double(x):\n    return x * x", "failed the assertion on line 3"),
        ("def double(x):\n    return y", "raised NameError"),
        ("def double(x:\n    return 2 * x", "raised SyntaxError"),
        ("def twice(x):\n    return 2 * x", "double is not defined"),
        (f"{RIGHT}\nexit(0)", "passed"),
        ("import sys\ndef double(x):\n    sys.exit(0)", "exited early"),
        ("import os\ndef double(x):\n    print('passed', flush=True); os._exit(0)", "exited early"),
        ("def double(x):\n    return bytearray(2 << 30)", "raised MemoryError"),
        ("def double(x):\n    while True: print('x' * 9999)", "too much output"),
    ],
)
def test_a_program_is_classed_by_its_test_outcome(program, outcome):
    result = grade(DOUBLE, f"```python\n{program}\n```")
    assert (result.answer_class, result.correct) == (outcome, outcome == "passed")


def test_an_endless_loop_times_out():
    grader = Grader(limits=Limits(cpu_seconds=1))
    assert grade(DOUBLE, "def double(x):\n    while True: pass", grader).answer_class == "timeout"


def test_chance_does_not_decide_a_grade():
    lines = "".join(f"    assert random.random() < 0.9 and hash('{i}') % 9\n" for i in range(60))
    task = replace(DOUBLE, test=f"import random\ndef check(f):\n{lines}")
    assert len({grade(task, RIGHT) for _ in range(4)}) == 1


@pytest.fixture
def runs(monkeypatch):
    programs = []
    monkeypatch.setattr(grading, "run_tests", lambda *job: programs.append(job[2]) or "passed")
    return programs


def test_copies_of_a_program_run_once(runs):
    grader = Grader()
    grade_all([(DOUBLE, f"{RIGHT}  # copy {i}") for i in range(5)], grader)
    grade(DOUBLE, RIGHT, grader)
    assert len(runs) == 1
    grade(replace(DOUBLE, test="assert double(0) == 0"), RIGHT, grader)
    assert len(runs) == 2


def test_cancelling_one_caller_leaves_the_other_its_grade(monkeypatch):
    monkeypatch.setattr(grading, "_core_count", lambda: 1)

    async def run():
        grader = Grader()
        replies = (f"import time; time.sleep(0.2)\n{RIGHT}", RIGHT, RIGHT)
        _, first, second = (asyncio.create_task(grader.grade(DOUBLE, r)) for r in replies)
        await asyncio.sleep(0)
        first.cancel()
        return await second

    assert asyncio.run(run()).correct


def test_without_bubblewrap_only_code_is_refused(monkeypatch, tmp_path):
    grader = Grader()
    with monkeypatch.context() as patch:
        patch.setenv("PATH", str(tmp_path))
        grader.check([Task("n", "number", "maths", "?", "1")])
        with pytest.raises(E2camError, match="sandbox=process"):
            grader.check([DOUBLE])
        with pytest.raises(E2camError, match="sandbox=process"):
            grade(DOUBLE, RIGHT, grader)
        assert grade(DOUBLE, RIGHT, Grader("process")).correct
    assert grade(DOUBLE, RIGHT, grader).correct  # the failure was not remembered


@pytest.mark.slow
def test_every_reference_solution_passes(data_dir):
    problems = humaneval_problems()
    grades = grade_all([(task, f"```python\n{task.answer}\n```") for task in problems])
    assert [result.answer_class for result in grades] == ["passed"] * 164


def disagreements(path):
    replies = read_replies(path)
    published = [json.loads(line)["published_correct"] for line in path.read_bytes().splitlines()]
    verdicts = zip(replies, grade_all(replies), published, strict=True)
    return [pair for pair, ours, theirs in verdicts if ours.correct != theirs]


def test_recorded_gsm8k_verdicts(recorded_dir):
    assert disagreements(recorded_dir / "gsm8k-6b.jsonl") == []


@pytest.mark.slow
def test_recorded_humaneval_verdicts_differ_only_by_the_prompt(recorded_dir):
    differing = disagreements(recorded_dir / "humaneval-chatgpt.jsonl")
    assert [int(task.id.split("/")[1]) for task, _ in differing] == [2, 14, 23, 28, 38, 48, 50]
    assert all(result.correct for result in grade_all(differing))
    # The publisher runs a reply without its prompt. Run so, they fail here too.
    bare = [(replace(task, question=""), reply) for task, reply in differing]
    assert not any(result.correct for result in grade_all(bare))

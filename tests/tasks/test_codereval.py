import asyncio
import json
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from e2cam.errors import E2camError
from e2cam.tasks.datasets.codereval import codereval_problems, codereval_splits
from e2cam.tasks.grading import external
from e2cam.tasks.grading import grader as grading
from e2cam.tasks.grading.answers import extract_answer
from e2cam.tasks.grading.grader import Grader
from e2cam.tasks.task import Task

KEYS = Task("codereval/a1", "code", "code", 'def keys(self):\n\t"""Keys."""\n', entry_point="keys")
RIGHT = "def keys(self):\n    return list(self)"


def command(mode):
    return [sys.executable, "-S", str(Path(__file__).with_name("fake_codereval.py")), mode]


def grade(reply, words):
    return asyncio.run(Grader(command=words).grade(KEYS, reply))


@pytest.mark.parametrize(
    ("mode", "reply", "outcome"),
    [
        ("fair", RIGHT, "passed"),
        ("fair", "def keys(self):\n    pass", "failed its tests"),
        ("slow_test", RIGHT, "timeout"),
    ],
)
def test_the_command_gives_the_verdict(mode, reply, outcome):
    result = grade(reply, command(mode))
    assert (result.answer_class, result.correct) == (outcome, outcome == "passed")


@pytest.mark.parametrize("place", ["{predictions}", "{folder}/predictions.jsonl"])
def test_the_command_may_say_where_the_file_goes(place):
    assert grade(RIGHT, [*command("fair"), place]).correct


@pytest.mark.parametrize(
    ("mode", "cause"),
    [
        ("crash", "status 1: Cannot find the image"),
        ("silent", "left no readable predictions.jsonl_out.jsonl"),
        ("empty", "malformed"),
        ("no_verdict", "is_pass"),
        ("other_task", "judged another"),
    ],
)
def test_a_broken_command_is_an_error_and_is_found_before_any_call(mode, cause):
    with pytest.raises(E2camError, match=cause):
        grade(RIGHT, command(mode))
    with pytest.raises(E2camError, match=r"dataset\.command"):
        Grader(command=command(mode)).check([KEYS])


def test_a_command_that_hangs_is_an_error(monkeypatch):
    monkeypatch.setattr(external, "_TIMEOUT_SECONDS", 0.2)
    with pytest.raises(E2camError, match="did not end"):
        grade(RIGHT, command("hang"))


@pytest.mark.parametrize("words", [None, "", "no-such-program", "sh 'unclosed"])
def test_there_is_no_grade_without_a_usable_command(words):
    with pytest.raises(E2camError, match=r"dataset\.command"):
        Grader(command=words).check([KEYS])


def test_tasks_with_the_same_prompt_are_tested_apart(monkeypatch):
    monkeypatch.setattr(grading, "run_external_tests", lambda _, task, program: task.id)
    grader, twin = Grader(command=command("fair")), replace(KEYS, id="codereval/b2")
    classes = [asyncio.run(grader.grade(task, RIGHT)).answer_class for task in (KEYS, twin)]
    assert classes == [KEYS.id, twin.id]


@pytest.mark.parametrize(
    "reply", ["    return list(self)", "class Map:\n  def keys(self):\n    return list(self)"]
)
def test_a_method_is_submitted_whole_and_without_a_class(reply):
    program = extract_answer(KEYS, f"```python\n{reply}\n```")
    assert program.startswith("def keys(self):\n")
    assert program.endswith("\n    return list(self)")


def test_the_full_file_adds_reference_solutions(tmp_path):
    method = '    @staticmethod\n    def size(a,\n             b=1) -> int:\n        """Old\n"""\n'
    records = [
        {
            "_id": "a1",
            "code": f"{method}        return b",
            "docstring": "Old",
            "human_label": "New",
        },
        {"_id": "b2", "code": "print 'no function'", "docstring": "", "human_label": ""},
    ]
    path = tmp_path / "CoderEval4Python.json"
    path.write_text(json.dumps({"RECORDS": records}))
    (task,) = codereval_problems(path)
    assert (task.id, task.entry_point, task.harness) == ("codereval/a1", "size", "external")
    assert task.statement == 'def size(a, b=1) -> int:\n    """Old\n    """\n'
    assert task.answer.endswith("\n    return b")


def test_the_splits_share_no_name(data_dir):
    splits = codereval_splits(codereval_problems())
    assert [len({task.id for task in tasks}) for tasks in splits.values()] == [40, 190]
    names = [{task.entry_point for task in tasks} for tasks in splits.values()]
    assert not names[0] & names[1]

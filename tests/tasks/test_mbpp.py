import asyncio
import os

import pytest

from e2cam.hashing import digest
from e2cam.tasks.datasets.mbpp import mbpp_problems, mbpp_splits
from e2cam.tasks.grading.grader import Grader
from e2cam.tasks.grading.programs import parse

# Named `check` or `sum`; with set-up, classes or imports; called inside `set` or `math.isclose`.
ODD = {56, 349, 899, 967, 126, 367, 927, 601, 596, 82, 2, 6}
SLOW = ("sanitized", 123)  # needs seconds of CPU
EVERY_SOLUTION = bool(os.environ.get("E2CAM_ALL_SOLUTIONS"))
versions = pytest.mark.parametrize("version", ["sanitized", "full"])


def by_number(version):
    return {int(task.id.split("/")[1]): task for task in mbpp_problems(version)}


def outcomes(pairs):
    async def run():
        grader = Grader()
        return await asyncio.gather(*(grader.grade(t, f"```python\n{c}\n```") for t, c in pairs))

    return [grade.answer_class for grade in asyncio.run(run())]


@pytest.mark.parametrize(
    ("version", "size", "fingerprint"), [("sanitized", 257, "2072c801"), ("full", 500, "c9cb277d")]
)
def test_splits_are_fixed_and_share_no_problem(version, size, fingerprint, data_dir):
    calibration, test = mbpp_splits(version).values()
    assert (len(calibration), len(test)) == (40, size)
    texts = [
        {task.statement.split('"""')[1].splitlines()[0] for task in tasks}
        for tasks in (calibration, test)
    ]
    assert not texts[0] & texts[1]
    assert digest([task.id for task in calibration + test])[:8] == fingerprint


@versions
def test_a_statement_is_a_stub_with_at_most_the_first_assertion(version, data_dir):
    for task in mbpp_problems(version):
        assert parse(task.statement).body[-1].name == task.entry_point
        first, *hidden = (line for line in task.test.split("\n") if line.startswith("assert"))
        assert (first in task.statement) == ("root = Node" not in task.test)
        assert not [line for line in hidden if line not in first and line in task.statement]
        assert "\r" not in task.statement + task.answer + task.test


@versions
@pytest.mark.slow
def test_reference_solutions_pass(version, data_dir):
    tasks = [
        task
        for number, task in by_number(version).items()
        if EVERY_SOLUTION or number in ODD or number % 40 == 0 or (version, number) == SLOW
    ]
    results = outcomes([(task, task.answer) for task in tasks])
    assert {t.id: x for t, x in zip(tasks, results, strict=True) if x != "passed"} == {}


def test_the_odd_problems_can_fail(data_dir):
    tasks = [task for number, task in by_number("full").items() if number in ODD]
    results = outcomes([(t, f"def {t.entry_point}(*args):\n    return ()") for t in tasks])
    assert all(result.startswith("failed the assertion") for result in results)


def test_a_reply_needs_neither_the_tests_imports_nor_their_classes(data_dir):
    tasks = by_number("full")
    height = (
        "def max_height(n):\n    return 1 + max(map(max_height, (n.left, n.right))) if n else 0"
    )
    size = "def tuple_size(items):\n    return __import__('sys').getsizeof(items)"
    assert outcomes([(tasks[927], height), (tasks[596], size)]) == ["passed", "passed"]

import asyncio
import json
import os
import tarfile
from pathlib import PurePosixPath

import pytest

from e2cam.errors import E2camError
from e2cam.hashing import digest
from e2cam.tasks.datasets.codecontests import (
    allows_several_outputs,
    contest_problems,
    contest_splits,
    stated_tolerance,
)
from e2cam.tasks.grading.answers import extract_answer
from e2cam.tasks.grading.grader import Grader
from e2cam.tasks.grading.stdio import lookup_program, outputs_match, pack_tests
from e2cam.tasks.sandbox.sandbox import Limits, Sandbox
from e2cam.tasks.task import Task

TESTS = [("2", "4\n"), ("3\n", "6"), ("5\n", "10 \n")]
DOUBLE = Task("double", "code", "code", "Print twice n.", test=pack_tests(TESTS))
RIGHT = "print(2 * int(input()))"
EVERY_SOLUTION = bool(os.environ.get("E2CAM_ALL_SOLUTIONS"))


def outcomes(pairs, grader=None):
    async def run():
        return await asyncio.gather(*(judge.grade(t, f"```python\n{c}\n```") for t, c in pairs))

    judge = grader or Grader()
    return [grade.answer_class for grade in asyncio.run(run())]


@pytest.mark.parametrize(
    ("program", "outcome"),
    [
        (RIGHT, "passed"),
        (f"if __name__ == '__main__':\n    {RIGHT}\n    exit()", "passed"),
        ("import sys\nprint(2 * int(sys.stdin.readline()[:-1]))", "passed"),
        ("import os\nprint(2 * int(os.read(0, os.fstat(0).st_size)))", "passed"),
        (f"import sys\nprint('debug', file=sys.stderr)\n{RIGHT}", "passed"),
        (f"from __future__ import annotations\nimport random\n{RIGHT}", "passed"),
        (lookup_program(DOUBLE), "passed"),
        ("print(int(input()) ** 2)", "wrong output on test 2"),
        ("print('passed')", "wrong output on test 1"),
        ("input()\nexit(0)", "wrong output on test 1"),
        (f"{RIGHT}\n{{}}[0]", "raised KeyError on test 1"),
        (f"{RIGHT}\nexit(3)", "exited with status 3 on test 1"),
        ("print(input()", "raised SyntaxError on test 1"),
        ("while True: print('x' * 9999)", "too much output on test 1"),
    ],
)
def test_a_program_is_classed_by_its_first_failure(program, outcome):
    assert outcomes([(DOUBLE, program)]) == [outcome]


def test_testing_stops_at_the_first_failure(monkeypatch):
    inputs, run = [], Sandbox.run
    monkeypatch.setattr(Sandbox, "run", lambda *job: inputs.append(job[2]) or run(*job))
    grader = Grader(limits=Limits(cpu_seconds=1))
    endless = "n = int(input())\nwhile n == 3: pass\nprint(2 * n)"
    assert outcomes([(DOUBLE, endless)], grader) == ["timeout on test 2"]
    assert inputs == ["2\n", "3\n"]


def test_chance_does_not_decide_a_grade():
    task = Task("dice", "code", "code", "", test=pack_tests([("", "0.8444218515250481")]))
    assert outcomes([(task, "import random\nprint(random.random())")]) == ["passed"]


def test_a_long_expected_output_is_not_too_much():
    task = Task("long", "code", "code", "", test=pack_tests([("", "1 " * 500)]))
    grader = Grader(limits=Limits(output_bytes=100))
    assert outcomes([(task, "print('1 ' * 500)")], grader) == ["passed"]


@pytest.mark.parametrize(
    ("printed", "wanted", "tolerance", "matches"),
    [
        ("1 2\r\n3", "1  2 3 \n\n", None, True),
        ("1 2", "1 2 3", None, False),
        ("12", "1 2", None, False),
        ("Yes", "YES", None, True),
        ("abc", "ABC", None, False),
        ("0.2600001", "0.26", None, True),
        ("0.2601", "0.26", None, False),
        ("0.26005", "0.26", 1e-4, True),
        ("1e-07", "0.000000", None, True),
        ("4", "4.0", None, True),
        ("4.0", "4", None, False),
        ("3.9999999", "4", 1e-6, True),
        ("1000000008", "1000000007", 1e-6, False),
        ("007", "7", None, False),
        ("10e4", "1e5", None, False),
        ("nan", "0.5", 1e-6, False),
    ],
)
def test_outputs_are_compared_word_by_word(printed, wanted, tolerance, matches):
    assert outputs_match(printed, wanted, tolerance) is matches


def fenced(*blocks):
    return "\nNext:\n".join(f"```\n{block}\n```" for block in blocks)


MAIN = "def main():\n    print(2 * int(input()))"


@pytest.mark.parametrize(
    "reply",
    [
        RIGHT,
        "Read it first.\nn = int(input())\ndef f(x):\n    return 2 * x\nprint(f(n))\nThat is all.",
        fenced(RIGHT, "2", "4"),
        fenced("import nowhere\nprint(input())", RIGHT),
        fenced("def twice(x):\n    return 2 * x", "print(twice(int(input())))"),
        fenced(MAIN, "main()"),
        fenced(f"{MAIN}\nmain()", "main()"),
        fenced("def read():\n    return int(input())", "print(2 * read())"),
        fenced("import sys\ninput = sys.stdin.readline", RIGHT),
    ],
)
def test_the_program_is_found_in_its_reply(reply):
    assert asyncio.run(Grader().grade(DOUBLE, reply)).correct


def test_prose_is_no_program():
    assert extract_answer(DOUBLE, "Read the input (one number) from stdin, and double it.") is None


@pytest.mark.parametrize(
    ("sentence", "several"),
    [
        ("If you find multiple answers, print any of them.", True),
        ("If several solutions exist, any will do.", True),
        ("The towns may be printed in any order.", True),
        ("Print the verdict in any case (small or capital).", False),
        ("If there are several, print the smallest. Any vertex can be the root.", False),
        ("Count the pairs; the order of a pair does not matter.", False),
    ],
)
def test_statements_that_allow_several_outputs(sentence, several):
    assert allows_several_outputs(sentence) is several


@pytest.mark.parametrize("bound", ["10^{-4}", "10^-4", "10 - 4", "1e-4"])
def test_the_tolerance_is_read_from_the_statement(bound):
    assert stated_tolerance(f"It is 10 - 2. The error must not exceed {bound}.") == 1e-4
    assert stated_tolerance(f"Each p is at least {bound}.") is None


def record(name, description="Print twice n.", **fields):
    tests = {"input": ["2\n"], "output": ["4\n"]}
    return {"name": name, "description": description, "public_tests": tests} | fields


def problems_of(tmp_path, *records):
    path = tmp_path / "problems.jsonl"
    path.write_text("".join(json.dumps(each) + "\n" for each in records))
    return contest_problems(path)


def test_the_publishers_format_is_read(tmp_path):
    hidden = {"input": ["4321\n"], "output": ["8642\n"]}
    solutions = {"language": [2, 3], "solution": ["int main(){}", RIGHT]}
    (problem,) = problems_of(
        tmp_path, record("1_A. Twice", generated_tests=hidden, solutions=solutions, time_limit=None)
    )
    task = problem.task
    assert (task.id, task.harness, task.answer) == ("codecontests/1_A. Twice", "stdio", RIGHT)
    assert "4321" not in task.statement
    assert outcomes([(task, RIGHT), (task, "print(4)")]) == ["passed", "wrong output on test 2"]


def test_problems_that_comparison_cannot_judge_are_left_out(tmp_path):
    problems = problems_of(
        tmp_path,
        record("plain"),
        record("copy"),
        record("any", "Print any divisor."),
        record("unsaid", "Print a multiple.", private_tests={"input": ["2\n"], "output": ["6\n"]}),
        record("talks", "This is an interactive problem."),
        record("files", "Use files.", input_file="input.txt"),
        record("untested", "Anything.", public_tests={"input": [], "output": []}),
    )
    kept = [task for tasks in contest_splits(problems).values() for task in tasks]
    assert [task.id for task in kept] == ["codecontests/plain"]


@pytest.mark.parametrize(
    ("records", "cause"),
    [
        ([], "holds no rows"),
        ([{"name": "a", "description": "b"}], "line 1: public_tests: Field required"),
        ([record("a", private_tests={"input": ["1"], "output": []})], "1 inputs and 0 outputs"),
        ([record("a"), record("a")], "line 2: an earlier record has the name 'a'"),
    ],
)
def test_a_bad_file_is_refused_with_its_place(tmp_path, records, cause):
    with pytest.raises(E2camError, match=cause):
        problems_of(tmp_path, *records)


def test_the_sample_is_never_downloaded(tmp_path, monkeypatch):
    for folder in ("", str(tmp_path)):
        monkeypatch.setenv("E2CAM_DATA_DIR", folder)
        with pytest.raises(E2camError, match=r"not published.*E2CAM_DATA_DIR.*dataset\.path"):
            contest_problems()


def test_the_samples_splits_are_fixed_and_share_no_problem(data_dir):
    problems = contest_problems()
    titles = {problem.task: problem.title for problem in problems}
    calibration, test = contest_splits(problems).values()
    assert (len(problems), len(calibration), len(test)) == (300, 40, 182)
    assert not set(map(titles.get, calibration)) & set(map(titles.get, test))
    assert len({task.statement for task in calibration + test}) == 40 + 182
    assert digest([task.id for task in calibration + test])[:8] == "cf691463"
    assert not [task.id for task in titles if "## Example" in task.statement]


def test_a_real_record_is_read(data_dir):
    (problem,) = contest_problems(data_dir / "codecontests" / "my_problem_example.json")
    assert len(json.loads(problem.task.test)["tests"]) == 201


def test_contestants_solutions_pass(data_dir, recorded_dir):
    with tarfile.open(recorded_dir / "codecontests-solutions.tar.gz") as tar:
        solutions = {
            f"codecontests/{PurePosixPath(member.name).parent.name}": file.read().decode()
            for member in tar
            if (file := tar.extractfile(member))
        }
    calibration, test = contest_splits(contest_problems()).values()
    tasks = calibration + test if EVERY_SOLUTION else calibration[:4]
    results = outcomes([(task, solutions[task.id]) for task in tasks])
    # Which programs run out of time depends on the machine.
    wrong = {
        task.id
        for task, result in zip(tasks, results, strict=True)
        if not result.startswith(("passed", "timeout"))
    }
    assert wrong <= {"codecontests/1540_b_tree_array_3053"}  # it leaves out the last modulo
    assert results.count("passed") > 0.9 * len(tasks)

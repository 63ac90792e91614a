"""Answers that are more than a number, and numbers that are only part of an answer."""

import asyncio
import json
from pathlib import Path

import pytest

from e2cam.tasks.datasets.task_file import read_replies
from e2cam.tasks.grading.grader import Grader
from e2cam.tasks.task import Task

INPUTS = Path(__file__).with_name("inputs")


def is_right(task, reply, reference=None):
    return asyncio.run(Grader().grade(task, reply, reference)).correct


def verdicts(task, answers):
    frames = ["Answer: {}", "Answer: ${}$", "So $\\boxed{{{}}}$."]
    return {answer: {is_right(task, f.format(answer)) for f in frames} for answer in answers}


@pytest.mark.parametrize("name", ["replies.jsonl", "replies-maths.jsonl"])
def test_replies_of_the_kinds_that_users_report(name):
    rows = map(json.loads, (INPUTS / name).read_bytes().splitlines())
    pairs = zip(rows, read_replies(INPUTS / name), strict=True)
    assert [row["id"] for row, pair in pairs if is_right(*pair) != row["expected"]] == []


@pytest.mark.parametrize(
    ("gold", "right", "wrong"),
    [
        ("(4,-1)", [r"\left( 4, -1 \right)", "(4.0, -1)"], ["(-1, 4)", "4", "(4, 1)"]),
        ("(1,2,3)", ["(1, 2, 3)"], ["(3, 2, 1)"]),
        ("7-2i", ["-2i + 7"], ["7 + 2i", "7"]),
        ("y=3x+1", ["y = 1 + 3x", "3x - y = -1", "3x + 1"], ["y = 3x", "y > 3x + 1"]),
        ("x=6", ["6", "x = 6.0", "6 cm"], ["y = 6", "x > 6", "-6"]),
        ("2, 5", ["5 and 2", r"\{5, 2\}", "x = 2, x = 5"], ["2", "2, 5, 7"]),
        (r"1 \pm \sqrt{2}", [r"1 + \sqrt{2}, 1 - \sqrt{2}", "1 ± √2"], [r"1 + \sqrt{2}"]),
        (r"[2, \infty)", [r"x \geq 2", "[2, ∞)", r"x \in [2, \infty)"], [r"(2, \infty)"]),
        ("x > 4", ["4 < x", r"(4, \infty)"], ["4", "x >= 4"]),
        ("(x+1)^2", ["x^2 + 2x + 1"], ["x^2 + 1", "((x+9)^{999})^{999}", "(99!)!"]),
        ("a + b + c", ["c + b + a"], ["a + b"]),
        (r"\pi r^2 h", [r"h \pi r^2"], [r"\pi r^2"]),
        (r"2\sin x", [r"\sin(x) \cdot 2"], [r"2\cos x"]),
        (
            r"\begin{pmatrix} 1 \\ 1/2 \end{pmatrix}",
            [r"\begin{pmatrix}1\\0.5\end{pmatrix}"],
            [r"\begin{pmatrix}1\\2\end{pmatrix}"],
        ),
        (r"150 \mbox{ inches}^2", ["150", "150 square inches"], ["15", "150 feet"]),
        ("5 m", ["5", r"5.0 \text{ m}", "5M"], ["5 km", "5km"]),
        ("1, 0, 0", ["1,0,0"], ["0, 1", "0, 0, 1"]),
        ("1914-1918", ["1914-1918"], ["-4", "1915-1919"]),
        ("3:30", ["3:30"], ["1:10"]),
        ("4 July", ["4 july"], ["4"]),
        ("CO2", ["co2"], ["2CO"]),
    ],
)
def test_a_formula_is_compared_by_its_meaning(gold, right, wrong):
    found = verdicts(Task("t", "text", "maths", "Solve it.", gold), right + wrong)
    assert found == {answer: {answer in right} for answer in found}


def test_a_list_keeps_its_order_where_the_question_asks_for_one():
    task = Task("t", "text", "maths", "Sort 3, 1 and 2.", "1, 2, 3")
    assert verdicts(task, ["1,2,3", "3, 2, 1"]) == {"1,2,3": {True}, "3, 2, 1": {False}}


def test_a_formula_may_stand_in_a_sentence_or_in_several_boxes():
    task = Task("t", "text", "maths", "Solve it.", r"\frac{1}{2}, 5")
    assert is_right(task, r"So $x = \boxed{\frac{1}{2}}$ and $x = \boxed{5}$.")
    assert is_right(task, "Answer: The roots are 5 and 0.5, because both fit.")
    assert not is_right(task, r"So $x = \frac{1}{2}$, or $\boxed{5}$.")


def test_a_relation_or_an_operator_is_not_dropped_from_a_number():
    wrong = ["x > 4", "4 < x", r"x \le 4", "x ≥ 4 apples", r"\pm 4", "x = ±4", r"[4, \infty)"]
    wrong += [r"\sin(((9^{999})^{999})^{999})"]  # nor does it take for ever
    right = ["x = 4", "|-4|", r"\lfloor 4.5 \rfloor", r"\sqrt{16} m", r"2 \cdot 2 = 4"]
    found = verdicts(Task("n", "number", "maths", "Solve it.", "4"), right + wrong)
    assert found == {answer: {answer in right} for answer in found}


def test_a_factorial_is_no_exclamation():
    four, many = (Task("n", "number", "maths", "?", gold) for gold in ("4", "24"))
    assert all(is_right(many, reply) for reply in (r"\boxed{4!}", "Answer: $4!$"))
    assert is_right(four, "Answer: 4!")


@pytest.mark.parametrize(
    "reply",
    [
        "Answer: we can rule out A, leaving C",
        "Answer: C rather than A",
        "Answer: A\nActually, the answer is C.",
        r"\boxed{\dfrac{\sqrt{2}}{2}}",
    ],
)
def test_an_option_may_come_last_or_by_its_value(reply):
    assert is_right(Task("c", "choice", "maths", "?", "C", ("1", "2", "√2/2")), reply)

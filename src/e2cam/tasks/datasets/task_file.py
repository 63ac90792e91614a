"""Users' own task files: which kind of task a row is, and what its gold answer says."""

import ast
import re
from collections.abc import Iterable
from pathlib import Path
from typing import get_args

from e2cam.errors import E2camError, suggest
from e2cam.io import limits
from e2cam.io.files import Numeral
from e2cam.tasks.datasets.decimal_marks import DecimalMarks
from e2cam.tasks.datasets.doubts import warn_of_doubts
from e2cam.tasks.datasets.options import gold_letter, read_options
from e2cam.tasks.datasets.row import Row
from e2cam.tasks.datasets.rows import read_rows
from e2cam.tasks.grading.answers import normalise_text
from e2cam.tasks.grading.markup import braced
from e2cam.tasks.grading.programs import parse
from e2cam.tasks.task import Domain, Task

_CONTEXT_COLUMNS = ("context", "passage", "body")
_DOMAINS: dict[str, Domain] = {name: name for name in get_args(Domain)}
_DOMAINS |= {"math": "maths", "mathematics": "maths", "coding": "code"}
_SPREADSHEET_ERROR = re.compile(r"#(?:N/A|NAME\?|(?:DIV/0|NULL|NUM|REF|SPILL|VALUE)!)")
_LONGEST_SOLUTION = 12  # words; a longer text in that column is working, not an answer


def read_tasks(path: Path) -> list[Task]:
    places: dict[str, str] = {}
    tasks = []
    for row, task in _read(path):
        if task.id in places:
            raise row.error(
                f"{places[task.id]} has the id {task.id!r} too. Remove one, or give this one "
                f"another id, such as '{task.id}-2'."
            )
        places[task.id] = row.place
        tasks.append(task)
    return tasks


def read_replies(path: Path) -> list[tuple[Task, str]]:
    """Ids may repeat here, as several replies may answer one task."""
    return [(task, _reply(row)) for row, task in _read(path)]


def read_replies_to(tasks: Iterable[Task], path: Path) -> list[tuple[Task, str]]:
    """Rows of `id` and `reply` alone. An id may lack its benchmark's name, as in 11 for mbpp/11."""
    by_id = {key: task for task in tasks for key in (task.id, task.id.partition("/")[2])}
    replies = []
    for row in read_rows(path):
        task_id = _id(row.required("id"))
        if task_id not in by_id:
            raise row.error(f"there is no task {task_id!r}. {suggest(task_id, by_id)}")
        replies.append((by_id[task_id], _reply(row)))
    return replies


def _read(path: Path) -> list[tuple[Row, Task]]:
    rows = read_rows(path)
    answers = [row.text("answer") for row in rows if not _is_code(row)]
    marks = DecimalMarks.of(answers, rows[0].delimiter)
    tasks = [(row, _task(row, number, marks)) for number, row in enumerate(rows, 1)]
    warn_of_doubts(tasks)
    return tasks


def _id(text: str) -> str:
    return re.sub(r"^(\d+)\.0$", r"\1", text.strip())  # pandas makes floats of whole numbers


def _reply(row: Row) -> str:
    if row.column("reply") is None:
        raise row.missing("reply")
    reply = row.text("reply")
    limits.REPLY.check(len(reply), f"{row.path}, {row.place}: the reply")
    return reply


def _is_code(row: Row) -> bool:
    return bool(row.text("entry_point").strip() or re.search(r"\bassert\b", row.text("test")))


def _task(row: Row, number: int, marks: DecimalMarks) -> Task:
    task_id = _id(row.text("id")) or str(number)
    if _is_code(row):
        return _code_task(row, task_id)
    question, answer = _question(row), row.required("answer").strip()
    if choices := read_options(row):
        letter = gold_letter(row, answer, choices)
        return Task(task_id, "choice", _domain(row, "knowledge"), question, letter, choices)
    answer = _result(answer)
    try:
        value = marks.parse(answer, isinstance(row.cell("answer"), Numeral))
    except E2camError as error:
        raise row.error(str(error)) from error
    if value is not None:
        return Task(task_id, "number", _domain(row, "maths"), question, value)
    if row.delimiter and _SPREADSHEET_ERROR.fullmatch(answer):
        raise row.error(f"the answer is the error {answer}. Correct the cell.")
    is_working = row.column("answer") == "solution" and len(answer.split()) > _LONGEST_SOLUTION
    if "\n" in answer or is_working or normalise_text(answer) is None:
        raise row.error(
            f"the answer {answer[:60]!r} cannot be matched against a reply. "
            "Give the final answer alone, on one line."
        )
    return Task(task_id, "text", _domain(row, "knowledge"), question, answer)


def _result(solution: str) -> str:
    """GSM8K's worked solutions end in `#### 18`, and MATH's hold a `\\boxed{18}`."""
    answer = solution.rpartition("#### ")[2]
    working, box, rest = answer.rpartition("\\boxed{")
    return braced(rest).strip() if box and re.search(r"\w", working) else answer


def _question(row: Row) -> str:
    """After the text that it asks about, where the row has any that it does not repeat."""
    question = row.required("question").strip()
    parts = []
    for name in _CONTEXT_COLUMNS:
        cell = row.cells.get(name)
        for paragraph in cell if isinstance(cell, list) else [cell]:
            parts.append(row.as_text(name, paragraph).strip())
    return "\n".join([*(part for part in parts if part not in question), question])


def _code_task(row: Row, task_id: str) -> Task:
    prompt = row.as_text("prompt", row.cells.get("prompt")) or row.required("question")
    test, entry_point = row.required("test"), row.required("entry_point").strip()
    if not entry_point.isidentifier():
        raise row.error(f"entry_point is {entry_point!r}. Give the function's name alone.")
    if (tree := parse(test)) is None:
        raise row.error("the test is not valid Python. Correct its syntax.")
    functions = [node for node in tree.body if isinstance(node, ast.FunctionDef)]
    loose = (part for node in tree.body if node not in functions for part in ast.walk(node))
    if not any(node.name == "check" for node in functions) and not any(
        isinstance(part, ast.Assert) for part in loose
    ):
        raise row.error(
            "the test would pass any program. Define check(candidate), or assert at the top level."
        )
    solution = row.text("solution")
    if solution[:1] in (" ", "\t"):  # HumanEval gives the body alone
        solution = prompt + solution
    return Task(task_id, "code", _domain(row, "code"), prompt, solution, (), test, entry_point)


def _domain(row: Row, default: Domain) -> Domain:
    name = row.text("domain").strip().lower()
    if name and name not in _DOMAINS:
        raise row.error(f"there is no domain {name!r}. {suggest(name, get_args(Domain))}")
    return _DOMAINS.get(name, default)

"""Users' own task files: which columns mean what, and which kind of task a row is."""

import ast
import json
import re
from collections.abc import Iterable
from itertools import takewhile
from pathlib import Path
from string import ascii_lowercase, ascii_uppercase
from typing import get_args

from e2cam import limits
from e2cam.errors import E2camError, suggest
from e2cam.files import Numeral, Unreadable
from e2cam.tasks.answers import normalise_text
from e2cam.tasks.choices import exact_choice, strip_labels
from e2cam.tasks.decimal_marks import DecimalMarks
from e2cam.tasks.markup import braced
from e2cam.tasks.programs import parse
from e2cam.tasks.rows import Row, is_filled, read_rows
from e2cam.tasks.task import Domain, Task

# Where a file has several names for a field, the earliest here wins.
_COLUMNS = {
    "id": ("id", "taskid", "questionid", "problemid", "uid"),
    "question": ("question", "problem", "prompt", "input", "query", "task"),
    "answer": (
        *("answer", "finalanswer", "correctanswer", "goldanswer", "expectedanswer", "target"),
        *("gold", "groundtruth", "expected", "correct", "label", "solution", "canonicalsolution"),
    ),
    "choices": ("choices", "options"),
    "test": ("test", "tests"),
    "entry_point": ("entrypoint",),
    "domain": ("domain",),
    "reply": ("reply", "response", "completion", "prediction", "modeloutput", "output"),
}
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
    for row in read_rows(path, _is_header):
        task_id = _id(_required(row, "id"))
        if task_id not in by_id:
            raise row.error(f"there is no task {task_id!r}. {suggest(task_id, by_id)}")
        replies.append((by_id[task_id], _reply(row)))
    return replies


def _read(path: Path) -> list[tuple[Row, Task]]:
    rows = read_rows(path, _is_header)
    marks = DecimalMarks.of([_text(row, "answer") for row in rows], rows[0].delimiter)
    return [(row, _task(row, number, marks)) for number, row in enumerate(rows, 1)]


def _is_header(names: list[str]) -> bool:
    """Two known names: a title such as "Question" on a row of its own is no header."""
    return sum(any(name in known for name in names) for known in _COLUMNS.values()) >= 2


def _id(text: str) -> str:
    return re.sub(r"^(\d+)\.0$", r"\1", text.strip())  # pandas makes floats of whole numbers


def _reply(row: Row) -> str:
    if _column(row, "reply") is None:
        raise _missing(row, "reply")
    reply = _text(row, "reply")
    limits.REPLY.check(len(reply), f"{row.path}, {row.place}: the reply")
    return reply


def _task(row: Row, number: int, marks: DecimalMarks) -> Task:
    task_id = _id(_text(row, "id")) or str(number)
    if _text(row, "entry_point").strip() or re.search(r"\bassert\b", _text(row, "test")):
        return _code_task(row, task_id)
    question, answer = _question(row), _required(row, "answer").strip()
    if choices := _choices(row):
        letter = _letter(row, answer, choices)
        return Task(task_id, "choice", _domain(row, "knowledge"), question, letter, choices)
    answer = _result(answer)
    try:
        value = marks.parse(answer, isinstance(_cell(row, "answer"), Numeral))
    except E2camError as error:
        raise row.error(str(error)) from error
    if value is not None:
        return Task(task_id, "number", _domain(row, "maths"), question, value)
    if row.delimiter and _SPREADSHEET_ERROR.fullmatch(answer):
        raise row.error(f"the answer is the error {answer}. Correct the cell.")
    is_working = _column(row, "answer") == "solution" and len(answer.split()) > _LONGEST_SOLUTION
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
    return braced(rest, 0).strip() if box and re.search(r"\w", working) else answer


def _question(row: Row) -> str:
    """After the text that it asks about, where the row has any that it does not repeat."""
    question = _required(row, "question").strip()
    parts = []
    for name in _CONTEXT_COLUMNS:
        cell = row.cells.get(name)
        for paragraph in cell if isinstance(cell, list) else [cell]:
            parts.append(_as_text(row, name, paragraph).strip())
    return "\n".join([*(part for part in parts if part not in question), question])


def _code_task(row: Row, task_id: str) -> Task:
    prompt = _text(row, "prompt") or _required(row, "question")
    test, entry_point = _required(row, "test"), _required(row, "entry_point").strip()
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
    solution = _text(row, "answer")
    if solution[:1] in (" ", "\t"):  # HumanEval gives the body alone
        solution = prompt + solution
    return Task(task_id, "code", _domain(row, "code"), prompt, solution, (), test, entry_point)


def _choices(row: Row) -> tuple[str, ...]:
    cell = _cell(row, "choices")
    if not is_filled(cell):
        cell = _choice_columns(row)
    elif isinstance(cell, str):
        cell = _choice_list(cell.strip())
    if isinstance(cell, dict) and "".join(cell).upper() == ascii_uppercase[: len(cell)]:
        cell = list(cell.values())
    if cell == []:
        return ()
    for option in cell if isinstance(cell, list) else [cell]:
        if isinstance(option, Unreadable):
            raise row.error(f"an option {option.reason}")
    if not isinstance(cell, list | tuple) or not 2 <= len(cell) <= len(ascii_uppercase):
        raise row.error('choices must list 2 to 26 options. Write them as ["red", "green"].')
    if not all(isinstance(option, str | int | float) and is_filled(option) for option in cell):
        raise row.error("an option is empty or is not text. Fill it in or remove it.")
    return strip_labels([_as_text(row, "option", option) for option in cell])


def _choice_list(cell: str) -> object:
    if not cell.startswith("["):
        return cell.split("\n" if "\n" in cell else "|")
    try:
        return json.loads(cell, parse_int=str, parse_float=str)
    except (ValueError, RecursionError):
        pass
    # pandas writes a list as Python does, and an array with no commas, which would join options.
    try:
        return None if re.search(r"['\"]\s+['\"]", cell) else ast.literal_eval(cell)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None


def _choice_columns(row: Row) -> list[object]:
    """The cells of columns A, B, … or option_a, … or choice_1, …, up to the last filled one."""
    numbers = [str(n) for n in range(27)]
    schemes = [list(ascii_lowercase)]
    for word in ("choice", "option"):
        schemes += [[word + end for end in ends] for ends in (schemes[0], numbers, numbers[1:])]
    for names in schemes:
        cells = [row.cells[name] for name in takewhile(row.cells.__contains__, names)]
        if len(cells) >= 2:
            while cells and not is_filled(cells[-1]):
                cells.pop()
            return cells
    return []


def _letter(row: Row, answer: str, choices: tuple[str, ...]) -> str:
    letter = exact_choice(answer, choices)
    if answer in map(str, range(len(choices) + 1)):  # data sets often give a position
        cause = "could be an option or its position" if letter else "could count from 0 or from 1"
    elif letter:
        return letter
    else:
        cause = "is none of the options"
    last = ascii_uppercase[len(choices) - 1]
    raise row.error(f"the answer {answer[:60]!r} {cause}. Give a letter from A to {last}.")


def _domain(row: Row, default: Domain) -> Domain:
    name = _text(row, "domain").strip().lower()
    if name and name not in _DOMAINS:
        raise row.error(f"there is no domain {name!r}. {suggest(name, get_args(Domain))}")
    return _DOMAINS.get(name, default)


def _column(row: Row, field: str) -> str | None:
    names = _COLUMNS.get(field, (field,))
    present = [name for name in names if name in row.cells]
    if field == "question":  # a table of mixed kinds has both `question` and `prompt`
        present = [name for name in present if is_filled(row.cells[name])] or present
    return present[0] if present else None


def _cell(row: Row, field: str) -> object:
    return row.cells.get(_column(row, field) or "")


def _text(row: Row, field: str) -> str:
    cell = _cell(row, field)
    if isinstance(cell, list) and (len(cell) == 1 or field == "test"):
        cell = "\n".join(cell) if all(isinstance(item, str) for item in cell) else cell
    return _as_text(row, field, cell)


def _as_text(row: Row, field: str, cell: object) -> str:
    if isinstance(cell, Unreadable):
        raise row.error(f"the {field} {cell.reason}")
    if isinstance(cell, list | dict):
        raise row.error(f"the {field} is a list or an object. Give one text or number.")
    # Half a surrogate pair is legal in JSON, but cannot be sent or saved.
    return "" if cell is None else str(cell).encode(errors="replace").decode()


def _required(row: Row, field: str) -> str:
    if (text := _text(row, field)).strip():
        return text
    if _column(row, field):
        raise row.error(f"the {field} is empty. Fill it in or remove the row.")
    raise _missing(row, field)


def _missing(row: Row, field: str) -> E2camError:
    found = ", ".join(list(row.cells)[:20])
    return row.error(f"there is no {field}; found only: {found}. Add a column named {field!r}.")

"""Users' own task files: which kind of task each row is."""

import re
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import get_args

from e2cam.errors import suggest
from e2cam.io import limits
from e2cam.io.rows import is_filled
from e2cam.tasks.datasets import gold
from e2cam.tasks.datasets.columns import Columns, Fields, read_fields
from e2cam.tasks.datasets.doubts import raise_doubts
from e2cam.tasks.datasets.from_code import read_documents
from e2cam.tasks.datasets.mbpp import mbpp_task
from e2cam.tasks.grading.harness import Assertions
from e2cam.tasks.task import Domain, Kind, Task

_DOMAINS: dict[str, Domain] = {name: name for name in get_args(Domain)}
_DOMAINS |= {"math": "maths", "mathematics": "maths", "coding": "code"}


def read_tasks(path: Path, columns: Columns | None = None) -> list[Task]:
    """A file with no answers at all gives tasks whose answer is empty."""
    tasks, first = _read(path, columns), dict[str, Fields]()
    for row, task in tasks:
        if first.setdefault(task.id, row) is not row:
            raise row.error(
                f"{first[task.id].row.place} has the id {task.id!r} too. Remove one, or give this "
                f"one another id, such as '{task.id}-2'."
            )
    return [task for _, task in tasks]


def read_replies(path: Path, columns: Columns | None = None) -> list[tuple[Task, str]]:
    """Ids may repeat here, as several replies may answer one task."""
    return [(task, _reply(row)) for row, task in _read(path, columns)]


def _read(path: Path, columns: Columns | None) -> list[tuple[Fields, Task]]:
    rows = read_fields(path, columns)
    answers = {row: row.text("answer").strip() for row in rows if not _is_code(row)}
    posed = {row: gold.read_options(row, row.question(), _whole(answers[row])) for row in answers}
    first = gold.first_position([(row, *posed[row][1:]) for row in posed if posed[row][1]])
    marks, is_answered = gold.decimal_marks(list(answers.values())), any(answers.values())
    tasks = []
    for number, row in enumerate(rows, 1):
        task_id = _whole(row.text("id")) or str(number)
        if row not in posed:
            tasks.append((row, _code_task(row, task_id)))
            continue
        question, options, answer = posed[row]
        kind: Kind = "choice" if options else "text"
        is_misspelt = not row.column["answer"] and get_close_matches("answer", row.cells, 1, 0.8)
        if is_answered or is_misspelt:
            row.required("answer")
            if options:
                answer = gold.read_letter(row, options, answer, first)
            else:
                kind, answer = gold.read_value(row, marks)
        domain = _domain(row, "maths" if kind == "number" else "knowledge")
        tasks.append((row, Task(task_id, kind, domain, question, answer, options)))
    raise_doubts(tasks)
    if any(is_filled(row.cell("documents")) for row in rows):
        return [(row, _with_documents(row, task)) for row, task in tasks]
    return tasks


def _with_documents(row: Fields, task: Task) -> Task:
    if not (documents := read_documents(row.cell("documents") or [], row.error)):
        raise row.error("there are no documents, and other rows have some. Fill them in.")
    return replace(task, kind="span" if task.kind == "text" else task.kind, documents=documents)


def _whole(text: str) -> str:
    return re.sub(r"^(\d+)\.0$", r"\1", text.strip())  # pandas makes floats of whole numbers


def _reply(row: Fields) -> str:
    if not row.column["reply"]:
        raise row.missing("reply")
    limits.REPLY.check(len(reply := row.text("reply")), row.error("the reply"))
    return reply


def _is_code(row: Fields) -> bool:
    return bool(row.text("entry_point").strip() or re.search(r"\bassert\b", row.text("test")))


def _code_task(row: Fields, task_id: str) -> Task:
    prompt = row.as_text("prompt", row.cells.get("prompt")) or row.required("question")
    test, solution = row.required("test"), row.text("solution")
    if fault := Assertions(test).fault():
        raise row.error(fault)
    if not row.column["entry_point"]:
        setup = row.as_text("test_setup_code", row.cells.get("testsetupcode"))
        code = solution or row.as_text("code", row.cells.get("code"))
        tests = cell if isinstance(cell := row.cell("test"), list) else [test]
        if task := mbpp_task(task_id, prompt, code, setup, list(map(str, tests))):
            return task
    if not (entry_point := row.required("entry_point").strip()).isidentifier():
        raise row.error(f"entry_point is {entry_point!r}. Give the function's name alone.")
    if solution[:1] in (" ", "\t"):  # HumanEval gives the body alone
        solution = prompt + solution
    return Task(task_id, "code", _domain(row, "code"), prompt, solution, (), test, entry_point)


def _domain(row: Fields, default: Domain) -> Domain:
    """Many files have a `domain` of their own, such as "Algebra"."""
    name = str(row.cell("domain") or "").strip().lower()
    is_ours = "domain" in row.mapped or get_close_matches(name, _DOMAINS, 1, 0.85)
    if name and is_ours and name not in _DOMAINS:
        raise row.error(f"there is no domain {name!r}. {suggest(name, get_args(Domain))}")
    return _DOMAINS.get(name, default)

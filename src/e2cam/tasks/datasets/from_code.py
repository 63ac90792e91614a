"""`e2cam.make_task`, and a task's documents as a program or a file gives them."""

import ast
import json
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import replace
from numbers import Number
from string import ascii_uppercase

from e2cam.errors import E2camError
from e2cam.hashing import question_digest
from e2cam.io.rows import column_name, is_filled
from e2cam.tasks.grading.choices import exact_choice
from e2cam.tasks.grading.maths import parse_number
from e2cam.tasks.task import Kind, Task, TaskDocument

_Error = Callable[[str], E2camError]  # says where the fault is
_FORM = 'Give a list of texts, or of objects such as {"title": …, "text": …, "supporting": true}.'
_KEYS = {
    "text": ("text", "content", "paragraphtext", "pagecontent"),
    "title": ("title",),
    "supporting": ("supporting", "issupporting"),
}
_MARKS = dict.fromkeys(("true", "yes", "1"), True) | dict.fromkeys(("false", "no", "0", ""), False)


def make_task(
    question: str,
    answer: str | float = "",
    *,
    choices: Sequence[str] = (),
    documents: Sequence[str | Mapping[str, object]] = (),
    id: str | None = None,
    open_ended: bool = False,
) -> Task:
    """Multiple choice, a number or free text. An open-ended one asks for no short answer."""
    if not (isinstance(question, str) and question.strip()):
        raise E2camError(f"A question must be text, not {question!r:.60}.")
    if not isinstance(answer, str | Number) or answer != answer:  # NaN: a table's empty cell
        raise E2camError(f"An answer must be text or a number, not {answer!r:.60}.")
    held = read_documents(documents, lambda fault: E2camError(f"In make_task, {fault}"))
    kind: Kind = "span" if held else "text"
    task = Task("", kind, "knowledge", question.strip(), str(answer).strip(), documents=held)
    is_list = isinstance(choices, Iterable) and not isinstance(choices, str | Mapping | Set)
    if (options := tuple(map(str, choices)) if is_list else ()) or not is_list:
        if not 2 <= len(options) <= len(ascii_uppercase):
            raise E2camError('choices must list 2 to 26 options, as in ["red", "green"].')
        if (letter := task.answer and exact_choice(task.answer, options)) is None:
            raise E2camError(f"The answer {answer!r:.60} is none of the options. Give its letter.")
        task = replace(task, kind="choice", answer=letter, choices=options)
    elif open_ended:
        task = replace(task, kind="open")
    elif (number := parse_number(task.answer)) is not None:
        task = replace(task, kind="number", domain="maths", answer=number)
    return replace(task, id=question_digest(task.statement) if id is None else str(id))


def read_documents(given: object, error: _Error) -> tuple[TaskDocument, ...]:
    """A spreadsheet's cell holds the list as JSON, or as Python prints it."""
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            given = parse(given.strip()) if isinstance(given, str) else given
    if not isinstance(given, list | tuple):
        raise error(f"the documents are not a list. {_FORM}")
    return tuple(_document(item, n, error) for n, item in enumerate(given, 1) if is_filled(item))


def _document(item: object, number: int, error: _Error) -> TaskDocument:
    given = vars(item) if isinstance(item, TaskDocument) else item
    pairs = given.items() if isinstance(given, Mapping) else [("text", given)]
    cells = {column_name(str(key)): cell for key, cell in pairs if cell is not None}
    text, title, mark = (next((cells[k] for k in of if k in cells), "") for of in _KEYS.values())
    if not (isinstance(text, str) and text.strip() and isinstance(title, str | int)):
        raise error(f"document {number} has no text, or a title that is none. {_FORM}")
    if (supporting := _MARKS.get(str(mark).strip().lower())) is None:
        raise error(f"document {number} has the mark {mark!r:.60}. Write true or false.")
    # Half a surrogate pair is legal in JSON, but cannot be sent or saved.
    text, title = (str(s).strip().encode(errors="replace").decode() for s in (text, title))
    return TaskDocument(text, title, supporting)

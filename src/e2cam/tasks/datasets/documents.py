"""A task's documents, as a file or a program gives them."""

import ast
import json
from collections.abc import Mapping
from contextlib import suppress

from e2cam.errors import E2camError
from e2cam.io.rows import column_name, is_filled
from e2cam.tasks.task import TaskDocument

_FORM = 'Give a list of texts, or of objects such as {"title": …, "text": …, "supporting": true}.'
_KEYS = {
    "text": ("text", "content", "paragraphtext", "pagecontent"),
    "title": ("title",),
    "supporting": ("supporting", "issupporting"),
}
_MARKS = dict.fromkeys(("true", "yes", "1"), True) | dict.fromkeys(("false", "no", "0", ""), False)


def read_documents(given: object) -> tuple[TaskDocument, ...]:
    """A spreadsheet's cell holds the list as JSON, or as Python prints it."""
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            given = parse(given.strip()) if isinstance(given, str) else given
    if not isinstance(given, list | tuple):
        raise E2camError(f"the documents are not a list. {_FORM}")
    found = (_document(item, number) for number, item in enumerate(given, 1) if is_filled(item))
    return tuple(found)


def _document(item: object, number: int) -> TaskDocument:
    given = vars(item) if isinstance(item, TaskDocument) else item
    pairs = given.items() if isinstance(given, Mapping) else [("text", given)]
    cells = {column_name(str(key)): cell for key, cell in pairs if cell is not None}
    text, title, mark = (next((cells[k] for k in of if k in cells), "") for of in _KEYS.values())
    if not (isinstance(text, str) and text.strip() and isinstance(title, str | int)):
        raise E2camError(f"document {number} has no text, or a title that is none. {_FORM}")
    if (supporting := _MARKS.get(str(mark).strip().lower())) is None:
        raise E2camError(f"document {number} has the mark {mark!r:.60}. Write true or false.")
    # Half a surrogate pair is legal in JSON, but cannot be sent or saved.
    text, title = (str(s).strip().encode(errors="replace").decode() for s in (text, title))
    return TaskDocument(text, title, supporting)

"""What the columns of a task file are called, and which row of a table names them."""

import re
from collections.abc import Collection, Iterable, Sequence
from itertools import islice
from typing import NamedTuple

_SOLUTION = (
    *("answer", "finalanswer", "correctanswer", "goldanswer", "expectedanswer", "target"),
    *("gold", "groundtruth", "expected", "correct", "label", "solution", "canonicalsolution"),
)
# Where a file has several names for a field, the earliest here wins. A new name goes last, or
# users' tasks would change, and their calls be paid for again.
NAMES = {
    "id": ("id", "taskid", "questionid", "problemid", "uid"),
    "question": (
        *("question", "problem", "prompt", "input", "query", "task"),
        *("questiontext", "questions", "instruction"),
    ),
    "answer": (*_SOLUTION, "answerkey", "bestanswer", "expectedoutput", "answers"),
    "choices": ("choices", "options"),
    "test": ("test", "tests"),
    "entry_point": ("entrypoint",),
    "domain": ("domain",),
    "reply": ("reply", "response", "completion", "prediction", "modeloutput", "output"),
}
_COMPLETE = ({"question", "answer"}, {"question", "test", "entry_point"}, {"id", "reply"})
_NUMBERING = re.compile(r"\s*(question|problem|task)\s*#\s*", re.IGNORECASE)
_MAX_TITLE_ROWS = 20


class Header(NamedTuple):
    number: int  # of its row, from 1
    cells: list[str]

    @property
    def is_complete(self) -> bool:
        return are_complete(self.cells)


def names_of(field: str) -> tuple[str, ...]:
    return _SOLUTION if field == "solution" else NAMES[field]


def column_name(header: str) -> str:
    name = re.sub(r"[\W_]+", "", header).casefold()
    return f"{name}number" if _NUMBERING.fullmatch(header) else name


def are_complete(headers: Iterable[str]) -> bool:
    """Whether these columns are enough for a task, or for a reply to one."""
    fields = _fields(set(map(column_name, headers)))
    return any(needed <= fields for needed in _COMPLETE)


def find_header(table: Iterable[Sequence[object]]) -> Header | None:
    """The first complete one. Failing that, the first with two known names, to say what lacks."""
    found = partial = None
    for number, cells in enumerate(islice(table, _MAX_TITLE_ROWS + 1), 1):
        header = Header(number, [cell if isinstance(cell, str) else "" for cell in cells])
        if header.is_complete and (found is None or _names_groups(found, above=header)):
            found = header
        elif found:
            break
        elif partial is None and len(_fields(set(map(column_name, header.cells)))) >= 2:
            partial = header
    return found or partial


def _names_groups(header: Header, above: Header) -> bool:
    """Not so where the row below is a task whose other cells say "gold" or "test"."""
    pairs = zip(map(column_name, header.cells), map(column_name, above.cells), strict=False)
    return all(lower == "question" for upper, lower in pairs if upper == "question")


def _fields(names: Collection[str]) -> set[str]:
    return {field for field, known in NAMES.items() if any(name in names for name in known)}

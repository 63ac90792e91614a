"""What the columns of a task file are called, and the text in each field of a row."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from e2cam.errors import E2camError, describe_invalid, suggest
from e2cam.io.files import Unreadable
from e2cam.io.rows import COMPLETE, Row, column_name, is_filled, read_rows

Columns = Mapping[str, str | Sequence[str] | None]  # a field's column, or several for a list
_Record = TypeVar("_Record", bound=BaseModel)

_SOLUTION = (
    "answer finalanswer correctanswer goldanswer expectedanswer target gold groundtruth expected "
    "correct label solution canonicalsolution"
)
# Where a file has several names for a field, the earliest here wins. A new name goes last, or
# users' tasks would change, and their calls be paid for again.
NAMES = {
    "id": "id taskid questionid problemid uid rowkey",
    "question": "question problem prompt input query task questiontext questions instruction "
    "questionstem messages text",
    "context": "",  # see `Fields.passages`
    "documents": "documents",
    "answer": f"{_SOLUTION} answerkey bestanswer expectedoutput answers ideal targets answerindex "
    "answerstext",
    "choices": "choices options questionchoices",
    "test": "test tests testlist",
    "entry_point": "entrypoint",
    "solution": _SOLUTION,
    "domain": "domain",
    "reply": "reply response completion prediction modeloutput output",
}
_CONTEXT = ("context", "passage", "body")
_PASSAGES = (
    "instruction instructions background scenario situation article narrative story paragraph "
    "paragraphs passages contexts document excerpt premise dialogue transcript abstract text input"
)
_ENOUGH = ({"question", "answer"}, {"question", "test", "entry_point"}, {"id", "reply"})


class Fields:
    """A row, with its cells found by what they hold."""

    def __init__(self, row: Row, columns: Columns) -> None:
        self.row, self.error, self.cells = row, row.error, dict(row.cells)
        for name, cell in row.cells.items():  # {"question": {"stem": …}} has a `question.stem`
            for key, inner in cell.items() if isinstance(cell, dict) else ():
                self.cells.setdefault(name + column_name(key), inner)
        self.column = {field: self._column(field) for field in NAMES}
        self.mapped = {field for field, given in columns.items() if given}
        for field, given in columns.items():
            names = [
                column_name(name) for name in ([given] if isinstance(given, str) else given or ())
            ]
            if missing := next((name for name in names if name not in self.cells), None):
                raise row.error(f"there is no column {missing!r}. {suggest(missing, self.cells)}")
            if names:
                cells, self.column[field] = [self.cells[name] for name in names], "+".join(names)
                self.cells["+".join(names)] = cells if cells[1:] else cells[0]

    def cell(self, field: str) -> object:
        return self.cells.get(self.column[field])

    def text(self, field: str) -> str:
        return self.as_text(field, self.cell(field))

    def passages(self) -> dict[str, list[str]]:
        """The texts that the question asks about, by column."""
        taken = {name for field in NAMES for name in self.column[field].split("+")}
        names = [name for name in (*_PASSAGES.split(), *_CONTEXT) if name not in taken]
        found, question = {}, self.text("question").strip()
        for name in [self.column["context"]] if self.column["context"] else names:
            parts = cell if isinstance(cell := self.cells.get(name), list) else [cell]
            texts = [self.as_text(name, part).strip() for part in parts]
            # Under a vaguer name it may be an id, or the whole example with its answer.
            is_vague = name in names and name not in _CONTEXT
            if not (is_vague and any(question in t or re.fullmatch(r"[!-~]+", t) for t in texts)):
                found[name] = texts
        return found

    def required(self, field: str) -> str:
        if (text := self.text(field)).strip():
            return text
        if self.column[field]:
            raise self.error(f"the {field} is empty. Fill it in or remove the row.")
        raise self.missing(field)

    def as_text(self, noun: str, cell: object) -> str:
        """A list is its lines, and a chat its messages."""
        if isinstance(cell, Unreadable):
            raise self.error(f"the {noun} {cell.reason}")
        if isinstance(cell, list):
            turns = [item.get("role") for item in cell if isinstance(item, dict)]
            if turns[-1:] == ["assistant"] and noun == "question":
                raise self.error("the chat ends with the assistant's reply. Make that the answer.")
            return "\n".join(
                f"{item['role']}: " * ("assistant" in turns[:-1]) + self.as_text(noun, item)
                if isinstance(item, dict) and "role" in item
                else self.as_text(noun, item)
                for item in cell
            )
        if isinstance(cell, dict):
            if not (key := next((key for key in ("content", "text") if key in cell), None)):
                raise self.error(f"the {noun} is an object. Name its text with dataset.columns.")
            return self.as_text(noun, cell[key])
        # Half a surrogate pair is legal in JSON, but cannot be sent or saved.
        return "" if cell is None else str(cell).encode(errors="replace").decode()

    def missing(self, field: str) -> E2camError:
        return self.error(
            f"there is no {field}; found only: {', '.join(list(self.cells)[:20])}. "
            f"Add a column named {field!r}, or set dataset.columns.{field}=NAME."
        )

    def _column(self, field: str) -> str:
        present = [name for name in NAMES[field].split() if name in self.cells]
        # A table of mixed kinds has both `question` and `prompt`, and fills one.
        usable = [
            name
            for name in present
            if (field == "choices" or not isinstance(self.cells[name], dict))
            and (field != "question" or is_filled(self.cells[name]))
        ]
        return next(iter(usable + present), "")


def read_fields(path: Path, columns: Columns | None) -> list[Fields]:
    def fit(headers: Sequence[str]) -> int:
        names = set(map(column_name, headers))
        fields = {field for field, known in NAMES.items() if not names.isdisjoint(known.split())}
        for field, name in given.items():
            if name and column_name(name if isinstance(name, str) else name[0]) in names:
                fields.add(field)
        return (
            COMPLETE if any(enough <= fields for enough in _ENOUGH) else len(fields - {"solution"})
        )

    if not isinstance(given := columns or {}, Mapping):
        raise E2camError('Give columns by field, as in columns={"question": "stem"}.')
    if unknown := next((field for field in given if field not in NAMES), None):
        raise E2camError(f"A task has no field {unknown!r}. {suggest(str(unknown), NAMES)}")
    return [Fields(row, given) for row in read_rows(path, fit)]


def read_records(path: Path, model: type[_Record], unique: str) -> list[_Record]:
    """A publisher's file, in which the field `unique` names each record."""
    records: dict[object, _Record] = {}
    for row in read_rows(path, lambda names: COMPLETE * (unique in map(column_name, names))):
        cells = {name: row.cells.get(column_name(name)) for name in model.model_fields}
        try:
            record = model.model_validate({k: v for k, v in cells.items() if v is not None})
        except ValidationError as error:
            raise row.error(f"{describe_invalid(error)}. Keep the publisher's fields.") from error
        if records.setdefault(cells[unique], record) is not record:
            raise row.error(f"an earlier record has the {unique} {cells[unique]!r}. Remove one.")
    return list(records.values())

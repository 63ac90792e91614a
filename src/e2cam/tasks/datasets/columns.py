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
    "context": "",  # see `Fields.question`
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
_VAGUER = (
    "instruction instructions background scenario situation article narrative story paragraph "
    "paragraphs passages contexts document excerpt premise dialogue transcript abstract text input"
)
_PASSAGES = (*_VAGUER.split(), *_CONTEXT)
_ENOUGH = ({"question", "answer"}, {"question", "test", "entry_point"}, {"id", "reply"})


class Fields:
    """A row, with its cells found by what they hold."""

    def __init__(self, row: Row, mapped: dict[str, list[str]]) -> None:
        self.row, self.error, self.cells, self.mapped = row, row.error, dict(row.cells), mapped
        for name, cell in row.cells.items():  # {"question": {"stem": …}} has a `question.stem`
            for key, inner in cell.items() if isinstance(cell, dict) else ():
                self.cells.setdefault(name + column_name(key), inner)
        self.column = {field: self._column(field) for field in NAMES}
        for field, names in mapped.items():
            for name in names:
                if name not in self.cells:
                    raise row.error(f"there is no column {name!r}. {suggest(name, self.cells)}")
            cells, self.column[field] = [self.cells[name] for name in names], "+".join(names)
            self.cells["+".join(names)] = cells if cells[1:] else cells[0]

    def cell(self, field: str) -> object:
        return self.cells.get(self.column[field])

    def text(self, field: str) -> str:
        return self.as_text(field, self.cell(field))

    def unused(self) -> list[str]:
        taken = "+".join(self.column.values()).split("+")
        return [name for name in self.cells if name not in taken]

    def question(self) -> str:
        """After the texts that it asks about, where the row has any that it does not repeat."""
        question, context, passages = self.required("question").strip(), self.column["context"], []
        for name in [context] if context else filter(self.unused().__contains__, _PASSAGES):
            parts = cell if isinstance(cell := self.cells[name], list) else [cell]
            texts = [self.as_text(name, part).strip() for part in parts]
            # Under a vaguer name it may be an id, or the whole example with its answer.
            is_vague = name not in (context, *_CONTEXT)
            if not (is_vague and any(question in t or re.fullmatch(r"[!-~]+", t) for t in texts)):
                passages += [text for text in texts if text not in question]
        return "\n".join([*passages, question])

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
    if not isinstance(columns := columns or {}, Mapping):
        raise E2camError('Give columns by field, as in columns={"question": "stem"}.')
    mapped = {}
    for field, names in columns.items():
        if field not in NAMES:
            raise E2camError(f"A task has no field {field!r}. {suggest(str(field), NAMES)}")
        listed = names if isinstance(names, Sequence) and not isinstance(names, str) else [names]
        if names is not None and not all(isinstance(name, str) for name in listed):
            raise E2camError(f"Give the column of {field} by its name, not as {names!r:.60}.")
        if names:
            mapped[field] = [column_name(str(name)) for name in listed]
    known = {field: {*NAMES[field].split(), *mapped.get(field, [])[:1]} for field in NAMES}

    def fit(headers: Sequence[str]) -> int:
        found = {field for field in NAMES if not known[field].isdisjoint(map(column_name, headers))}
        return COMPLETE if any(map(found.issuperset, _ENOUGH)) else len(found - {"solution"})

    return [Fields(row, mapped) for row in read_rows(path, fit)]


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

"""Reading a file as rows of named cells. Its content decides how, as extensions often mislead."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from e2cam.errors import E2camError, describe_invalid
from e2cam.io import limits
from e2cam.io.files import decode_text, read_bytes
from e2cam.tasks.datasets.columns import column_name
from e2cam.tasks.datasets.json_rows import json_rows
from e2cam.tasks.datasets.row import Row
from e2cam.tasks.datasets.table_rows import NAME_THE_COLUMNS, delimited_rows, sheet_rows

_JSON_START = re.compile(r"\s*(\[\s*)?\{\s*\"")
_ZIP = b"PK\x03\x04"
_OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an xls file, or has a password",
    b"\x1f\x8b": "a gzip file",
    b"PAR1\x15": "a Parquet file",
}
_Record = TypeVar("_Record", bound=BaseModel)


def read_rows(path: Path) -> list[Row]:
    """The rows that hold anything."""
    content = _read(path, "CSV, xlsx or JSONL")
    is_workbook = content.startswith(_ZIP)
    rows = sheet_rows(path, content) if is_workbook else _text_rows(path, content)
    if filled := [row for row in rows if row.is_filled]:
        return filled
    raise E2camError(f"{path} holds no rows. Add one with a question and an answer.")


def read_records(path: Path, model: type[_Record], unique: str) -> list[_Record]:
    """A publisher's JSON or JSONL file, in which the field `unique` names each record."""
    records: dict[object, _Record] = {}
    for row in json_rows(path, decode_text(_read(path, "JSONL"), path)):
        cells = {name: row.cells.get(column_name(name)) for name in model.model_fields}
        try:
            record = model.model_validate({k: v for k, v in cells.items() if v is not None})
        except ValidationError as error:
            raise row.error(f"{describe_invalid(error)}. Keep the publisher's fields.") from error
        if records.setdefault(cells[unique], record) is not record:
            raise row.error(f"an earlier record has the {unique} {cells[unique]!r}. Remove one.")
    if not records:
        raise E2camError(f"{path} holds no records. Check the path.")
    return list(records.values())


def _read(path: Path, formats: str) -> bytes:
    content = read_bytes(path, limits.FILE_BYTES)
    for start, kind in _OTHER_FORMATS.items():
        if content.startswith(start):
            raise E2camError(f"{path} is {kind}, and cannot be read. Save it as {formats}.")
    return content


def _text_rows(path: Path, content: bytes) -> Iterable[Row]:
    text = decode_text(content, path)
    if _JSON_START.match(text) or not text.strip():
        return json_rows(path, text)
    if (rows := delimited_rows(path, text)) is not None:
        return rows
    if path.suffix.lower() in (".json", ".jsonl", ".ndjson"):
        return json_rows(path, text)
    first = text.strip().partition("\n")[0][:80]
    raise E2camError(
        f"{path}: found no header row; the file starts with {first!r}. {NAME_THE_COLUMNS}"
    )

"""Reading a JSONL, JSON, CSV or TSV file as rows of named cells."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from e2cam.errors import E2camError, describe_invalid
from e2cam.files import read_text

_MAX_BYTES = 512 << 20
_MAX_TITLE_ROWS = 20
_DELIMITERS = (",", ";", "\t", "|")
_JSON_START = re.compile(r"\s*(\[\s*)?\{\s*\"")
_GAP = re.compile(r"\s*")

HeaderTest = Callable[[list[str]], bool]
_Record = TypeVar("_Record", bound=BaseModel)


@dataclass(frozen=True)
class Row:
    path: Path
    place: str  # "line 3", "row 3" or "item 3", counted as an editor or a spreadsheet does
    cells: dict[str, object]  # by column_name(); a JSON number keeps its spelling, as a string
    delimiter: str = ""

    def error(self, message: str) -> E2camError:
        return E2camError(f"{self.path}, {self.place}: {message}")


def column_name(header: str) -> str:
    return re.sub(r"[\W_]+", "", header).casefold()


def read_rows(path: Path, is_header: HeaderTest) -> list[Row]:
    """The rows that hold anything. `is_header` tells a table's header from titles above it."""
    text = _read(path, "CSV or JSONL")
    is_json = path.suffix.lower() in (".json", ".jsonl", ".ndjson") or _JSON_START.match(text)
    rows = _json_rows(path, text) if is_json else _table_rows(path, text, is_header)
    if filled := [row for row in rows if any(map(is_filled, row.cells.values()))]:
        return filled
    raise E2camError(f"{path} holds no rows. Add one with a question and an answer.")


def read_records(path: Path, model: type[_Record], unique: str) -> list[_Record]:
    """A publisher's JSON or JSONL file, in which the field `unique` names each record."""
    records: dict[object, _Record] = {}
    for row in _json_rows(path, _read(path, "JSONL")):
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


def _read(path: Path, formats: str) -> str:
    suffix = path.suffix.lower()
    if suffix in (".xlsx", ".xls", ".ods", ".parquet", ".gz", ".zip"):
        raise E2camError(f"{path}: {suffix} files are not read. Save it as {formats}.")
    if path.is_file() and path.stat().st_size > _MAX_BYTES:
        raise E2camError(f"{path} is larger than {_MAX_BYTES >> 20} MiB. Split it.")
    # A DOS editor ends a file with Ctrl-Z, and joined files keep their byte-order marks.
    text = re.sub(r"\r\n?", "\n", read_text(path)).rstrip("\x1a")
    return re.sub(r"(?m)^\ufeff+", "", text)


def is_filled(cell: object) -> bool:
    return bool(cell.strip()) if isinstance(cell, str) else cell not in (None, [], {})


def _json_rows(path: Path, text: str) -> Iterator[Row]:
    records = list(_json_values(path, text))
    if len(records) == 1 and (items := _listed(records[0][1])) is not None:
        records = [(f"item {number}", item) for number, item in enumerate(items, 1)]
    for place, record in records:
        if not isinstance(record, dict):
            raise Row(path, place, {}).error('expected an object, as in {"question": …}.')
        yield _row(path, place, record.items())


def _json_values(path: Path, text: str) -> Iterator[tuple[str, object]]:
    """One document, or many in a row: JSON Lines is often saved as .json."""
    decoder = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None)
    position, line = 0, 1
    while (gap := _GAP.match(text, position)) and gap.end() < len(text):
        line += gap[0].count("\n")
        try:
            value, position = decoder.raw_decode(text, gap.end())
        except json.JSONDecodeError as error:
            raise E2camError(
                f"{path}, line {error.lineno}: not valid JSON ({error.msg}, column {error.colno}). "
                "Correct it there or at the end of the line before."
            ) from error
        except RecursionError as error:
            raise E2camError(f"{path}, line {line}: nested too deeply. Flatten it.") from error
        yield f"line {line}", value
        line += text.count("\n", gap.end(), position)


def _listed(document: object) -> list[object] | None:
    """The items of `[…]`, or of a wrapper such as `{"tasks": […]}`."""
    if isinstance(document, dict):
        lists = [v for v in document.values() if isinstance(v, list) and v and type(v[0]) is dict]
        return lists[0] if len(lists) == 1 and "question" not in document else None
    return document if isinstance(document, list) else None


def _table_rows(path: Path, text: str, is_header: HeaderTest) -> Iterator[Row]:
    if not text.strip():
        return
    csv.field_size_limit(_MAX_BYTES)  # a reply can pass the default of 128 KiB
    delimiter, header_number, header = _find_header(path, text, is_header)
    # A file typed by hand has a space after each delimiter. Elsewhere, it may be code's indent.
    spaced = any(name.startswith(" ") for name in header[1:])
    for number, cells in enumerate(_split(path, text, delimiter, spaced), 1):
        if number <= header_number or cells == header:
            continue
        row = _row(path, f"row {number}", zip(header, cells, strict=False), delimiter)
        if any(map(is_filled, cells[len(header) :])):
            raise row.error(
                f"it has {len(cells)} cells, and the header has {len(header)}. "
                f"Put double quotes around a cell that contains {delimiter!r}."
            )
        yield row


def _find_header(path: Path, text: str, is_header: HeaderTest) -> tuple[str, int, list[str]]:
    for delimiter in _DELIMITERS:
        reader = csv.reader(io.StringIO(text), delimiter=delimiter)
        for number, cells in zip(range(1, _MAX_TITLE_ROWS + 2), reader, strict=False):
            if is_header([column_name(cell) for cell in cells]):
                return delimiter, number, cells
    first = text.strip().partition("\n")[0][:80]
    raise E2camError(
        f"{path}: found no header row; the file starts with {first!r}. Name the columns "
        "question and answer, or prompt, test and entry_point."
    )


def _split(path: Path, text: str, delimiter: str, spaced: bool) -> list[list[str]]:
    rows: list[list[str]] = []
    reader = csv.reader(
        io.StringIO(text), delimiter=delimiter, skipinitialspace=spaced, strict=True
    )
    try:
        rows.extend(reader)
    except csv.Error as error:
        if delimiter == "\t":  # many programs write TSV with no quoting at all
            return [line.split("\t") for line in text.split("\n")]
        raise Row(path, f"row {len(rows) + 1}", {}).error(
            f"a quoted cell does not end properly ({error}). "
            'Close its quote, and write a quote inside it as "".'
        ) from error
    return rows


def _row(path: Path, place: str, pairs: Iterable[tuple[str, object]], delimiter: str = "") -> Row:
    row = Row(path, place, {}, delimiter)
    for header, cell in pairs:
        if (name := column_name(header)) and row.cells.setdefault(name, cell) != cell:
            raise row.error(f"two columns are named {header.strip()!r}. Rename one.")
    return row

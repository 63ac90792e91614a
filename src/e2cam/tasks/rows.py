"""Reading a JSONL, JSON, CSV, TSV or xlsx file as rows of named cells."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from e2cam import limits
from e2cam.errors import E2camError, describe_invalid
from e2cam.files import REPEATED, decode_json, decode_text, read_bytes
from e2cam.tasks.workbook import read_sheets

_MAX_TITLE_ROWS = 20
_DELIMITERS = (",", ";", "\t", "|")
_JSON_START = re.compile(r"\s*(\[\s*)?\{\s*\"")
_GAP = re.compile(r"\s*")
_ZIP = b"PK\x03\x04"
_OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an xls file, or has a password",
    b"\x1f\x8b": "a gzip file",
    b"PAR1\x15": "a Parquet file",
}
_NAME_THE_COLUMNS = "Name the columns question and answer, or prompt, test and entry_point."

HeaderTest = Callable[[list[str]], bool]
_Record = TypeVar("_Record", bound=BaseModel)


@dataclass(frozen=True)
class Row:
    path: Path
    place: str  # "line 3", "row 3" or "item 3", counted as an editor or a spreadsheet does
    cells: dict[str, object]  # by column_name(); a text, or a list or object of JSON
    delimiter: str = ""

    def error(self, message: str) -> E2camError:
        return E2camError(f"{self.path}, {self.place}: {message}")


def column_name(header: str) -> str:
    return re.sub(r"[\W_]+", "", header).casefold()


def read_rows(path: Path, is_header: HeaderTest) -> list[Row]:
    """The rows that hold anything. `is_header` tells a table's header from titles above it."""
    # The content decides, since extensions are often wrong.
    content = _read(path, "CSV, xlsx or JSONL")
    if content.startswith(_ZIP):
        rows = _sheet_rows(path, content, is_header)
    else:
        rows = _text_rows(path, decode_text(content, path), is_header)
    if filled := [row for row in rows if any(map(is_filled, row.cells.values()))]:
        return filled
    raise E2camError(f"{path} holds no rows. Add one with a question and an answer.")


def read_records(path: Path, model: type[_Record], unique: str) -> list[_Record]:
    """A publisher's JSON or JSONL file, in which the field `unique` names each record."""
    records: dict[object, _Record] = {}
    for row in _json_rows(path, decode_text(_read(path, "JSONL"), path)):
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


def is_filled(cell: object) -> bool:
    return bool(cell.strip()) if isinstance(cell, str) else cell not in (None, [], {})


def _text_rows(path: Path, text: str, is_header: HeaderTest) -> Iterator[Row]:
    if _JSON_START.match(text) or not text.strip():
        return _json_rows(path, text)
    csv.field_size_limit(limits.FILE_BYTES.most)  # a reply can pass the default of 128 KiB
    for delimiter in _DELIMITERS:
        if header := _find_header(csv.reader(io.StringIO(text), delimiter=delimiter), is_header):
            return _delimited_rows(path, text, delimiter, *header)
    if path.suffix.lower() in (".json", ".jsonl", ".ndjson"):
        return _json_rows(path, text)
    first = text.strip().partition("\n")[0][:80]
    raise E2camError(
        f"{path}: found no header row; the file starts with {first!r}. {_NAME_THE_COLUMNS}"
    )


def _json_rows(path: Path, text: str) -> Iterator[Row]:
    records = list(islice(_json_values(path, text), limits.ROWS.most + 1))
    if len(records) == 1 and (items := _listed(records[0][1])) is not None:
        records = [(f"item {number}", item) for number, item in enumerate(items, 1)]
    limits.ROWS.check(len(records), path)
    for place, record in records:
        if not isinstance(record, dict):
            raise Row(path, place, {}).error('expected an object, as in {"question": …}.')
        yield _row(path, place, record.items())


def _json_values(path: Path, text: str) -> Iterator[tuple[str, object]]:
    """One document, or many in a row: JSON Lines is often saved as .json."""
    position, line = 0, 1
    while (gap := _GAP.match(text, position)) and gap.end() < len(text):
        line += gap[0].count("\n")
        value, position = decode_json(text, gap.end(), path)
        yield f"line {line}", value
        line += text.count("\n", gap.end(), position)


def _listed(document: object) -> list[object] | None:
    """The items of `[…]`, or of a wrapper such as `{"tasks": […]}`."""
    if isinstance(document, dict):
        lists = [v for v in document.values() if isinstance(v, list) and v and type(v[0]) is dict]
        return lists[0] if len(lists) == 1 and "question" not in document else None
    return document if isinstance(document, list) else None


def _sheet_rows(path: Path, content: bytes, is_header: HeaderTest) -> Iterator[Row]:
    sheets, found = read_sheets(content, path), {}
    for name, table in sheets.items():
        if header := _find_header(table, is_header):
            rows = _table_rows(path, table, *header, place=f"sheet {name!r}, row")
            found[name] = [row for row in rows if any(map(is_filled, row.cells.values()))]
    if not found:
        names = ", ".join(map(repr, sheets))
        raise E2camError(f"{path}: found no header row in {names}. {_NAME_THE_COLUMNS}")
    if len(used := [name for name in found if found[name]]) > 1:
        raise E2camError(
            f"{path}: the sheets {' and '.join(map(repr, used))} each hold tasks. Hide all but "
            "one, or join them."
        )
    return (row for name in used for row in found[name])


def _delimited_rows(
    path: Path, text: str, delimiter: str, header_number: int, header: list[str]
) -> Iterator[Row]:
    # A file typed by hand has a space after each delimiter. Elsewhere, it may be code's indent.
    spaced = any(name.startswith(" ") for name in header[1:])
    table = _split(path, text, delimiter, spaced)
    limits.ROWS.check(len(table), path)
    is_even = any(len(cells) == len(header) for cells in table[header_number:])
    for number, cells in enumerate(table[header_number:], header_number + 1):
        extra = cells[len(header) :]
        # A stray comma may push only an empty cell over the edge.
        if any(map(is_filled, extra)) or (extra and is_even and delimiter == "," and _cut(cells)):
            raise Row(path, f"row {number}", {}).error(
                f"it has {len(cells)} cells, and the header has {len(header)}. "
                f"Put double quotes around a cell that contains {delimiter!r}."
            )
    return _table_rows(path, table, header_number, header, "row", delimiter)


def _cut(cells: list[str]) -> bool:
    """Whether a sentence or a number seems to go on in the next cell."""
    return any(cell.startswith(" ") and is_filled(cell) for cell in cells[1:]) or any(
        left.lstrip("-$").isdigit() and right[:1].isdigit() for left, right in pairwise(cells[1:])
    )


def _table_rows(
    path: Path,
    table: Sequence[Sequence[object]],
    header_number: int,
    header: list[str],
    place: str,
    delimiter: str = "",
) -> Iterator[Row]:
    def words(cells: Sequence[object]) -> set[str]:
        return {str(cell).strip().casefold() for cell in cells} - {""}

    names = words(header)
    for number, cells in enumerate(table[header_number:], header_number + 1):
        if words(cells) == names:  # joined tables repeat it, perhaps in another order
            header = list(map(str, cells))
        elif any(cells):
            yield _row(path, f"{place} {number}", zip(header, cells, strict=False), delimiter)


def _find_header(
    table: Iterable[Sequence[object]], is_header: HeaderTest
) -> tuple[int, list[str]] | None:
    """Its number and its cells. Of two in a row, the first names groups of columns."""
    found = None
    for number, cells in enumerate(islice(table, _MAX_TITLE_ROWS + 1), 1):
        header = [cell if isinstance(cell, str) else "" for cell in cells]
        if is_header([column_name(cell) for cell in header]):
            found = number, header
        elif found:
            break
    return found


def _split(path: Path, text: str, delimiter: str, spaced: bool) -> list[list[str]]:
    """Stops one row past the limit."""
    rows: list[list[str]] = []
    reader = csv.reader(
        io.StringIO(text), delimiter=delimiter, skipinitialspace=spaced, strict=True
    )
    try:
        rows.extend(islice(reader, limits.ROWS.most + 1))
    except csv.Error as error:
        if delimiter == "\t":  # many programs write TSV with no quoting at all
            return [line.split("\t") for line in text.split("\n", limits.ROWS.most)]
        raise Row(path, f"row {len(rows) + 1}", {}).error(
            f"a quoted cell does not end properly ({error}). "
            'Close its quote, and write a quote inside it as "".'
        ) from error
    return rows


def _row(path: Path, place: str, pairs: Iterable[tuple[str, object]], delimiter: str = "") -> Row:
    row = Row(path, place, {}, delimiter)
    for header, cell in pairs:
        if cell is REPEATED:
            raise row.error(f"the key {header!r} {REPEATED.reason}")
        if (name := column_name(header)) and row.cells.setdefault(name, cell) != cell:
            raise row.error(f"two columns are named {header.strip()!r}. Rename one.")
    return row

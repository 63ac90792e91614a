"""A file as rows of named cells. Its content decides how, as extensions often mislead."""

import csv
import gzip
import io
import json
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

from e2cam.errors import E2camError
from e2cam.io import limits
from e2cam.io.files import REPEATED, decode_json, decode_text, read_bytes
from e2cam.io.workbook import Table, read_sheets

# How well some names would do as a header: 0 for not at all, and COMPLETE at best.
Fit = Callable[[Sequence[str]], int]
COMPLETE = 100
_MAX_TITLE_ROWS = 20
_RULE = re.compile(r"[-: ]*")  # in Markdown, whose fence may also close a table
_GAP = re.compile(r"\s*")


@dataclass(frozen=True)
class Row:
    path: Path
    place: str  # "line 3", "row 3" or "item 3", counted as an editor or a spreadsheet does
    cells: dict[str, object]  # by column_name(); a text, or a list or object of JSON
    delimiter: str = ""

    def error(self, message: str) -> E2camError:
        return E2camError(f"{self.path}, {self.place}: {message}")


@lru_cache(maxsize=1024)
def column_name(header: str) -> str:
    numbered = re.sub(r"(?i)^(\s*(?:question|problem|task))\s*#\s*$", r"\1 number", header)
    return re.sub(r"[\W_]+", "", numbered).casefold()


def is_filled(cell: object) -> bool:
    return bool(cell.strip()) if isinstance(cell, str) else cell not in (None, [], {})


def read_rows(path: Path, fit: Fit) -> list[Row]:
    """The rows that hold anything, of JSON, JSONL, CSV, TSV, xlsx or Parquet, gzipped or not."""
    content = read_bytes(path, limits.FILE_BYTES)
    if content.startswith(b"\x1f\x8b"):
        try:
            content = gzip.open(io.BytesIO(content)).read(limits.FILE_BYTES.most + 1)  # noqa: SIM115
        except (OSError, EOFError, zlib.error) as error:
            raise E2camError(f"{path} is damaged ({error}). Fetch it again.") from error
        limits.FILE_BYTES.check(len(content), f"{path}, unpacked,")
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        raise E2camError(f"{path} is an xls file, or has a password. Save it as CSV or xlsx.")
    if content.startswith(b"PK\x03\x04"):
        rows = _sheet_rows(path, read_sheets(content, path), fit)
    else:
        text = _parquet(path, content) if content[:4] == b"PAR1" else decode_text(content, path)
        is_json = re.match(r"\s*(?:(?://|#|```).*\s*)?(?:\Z|\[\s*\]|(\[\s*)?\{\s*[\"'])", text)
        rows = _json_rows(path, text, fit) if is_json else _delimited_rows(path, text, fit)
    if filled := [row for row in rows if any(map(is_filled, row.cells.values()))]:
        return filled
    raise E2camError(f"{path} holds no rows. Check the path.")


def _row(path: Path, place: str, pairs: Iterable[tuple[str, object]], delimiter: str = "") -> Row:
    cells: dict[str, object] = {}
    for header, cell in pairs:
        if (name := column_name(header)) and cells.setdefault(name, cell) != cell:
            cells[name] = REPEATED
    return Row(path, place, cells, delimiter)


def _parquet(path: Path, content: bytes) -> str:
    """As JSON, so that its lists and numbers are read as JSON's are."""
    from pyarrow import ArrowException, parquet

    try:
        file = parquet.ParquetFile(io.BytesIO(content))
        limits.ROWS.check(file.metadata.num_rows, path)
        return json.dumps(file.read().to_pylist(), default=str)
    except (ArrowException, OSError) as error:
        raise E2camError(f"{path} is damaged ({error}). Fetch it again.") from error


def _json_rows(path: Path, text: str, fit: Fit) -> Iterator[Row]:
    """One document, or many in a row: JSON Lines is often saved as .json."""
    records: list[tuple[str, object]] = []
    position, line = 0, 1
    while (gap := _GAP.match(text, position)) and gap.end() < len(text):
        value, end = decode_json(text, gap.end(), path)
        records.append((f"line {line + gap[0].count(chr(10))}", value))
        position, line = end, line + text.count("\n", position, end)
        limits.ROWS.check(len(records), path)
    if len(records) == 1 and (items := _items(records[0][1], fit)) is not None:
        limits.ROWS.check(len(items), path)
        records = [(f"item {number}", item) for number, item in enumerate(items, 1)]
    for place, record in records:
        if not isinstance(record, dict):
            raise Row(path, place, {}).error('expected an object, as in {"question": …}.')
        yield _row(path, place, record.items())


def _items(document: Any, fit: Fit) -> list[Any] | None:
    """The rows of a list, or of an object that holds one, is by id or is by column."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else None
    values, own = list(document.values()), fit(list(document))
    lists = [v for v in values if isinstance(v, list) and v and isinstance(v[0], dict)]
    if len(lists) == 1 and "question" not in document and fit(list(lists[0][0])) >= own:
        return lists[0]
    if all(isinstance(item, dict) and fit(list(item)) > own for item in values):
        return [item | {"row key": key} for key, item in document.items()]
    columns = [dict(enumerate(v)) if isinstance(v, list) else v for v in values]
    if lists or not all(isinstance(c, dict) and c.keys() == columns[0].keys() for c in columns):
        return None
    return [dict(zip(document, (c[key] for c in columns), strict=True)) for key in columns[0]]


def _header(table: Iterable[Sequence[object]], fit: Fit) -> tuple[int, int, list[str]]:
    """The fit, number and cells of the row that names the columns. A title may be above it."""
    best: tuple[int, int, list[str]] = (0, 0, [])
    for number, row in enumerate(islice(table, _MAX_TITLE_ROWS + 1), 1):
        names = [cell if isinstance(cell, str) else "" for cell in row]
        if best[0] == COMPLETE:
            # It may only name groups of columns. But a task's own cells may say "gold" or "test".
            pairs = zip(map(column_name, best[2]), map(column_name, names), strict=False)
            is_task = any(upper == "question" != lower for upper, lower in pairs)
            return best if is_task or fit(names) < COMPLETE else (COMPLETE, number, names)
        best = max(best, (fit(names), number, names))
    return best


def _sheet_rows(path: Path, sheets: dict[str, Table], fit: Fit) -> Iterator[Row]:
    headers = {name: _header(table, fit) for name, table in sheets.items()}
    filled = [name for name in sheets if any(map(any, sheets[name][headers[name][1] :]))]
    best = max((headers[name][0] for name in filled), default=0)
    name, *others = [name for name in filled if headers[name][0] == best] or sheets
    if best and others:
        raise E2camError(
            f"{path}: the sheets {' and '.join(map(repr, [name, *others]))} each hold tasks. "
            "Hide all but one, or join them."
        )
    return _table_rows(path, sheets[name], fit, f"sheet {name!r}, row", "")


def _delimited_rows(path: Path, text: str, fit: Fit) -> Iterator[Row]:
    csv.field_size_limit(limits.FILE_BYTES.most)  # a reply can pass the default of 128 KiB
    headers = {d: _header(csv.reader(io.StringIO(text), delimiter=d), fit) for d in ",;\t|"}
    delimiter = max(headers, key=lambda d: headers[d][0])
    # A file typed by hand has a space after each delimiter. Elsewhere, it may be code's indent.
    spaced = any(name.startswith(" ") for name in headers[delimiter][2][1:])
    lines = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=spaced, strict=True)
    table: list[list[str]] = []
    try:
        table.extend(islice(lines, limits.ROWS.most + 1))
    except csv.Error as error:
        if delimiter != "\t":  # many programs write TSV with no quoting at all
            raise Row(path, f"row {len(table) + 1}", {}).error(
                f"a quoted cell does not end properly ({error}). "
                'Close its quote, and write a quote inside it as "".'
            ) from error
        table = [line.split("\t") for line in text.split("\n", limits.ROWS.most)]
    limits.ROWS.check(len(table), path)
    return _table_rows(path, table, fit, "row", delimiter)


def _table_rows(
    path: Path, table: Sequence[Sequence[object]], fit: Fit, place: str, delimiter: str
) -> Iterator[Row]:
    score, start, names = _header(table, fit)
    if not score:
        first = next((row for row in table if any(row)), [])
        raise E2camError(
            f"{path}: found no header row; it starts with {str(list(first))[:80]}. Name the "
            "columns question and answer, or map them with dataset.columns."
        )
    known = set(map(column_name, names)) - {""}
    is_even = any(len(cells) == len(names) for cells in table[start:])
    for number, cells in enumerate(table[start:], start + 1):
        texts, extra = list(map(str, cells)), cells[len(names) :]
        if all(len(text) < 100 for text in texts) and set(map(column_name, texts)) - {""} == known:
            names = texts  # joined tables repeat it, perhaps in another order
        elif delimiter == "\t" and any("\n" in t and re.search(r"\S\t", t) for t in texts):
            raise Row(path, f"row {number}", {}).error(
                'a cell that opens with " seems to hold the next row. Put quotes around that cell, '
                'and write a quote inside it as "". If its tabs are meant, save the file as CSV.'
            )
        # A stray comma may push only an empty cell over the edge.
        elif delimiter and extra and (any(map(is_filled, extra)) or (is_even and _is_cut(texts))):
            raise Row(path, f"row {number}", {}).error(
                f"it has {len(cells)} cells, and the header has {len(names)}. "
                f"Put double quotes around a cell that contains {delimiter!r}."
            )
        elif not (texts == ["```"] or (delimiter == "|" and _RULE.fullmatch("".join(texts)))):
            # A sheet does not store the empty cells that end a row. A short line may be cut off.
            whole = cells if delimiter else [*cells, *[""] * len(names)]
            yield _row(path, f"{place} {number}", zip(names, whole, strict=False), delimiter)


def _is_cut(cells: list[str]) -> bool:
    """Whether a sentence or a number seems to go on in the next cell."""
    return any(cell.startswith(" ") and is_filled(cell) for cell in cells[1:]) or any(
        left.lstrip("-$").isdigit() and right[:1].isdigit() for left, right in pairwise(cells[1:])
    )

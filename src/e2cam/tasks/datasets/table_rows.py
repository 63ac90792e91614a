"""The rows of a CSV, TSV or xlsx file, under the header that names their cells."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice, pairwise, repeat
from pathlib import Path

from e2cam.errors import E2camError
from e2cam.io import limits
from e2cam.tasks.datasets.columns import Header, find_header
from e2cam.tasks.datasets.row import Row, is_filled
from e2cam.tasks.datasets.workbook import read_sheets

NAME_THE_COLUMNS = "Name the columns question and answer, or prompt, test and entry_point."
_DELIMITERS = (",", ";", "\t", "|")
_RULE = re.compile(r"[-:| ]*-{3}[-:| ]*")  # under the header of a Markdown table


def sheet_rows(path: Path, content: bytes) -> list[Row]:
    sheets = read_sheets(content, path)
    headers = {name: header for name, table in sheets.items() if (header := find_header(table))}
    if not headers:
        names = ", ".join(map(repr, sheets))
        raise E2camError(f"{path}: found no header row in {names}. {NAME_THE_COLUMNS}")
    found = {}
    for name in [name for name in headers if headers[name].is_complete] or headers:
        rows = _rows(path, sheets[name], headers[name], f"sheet {name!r}, row")
        if filled := [row for row in rows if row.is_filled]:
            found[name] = filled
    if len(found) > 1:
        raise E2camError(
            f"{path}: the sheets {' and '.join(map(repr, found))} each hold tasks. Hide all but "
            "one, or join them."
        )
    return next(iter(found.values()), [])


def delimited_rows(path: Path, text: str) -> Iterator[Row] | None:
    """None where no delimiter gives a header."""
    csv.field_size_limit(limits.FILE_BYTES.most)  # a reply can pass the default of 128 KiB
    partial = None
    for delimiter in _DELIMITERS:
        if header := find_header(csv.reader(io.StringIO(text), delimiter=delimiter)):
            if header.is_complete:
                return _delimited_rows(path, text, delimiter, header)
            partial = partial or (delimiter, header)
    return _delimited_rows(path, text, *partial) if partial else None


def _delimited_rows(path: Path, text: str, delimiter: str, header: Header) -> Iterator[Row]:
    # A file typed by hand has a space after each delimiter. Elsewhere, it may be code's indent.
    spaced = any(name.startswith(" ") for name in header.cells[1:])
    table, width = _split(path, text, delimiter, spaced), len(header.cells)
    limits.ROWS.check(len(table), path)
    body = table[header.number :]
    if delimiter == "|" and body and _RULE.fullmatch("|".join(body[0])):
        body[0].clear()
    is_even = any(len(cells) == width for cells in body)
    for number, cells in enumerate(body, header.number + 1):
        extra = cells[width:]
        # A stray comma may push only an empty cell over the edge.
        if any(map(is_filled, extra)) or (extra and is_even and delimiter == "," and _cut(cells)):
            raise Row(path, f"row {number}", {}).error(
                f"it has {len(cells)} cells, and the header has {width}. "
                f"Put double quotes around a cell that contains {delimiter!r}."
            )
    return _rows(path, table, header, "row", delimiter)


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


def _cut(cells: list[str]) -> bool:
    """Whether a sentence or a number seems to go on in the next cell."""
    return any(cell.startswith(" ") and is_filled(cell) for cell in cells[1:]) or any(
        left.lstrip("-$").isdigit() and right[:1].isdigit() for left, right in pairwise(cells[1:])
    )


def _rows(
    path: Path, table: Sequence[Sequence[object]], header: Header, place: str, delimiter: str = ""
) -> Iterator[Row]:
    def words(cells: Sequence[object]) -> set[str]:
        return {str(cell).strip().casefold() for cell in cells} - {""}

    names, known = header.cells, words(header.cells)
    for number, cells in enumerate(table[header.number :], header.number + 1):
        if words(cells) == known:  # joined tables repeat it, perhaps in another order
            names = list(map(str, cells))
        elif any(cells):
            # A sheet does not store the empty cells that end a row. A short line may be cut off.
            whole = cells if delimiter else chain(cells, repeat(""))
            yield Row.of(path, f"{place} {number}", zip(names, whole, strict=False), delimiter)

"""The sheets of an Excel workbook, with each cell as its author meant it."""

import io
import re
import warnings
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from e2cam.errors import E2camError
from e2cam.io import limits
from e2cam.io.files import Numeral, Unreadable

Table = list[list[object]]

_MERGED = re.compile(rb"mergeCell ref=\"([A-Z]+\d+:[A-Z]+\d+)\"")
_LITERALS = re.compile(r"\"[^\"]*\"|\\.|\[[^\]]*\]")  # in a number format
_UNCOMPUTED = Unreadable("is a formula with no saved value. Open the workbook, and save it again.")
# Excel turns 3/4 into the 4th of March, and 3:4 into four minutes past three.
_RETYPED = Unreadable(
    "is stored as a date or time, which Excel also makes of 3/4, 1-2 or 3:4. "
    "Format the cell as text, and type it again."
)


def read_sheets(content: bytes, path: Path) -> dict[str, Table]:
    """The visible sheets by name. A table's first row is the sheet's row 1."""
    from openpyxl import load_workbook  # takes a quarter of a second

    try:
        with ZipFile(io.BytesIO(content)) as archive:
            limits.WORKBOOK_BYTES.check(sum(part.file_size for part in archive.infolist()), path)
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions
            values, formulas = (
                load_workbook(io.BytesIO(content), read_only=True, data_only=saved).worksheets
                for saved in (True, False)
            )
            pairs = [(v, f) for v, f in zip(values, formulas, strict=True) if _is_visible(v)]
            return dict(_tables(pairs, path))
    except (E2camError, MemoryError):
        raise
    except Exception as error:  # the readers of zip, XML and cells share no base class
        raise E2camError(
            f"{path} is damaged, or is no xlsx workbook ({str(error)[:100]}). "
            "Save it again as xlsx or CSV."
        ) from error


def _is_visible(sheet: Any) -> bool:
    return bool(sheet.sheet_state == "visible")


def _tables(sheets: list[tuple[Any, Any]], path: Path) -> Iterator[tuple[str, Table]]:
    from openpyxl.cell.read_only import EMPTY_CELL

    rows = cells = 0
    for values, formulas in sheets:
        values.reset_dimensions()  # many programs state them wrongly
        formulas.reset_dimensions()
        table: Table = []
        for row, sources in zip(values.rows, formulas.rows, strict=True):
            limits.ROWS.check(rows := rows + 1, path)
            limits.WORKBOOK_CELLS.check(cells := cells + len(row), path)
            pairs = zip(row, sources, strict=True)
            table.append(["" if x is EMPTY_CELL else _cell(x, source) for x, source in pairs])
        _fill_merged(table, values)
        yield values.title, table


def _fill_merged(table: Table, sheet: Any) -> None:
    """A passage that is merged across several questions belongs to each."""
    from openpyxl.worksheet.cell_range import CellRange

    # Only openpyxl's editing mode lists them, and that builds every cell of every range.
    with sheet._get_source() as source:
        areas = [CellRange(name.decode()) for name in _MERGED.findall(source.read())]
    filled_to: dict[int, int] = {}
    for area in sorted(areas, key=lambda area: area.min_row):
        top, column = area.min_row - 1, area.min_col - 1
        if filled_to.get(column, 0) <= top < len(table) and column < len(table[top]):
            filled_to[column] = area.max_row
            for row in table[top + 1 : area.max_row]:
                if any(row):
                    row += [""] * (column + 1 - len(row))
                    row[column] = table[top][column]


def _cell(cell: Any, source: Any) -> object:
    value = cell.value
    if value is None:  # a formula that gave "" is saved as text
        return _UNCOMPUTED if source.data_type == "f" and cell.data_type != "str" else ""
    if cell.data_type == "e":
        return Unreadable(f"is the error {value}. Correct the cell.")
    if isinstance(value, str):
        return re.sub(r"(?:_x000D_|\r)\n?", "\n", value)
    if isinstance(value, bool):
        return str(value).upper()
    shown_as = _LITERALS.sub("", cell.number_format or "").lower()
    if isinstance(value, date | time | timedelta):
        return _moment(value, shown_as)
    # Excel shows 15 digits, and the rest is the error of binary fractions.
    number = Decimal(value if isinstance(value, int) else f"{value:.15g}")
    if "%" in shown_as:
        return Numeral(f"{number.scaleb(2):f}%")
    return Numeral(f"{number:f}".zfill(len(shown_as) if set(shown_as) == {"0"} else 0))


def _moment(value: date | time | timedelta, shown_as: str) -> object:
    if isinstance(value, date) and "y" in shown_as and "d" in shown_as:
        text = value.isoformat(" ", "seconds") if isinstance(value, datetime) else value.isoformat()
        return text.removesuffix(" 00:00:00")
    if isinstance(value, time) and shown_as in ("h:mm", "hh:mm") and not 0 < value.minute < 10:
        return f"{value.hour:0{shown_as.count('h')}}:{value.minute:02}"
    return _RETYPED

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

_MERGED = re.compile(r'mergeCell ref="([A-Z]+)(\d+):[A-Z]+(\d+)"')
_FORMULA = re.compile(r'<c [^>]*?\br="(\w+)"[^>]*><f\b')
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
            sheets = load_workbook(io.BytesIO(content), read_only=True, data_only=True).worksheets
            if not (visible := [sheet for sheet in sheets if sheet.sheet_state == "visible"]):
                raise E2camError(f"{path} shows no sheet of cells. Unhide the one with the tasks.")
            return dict(_tables(visible, path))
    except (E2camError, MemoryError):
        raise
    except Exception as error:  # the readers of zip, XML and cells share no base class
        raise E2camError(
            f"{path} is damaged, or is no xlsx workbook ({str(error)[:100]}). "
            "Save it again as xlsx or CSV."
        ) from error


def _tables(sheets: list[Any], path: Path) -> Iterator[tuple[str, Table]]:
    from openpyxl.utils import column_index_from_string as column_index

    rows = cells = 0
    for sheet in sheets:
        # Only openpyxl's editing mode tells of these, and that builds every cell of every range.
        with sheet._get_source() as source:
            xml = source.read().decode()
        formulas = set(_FORMULA.findall(xml))
        sheet.reset_dimensions()  # many programs state them wrongly
        table: Table = []
        for row in sheet.rows:
            limits.ROWS.check(rows := rows + 1, path)
            limits.WORKBOOK_CELLS.check(cells := cells + len(row), path)
            table.append([_cell(cell, formulas) for cell in row])
        # A passage that is merged down across several questions belongs to each.
        for letters, top, bottom in _MERGED.findall(xml):
            column = column_index(letters) - 1
            first, *below = table[int(top) - 1 : int(bottom)] or [[]]
            for lower in filter(any, below) if first[column:] else ():
                lower += [""] * (column + 1 - len(lower))
                lower[column] = first[column]
        yield sheet.title, table


def _cell(cell: Any, formulas: set[str]) -> object:
    if (value := cell.value) is None:  # a formula that gave "" is saved as text
        is_formula = formulas and getattr(cell, "coordinate", "") in formulas
        return _UNCOMPUTED if is_formula and cell.data_type != "str" else ""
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

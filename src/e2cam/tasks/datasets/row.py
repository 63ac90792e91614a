"""One row of a task file, and the text of each of its fields."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from e2cam.errors import E2camError
from e2cam.io.files import REPEATED, Unreadable
from e2cam.tasks.datasets.columns import column_name, names_of


@dataclass(frozen=True)
class Row:
    path: Path
    place: str  # "line 3", "row 3" or "item 3", counted as an editor or a spreadsheet does
    cells: dict[str, object]  # by column_name(); a text, or a list or object of JSON
    delimiter: str = ""

    @classmethod
    def of(
        cls, path: Path, place: str, pairs: Iterable[tuple[str, object]], delimiter: str = ""
    ) -> Self:
        cells: dict[str, object] = {}
        for header, cell in pairs:
            if (name := column_name(header)) and cells.setdefault(name, cell) != cell:
                cells[name] = REPEATED
        return cls(path, place, cells, delimiter)

    @property
    def is_filled(self) -> bool:
        return any(map(is_filled, self.cells.values()))

    def column(self, field: str) -> str | None:
        present = [name for name in names_of(field) if name in self.cells]
        if field == "question":  # a table of mixed kinds has both `question` and `prompt`
            present = [name for name in present if is_filled(self.cells[name])] or present
        return present[0] if present else None

    def cell(self, field: str) -> object:
        return self.cells.get(self.column(field) or "")

    def text(self, field: str) -> str:
        return self.as_text(field, self.cell(field))

    def required(self, field: str) -> str:
        if (text := self.text(field)).strip():
            return text
        if self.column(field):
            raise self.error(f"the {field} is empty. Fill it in or remove the row.")
        raise self.missing(field)

    def as_text(self, noun: str, cell: object) -> str:
        is_texts = isinstance(cell, list) and all(isinstance(item, str) for item in cell)
        if isinstance(cell, list) and is_texts and (len(cell) == 1 or noun == "test"):
            cell = "\n".join(cell)
        if isinstance(cell, Unreadable):
            raise self.error(f"the {noun} {cell.reason}")
        if isinstance(cell, list | dict):
            raise self.error(f"the {noun} is a list or an object. Give one text or number.")
        # Half a surrogate pair is legal in JSON, but cannot be sent or saved.
        return "" if cell is None else str(cell).encode(errors="replace").decode()

    def missing(self, field: str) -> E2camError:
        found = ", ".join(list(self.cells)[:20])
        return self.error(
            f"there is no {field}; found only: {found}. Add a column named {field!r}."
        )

    def error(self, message: str) -> E2camError:
        return E2camError(f"{self.path}, {self.place}: {message}")


def is_filled(cell: object) -> bool:
    return bool(cell.strip()) if isinstance(cell, str) else cell not in (None, [], {})

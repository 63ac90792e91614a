"""The sizes past which input is refused. They lie well above real use: see docs/limits.md."""

from contextvars import ContextVar
from dataclasses import dataclass

from e2cam.errors import E2camError

_MIB = 1 << 20
# A job meets its texts again and again, and a service seldom does, so caches then keep little.
is_serving = ContextVar("is_serving", default=False)


@dataclass(frozen=True)
class Limit:
    most: int
    unit: str
    fix: str

    def __str__(self) -> str:
        if self.unit.startswith("bytes"):
            return f"{self.most // _MIB} MiB{self.unit.removeprefix('bytes')}"
        return f"{self.most:,} {self.unit}"

    def check(self, count: int, subject: object) -> None:
        if count > self.most:
            raise self.error(subject)

    def error(self, subject: object) -> E2camError:
        return E2camError(f"{subject} is past the limit of {self}. {self.fix}")


AGENTS = Limit(1_000, "agents", "Use fewer.")
EDGES = Limit(20_000, "edges", "Use fewer agents, or a sparser shape.")
ROUNDS = Limit(100, "rounds", "Use fewer.")
FEATURES = Limit(32, "features", "Merge some.")  # the searches list every set of up to five

FILE_BYTES = Limit(512 * _MIB, "bytes", "Split it.")
ROWS = Limit(2_000_000, "rows", "Split it, or delete its empty rows.")
WORKBOOK_BYTES = Limit(256 * _MIB, "bytes unpacked", "Save the sheet of tasks as CSV.")
WORKBOOK_CELLS = Limit(20_000_000, "cells", "Delete the unused rows and columns.")

# Team and pipeline files. A YAML alias counts as all that it stands for.
DECLARATION_BYTES = Limit(8 * _MIB, "bytes", "Check the path, or shorten the prompts.")
YAML_VALUES = Limit(300_000, "YAML values", "Use fewer, or fewer aliases.")
NESTING = Limit(100, "levels of nesting", "Flatten it.")

# A reply from a model was paid for, so past these it is read more simply, and not refused.
REPLY = Limit(1_000_000, "characters", "Shorten it.")
ANALYSED_CODE = 200_000  # characters

"""labels.jsonl on disk: appended as labels finish, and tidied when a job ends.

Only the places of the lines are held in memory, and never all the labels.
"""

import json
import logging
import os
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, overload

from pydantic import TypeAdapter, ValidationError

from e2cam.errors import E2camError, describe_invalid
from e2cam.io.files import check_format, write_atomically
from e2cam.labeling.labels import FORMAT, Label
from e2cam.labeling.migration import OLDER_FORMATS, migrate
from e2cam.runtime.run import Call

FILE_NAME = "labels.jsonl"
_HEAD = b'{"format":"e2cam-labels/'
_CALLS = TypeAdapter(list[Call])
_REPAIR = "Delete the line and run the labelling command again: the call store rebuilds it."
_log = logging.getLogger(__name__)


class Place(NamedTuple):
    """Where a line lies, without its line end."""

    start: int
    size: int


class LabelFile:
    """Stays open, so that its places hold even after a job has replaced the file."""

    def __init__(self, path: Path) -> None:
        self.path = path / FILE_NAME if path.is_dir() else path
        try:
            self._file = self.path.open("rb")
        except OSError as error:
            raise E2camError(
                f"Cannot read {self.path}: {error.strerror}. Check the path."
            ) from error
        weakref.finalize(self, self._file.close)

    def scan(self) -> Iterator[tuple[Label, Place]]:
        """Check every line. A half-written last one is left out."""
        self._file.seek(start := 0)
        for number, line in enumerate(self._file, start=1):
            if line.strip() and (label := self._checked(line, number)):
                yield label, Place(start, len(line.rstrip()))
            start += len(line)

    def line(self, place: Place) -> bytes:
        return os.pread(self._file.fileno(), place.size, place.start) + b"\n"

    def label(self, place: Place) -> Label:
        return label_from(json.loads(self.line(place)))

    def _checked(self, line: bytes, number: int) -> Label | None:
        where = f"Line {number} of {self.path}"
        try:
            data = json.loads(line)
        except (ValueError, RecursionError) as error:
            if not line.endswith(b"\n") and _HEAD.startswith(line[: len(_HEAD)]):
                _log.warning("%s is half written, and is left out.", where)
                return None
            raise E2camError(f"{where} is not JSON. {_REPAIR}") from error
        if (found := data.get("format") if isinstance(data, dict) else None) not in OLDER_FORMATS:
            check_format(found, FORMAT, where)
        try:
            return label_from(data)
        except ValidationError as error:
            raise E2camError(f"{where} is damaged: {describe_invalid(error)}. {_REPAIR}") from error
        except (LookupError, TypeError, AttributeError, StopIteration, E2camError) as error:
            raise E2camError(f"{where} is damaged: {error!r:.200}. {_REPAIR}") from error


class LazyLabels(Sequence[Label]):
    """Labels that are read each time that they are asked for."""

    def __init__(self, count: int, read: Callable[[int], Label]) -> None:
        self._positions, self._read = range(count), read

    def __len__(self) -> int:
        return len(self._positions)

    @overload
    def __getitem__(self, index: int) -> Label: ...
    @overload
    def __getitem__(self, index: slice) -> list[Label]: ...
    def __getitem__(self, index: int | slice) -> Label | list[Label]:
        if isinstance(index, slice):
            return list(map(self._read, self._positions[index]))
        return self._read(self._positions[index])

    def __iter__(self) -> Iterator[Label]:
        return map(self._read, self._positions)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)


def read_labels(path: Path) -> Sequence[Label]:
    """Read a label folder or file. Of two lines for one task and graph, the later one holds."""
    file = LabelFile(path)
    places = list({label.key: place for label, place in file.scan()}.values())
    return LazyLabels(len(places), lambda index: file.label(places[index]))


def write_labels(folder: Path, labels: Iterable[Label]) -> None:
    write_atomically(folder / FILE_NAME, map(line_of, labels))


def append_label(folder: Path, label: Label, last: Place) -> Place:
    """After the `last` whole line. A crash or a full disk may have left half of another."""
    end, line = last.start + last.size, line_of(label)
    line_end = b"\n" if end else b""
    with (folder / FILE_NAME).open("ab") as file:
        file.truncate(end)
        file.write(line_end + line)
        file.flush()
        os.fsync(file.fileno())
    return Place(end + len(line_end), len(line) - 1)


def line_of(label: Label) -> bytes:
    """Each distinct call is written once, and runs give the positions of theirs."""
    data = label.model_dump(mode="json", exclude={"runs": {"__all__": {"calls"}}})
    positions: dict[Call, int] = {}
    for plain, run in zip(data["runs"], label.runs, strict=True):
        plain["calls"] = []
        for call in run.calls:
            plain["calls"].append(position := positions.setdefault(call, len(positions)))
            if call.reply.text == run.answer:
                plain["answer"] = position
    data["calls"] = _CALLS.dump_python(list(positions), mode="json", exclude_defaults=True)
    # ASCII, so that no reader splits a line at a Unicode line separator.
    return json.dumps(data, separators=(",", ":")).encode() + b"\n"


def label_from(data: dict[str, Any]) -> Label:
    """Of any version. It takes `data` apart."""
    if data["format"] in OLDER_FORMATS:
        migrate(data)
    calls = _CALLS.validate_python(data.pop("calls", []))
    for run in data.get("runs", ()):
        run["calls"] = [calls[position] for position in run["calls"]]
        if isinstance(run.get("answer"), int):
            run["answer"] = calls[run["answer"]].reply.text
    return Label.model_validate(data)

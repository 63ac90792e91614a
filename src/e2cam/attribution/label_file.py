"""labels.jsonl on disk: appended as labels finish, and tidied when a job ends."""

import json
import logging
import os
from collections.abc import Iterable
from pathlib import Path

from pydantic import ValidationError

from e2cam.attribution.labels import FORMAT, Label
from e2cam.errors import E2camError, describe_invalid
from e2cam.files import check_format, read_bytes, write_atomically

FILE_NAME = "labels.jsonl"
_log = logging.getLogger(__name__)


def read_labels(path: Path) -> list[Label]:
    """Read a label folder or file. Of two lines for one task and graph, the later one holds."""
    file = path / FILE_NAME if path.is_dir() else path
    lines = read_bytes(file).split(b"\n")
    labels = {}
    for number, line in enumerate(lines, start=1):
        if not line.strip():
            continue
        where = f"Line {number} of {file}"
        try:
            data = json.loads(line)
        except ValueError as error:
            if number == len(lines) and _HEAD.startswith(line[: len(_HEAD)]):
                _log.warning("%s is half written, and is left out.", where)
                continue
            raise E2camError(f"{where} is not JSON. {_REPAIR}") from error
        check_format(data.get("format") if isinstance(data, dict) else None, FORMAT, where)
        try:
            label = Label.model_validate(data)
        except ValidationError as error:
            raise E2camError(f"{where} is damaged: {describe_invalid(error)}. {_REPAIR}") from error
        labels[label.key] = label
    return list(labels.values())


def write_labels(folder: Path, labels: Iterable[Label]) -> None:
    write_atomically(folder / FILE_NAME, b"".join(map(_line, labels)))


def append_label(folder: Path, label: Label) -> None:
    with (folder / FILE_NAME).open("ab") as file:
        file.write(_line(label))
        file.flush()
        os.fsync(file.fileno())


_HEAD = b'{"format":"e2cam-labels/'
_REPAIR = "Delete the line and run the labelling command again: the call store rebuilds it."


def _line(label: Label) -> bytes:
    # ASCII, so that no reader splits a line at a Unicode line separator.
    return json.dumps(label.model_dump(mode="json"), separators=(",", ":")).encode() + b"\n"

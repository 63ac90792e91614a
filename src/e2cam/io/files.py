"""Reading users' text files, and writing ours so that a crash never leaves half of one."""

import csv
import io
import json
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from e2cam.errors import E2camError, describe_invalid
from e2cam.io import limits

Upgrade = Callable[[Any], Any] | None  # from an older version of a format
_T = TypeVar("_T", bound=BaseModel)
_FORMULA = re.compile(r"(?![-+]?\d[\d,]*(?:\.\d+)?(?:[eE][-+]?\d+)?%?\Z)\s*[-+=@]")


class Numeral(str):
    """A number that its file stores as one, so that its point can only be a decimal point."""


@dataclass(frozen=True)
class Unreadable:
    """Stands for a value that cannot be trusted. It is an error only where it is used."""

    reason: str  # reads on from the value's name, and ends with the fix


REPEATED = Unreadable("is given twice. Keep one.")


def read_bytes(path: Path, limit: limits.Limit | None = None) -> bytes:
    try:
        if limit is None:
            return path.read_bytes()
        limit.check(path.stat().st_size, path)
        content = io.BytesIO()
        with path.open("rb") as file:
            while chunk := file.read(1 << 20):  # a pipe has no size
                limit.check(content.tell() + len(chunk), path)
                content.write(chunk)
        return content.getvalue()
    except OSError as error:
        raise E2camError(f"Cannot read {path}: {error.strerror}. Check the path.") from error


def decode_text(data: bytes, path: Path) -> str:
    """UTF-8, UTF-16 or UTF-32. Bytes do not say which older encoding they are in."""
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise E2camError(
            f"{path}, line {line}: the text is not Unicode, so its letters are ambiguous. "
            'Save it as UTF-8, which Excel calls "CSV UTF-8".'
        ) from error
    # A DOS editor ends a file with Ctrl-Z, and joined files keep their byte-order marks.
    return re.sub(r"(?m)^\ufeff+", "", re.sub(r"\r\n?", "\n", text).rstrip("\x1a"))


def read_text(path: Path, limit: limits.Limit = limits.FILE_BYTES) -> str:
    return decode_text(read_bytes(path, limit), path)


def decode_json(text: str, start: int, path: Path) -> tuple[object, int]:
    """The value at `start`, and its end. Numbers keep their spelling, and NaN is null."""
    try:
        value, end = _JSON.raw_decode(text, start)
    except json.JSONDecodeError as error:
        raise E2camError(
            f"{path}, line {error.lineno}: not valid JSON ({error.msg}, column {error.colno}). "
            "Correct it there or at the end of the line before."
        ) from error
    except RecursionError as error:
        raise limits.NESTING.error(path) from error
    level, depth = [value], 0
    while level := [item for item in level if isinstance(item, list | dict)]:
        limits.NESTING.check(depth := depth + 1, path)
        level = [x for item in level for x in (item.values() if isinstance(item, dict) else item)]
    return value, end


def _json_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if found.setdefault(key, value) != value:
            found[key] = REPEATED
    return found


_JSON = json.JSONDecoder(
    parse_int=Numeral,
    parse_float=Numeral,
    parse_constant=lambda _: None,
    object_pairs_hook=_json_object,
)


def write_atomically(path: Path, content: str | bytes | Iterable[bytes]) -> None:
    whole = content.encode() if isinstance(content, str) else content
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        with draft.open("wb") as file:
            file.writelines([whole] if isinstance(whole, bytes) else whole)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_json(path: Path, data: object) -> None:
    write_atomically(path, json.dumps(data, indent=2) + "\n")


def write_csv(path: Path, rows: Sequence[Mapping[str, object]]) -> None:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), lineterminator="\n")
    for row in ({name: name for name in rows[0]}, *rows):
        writer.writerow({name: _csv_cell(value) for name, value in row.items()})
    write_atomically(path, text.getvalue())


def _csv_cell(value: object) -> object:
    if isinstance(value, float):
        return round(value, 3) + 0
    if not isinstance(value, str):
        return value
    text = re.sub(r"\r\n?", "\n", value)  # the writer would leave a lone \r unquoted
    return f"'{text}" if _FORMULA.match(text) else text  # or a spreadsheet would compute it


def check_format(found: object, expected: str, where: object) -> None:
    """Refuse a stored `<name>/<version>` tag other than the one that this release reads."""
    if found == expected:
        return
    name = expected.partition("/")[0]
    if isinstance(found, str) and found.startswith(f"{name}/"):
        raise E2camError(
            f"{where} has format {found}, and this release reads {expected}. Upgrade e2cam."
        )
    raise E2camError(f"{where} is not in the {name} format. Check the path.")


def parse_stored(
    text: str | bytes, where: object, kind: type[_T], tag: str, fix: str, upgrade: Upgrade = None
) -> _T:
    """JSON that we stored. Once upgraded, it must have the format `tag`."""
    try:
        data = upgrade(json.loads(text)) if upgrade else json.loads(text)
        check_format(data.get("format") if isinstance(data, dict) else None, tag, where)
        return kind.model_validate(data)
    except json.JSONDecodeError as error:
        raise E2camError(f"{where} is damaged: it is not JSON ({error.msg}). {fix}") from error
    except (ValueError, KeyError, RecursionError) as error:
        cause = describe_invalid(error) if isinstance(error, ValidationError) else error
        raise E2camError(f"{where} is damaged: {cause}. {fix}") from error


def read_card(path: Path, kind: type[_T], tag: str, fix: str, upgrade: Upgrade = None) -> _T:
    return parse_stored(read_text(path), path, kind, tag, fix, upgrade)

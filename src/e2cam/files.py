"""Reading users' text files, and writing ours so that a crash never leaves half of one."""

import codecs
import csv
import io
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from e2cam.errors import E2camError

_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise E2camError(f"Cannot read {path}: {error.strerror}. Check the path.") from error


def decode_text(data: bytes, path: Path) -> str:
    """Decode UTF-8, UTF-16 or UTF-32 with a byte-order mark, or else Windows-1252."""
    marked = [name for mark, name in _BYTE_ORDER_MARKS if data.startswith(mark)]
    for encoding in marked[:1] or ["utf-8-sig", "cp1252"]:
        try:
            text = data.decode(encoding)
        except UnicodeDecodeError:
            continue
        if "\0" not in text:
            return text
    raise E2camError(f"{path} is not a text file in a known encoding. Save it as UTF-8.")


def read_text(path: Path) -> str:
    return decode_text(read_bytes(path), path)


def write_atomically(path: Path, content: str | bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        with draft.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_csv(path: Path, rows: Sequence[Mapping[str, object]]) -> None:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    for row in rows:
        writer.writerow({k: round(v, 3) + 0 if isinstance(v, float) else v for k, v in row.items()})
    write_atomically(path, text.getvalue())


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

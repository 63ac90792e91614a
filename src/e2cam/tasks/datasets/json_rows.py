"""The rows of a JSON or JSONL file."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from e2cam.io import limits
from e2cam.io.files import decode_json
from e2cam.tasks.datasets.columns import NAMES, are_complete, column_name
from e2cam.tasks.datasets.row import Row

_GAP = re.compile(r"\s*")


def json_rows(path: Path, text: str) -> Iterator[Row]:
    records = list(islice(_values(path, text), limits.ROWS.most + 1))
    if len(records) == 1 and (items := _items(records[0][1])) is not None:
        records = [(f"item {number}", item) for number, item in enumerate(items, 1)]
    limits.ROWS.check(len(records), path)
    for place, record in records:
        if not isinstance(record, dict):
            raise Row(path, place, {}).error('expected an object, as in {"question": …}.')
        yield Row.of(path, place, record.items())


def _values(path: Path, text: str) -> Iterator[tuple[str, object]]:
    """One document, or many in a row: JSON Lines is often saved as .json."""
    position, line = 0, 1
    while (gap := _GAP.match(text, position)) and gap.end() < len(text):
        line += gap[0].count("\n")
        value, position = decode_json(text, gap.end(), path)
        yield f"line {line}", value
        line += text.count("\n", gap.end(), position)


def _items(document: object) -> list[Any] | None:
    """None where the document is itself one row."""
    if isinstance(document, dict):
        return _wrapped(document) or _by_id(document) or _by_column(document)
    return document if isinstance(document, list) else None


def _wrapped(document: dict[str, Any]) -> list[Any] | None:
    """`{"tasks": […]}`"""
    lists = [v for v in document.values() if isinstance(v, list) and v and type(v[0]) is dict]
    if len(lists) != 1 or "question" in document:
        return None
    return lists[0] if are_complete(lists[0][0]) or not are_complete(document) else None


def _by_id(document: dict[str, Any]) -> list[Any] | None:
    """`{"t1": {"question": …}, …}`"""
    if not all(isinstance(item, dict) and are_complete(item) for item in document.values()):
        return None
    return [
        item if any(column_name(name) in NAMES["id"] for name in item) else item | {"id": key}
        for key, item in document.items()
    ]


def _by_column(document: dict[str, Any]) -> list[Any] | None:
    """`{"question": […], "answer": […]}`, or with an object for each column, as pandas writes."""
    if not are_complete(document) or not all(isinstance(v, list | dict) for v in document.values()):
        return None
    columns = {n: v if isinstance(v, dict) else dict(enumerate(v)) for n, v in document.items()}
    first = next(iter(columns.values()))
    if any(column.keys() != first.keys() for column in columns.values()):
        return None
    return [{name: column[key] for name, column in columns.items()} for key in first]

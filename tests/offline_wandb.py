"""Reads offline W&B runs back. W&B has no public reader for them."""

import json
import struct
from dataclasses import dataclass, field
from pathlib import Path

from wandb.proto.wandb_internal_pb2 import Record

# A run's file is a LevelDB log of protobuf records, after a header of its own.
_FILE_HEADER, _CHUNK_HEADER, _BLOCK = 7, 7, 32768
_WHOLE, _LAST = 1, 4


@dataclass
class OfflineRun:
    id: str = ""
    group: str = ""
    config: dict = field(default_factory=dict)
    metrics: dict = field(default_factory=dict)  # the last value of each key
    artifacts: dict = field(default_factory=dict)  # the files of each, by its name
    finished: bool = False


def offline_runs(folder):
    return [_read(file) for file in sorted(Path(folder).rglob("offline-run-*/*.wandb"))]


def _read(file):
    run = OfflineRun()
    for record in _records(file.read_bytes()):
        if record.HasField("run"):
            run.id, run.group = record.run.run_id, record.run.run_group
        run.config |= _values(record.run.config.update) | _values(record.config.update)
        run.metrics |= _values(record.history.item) | _values(record.summary.update)
        if record.HasField("artifact"):
            run.artifacts[record.artifact.name] = {
                e.path for e in record.artifact.manifest.contents
            }
        run.finished |= record.HasField("exit")
    return run


def _values(items):
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}


def _records(data):
    position, pending = _FILE_HEADER, b""
    while position + _CHUNK_HEADER <= len(data):
        if (room := _BLOCK - position % _BLOCK) < _CHUNK_HEADER:
            position += room
            continue
        _, length, kind = struct.unpack_from("<IHB", data, position)
        position += _CHUNK_HEADER + length
        pending += data[position - length : position]
        if kind in (_WHOLE, _LAST):
            yield Record.FromString(pending)
            pending = b""

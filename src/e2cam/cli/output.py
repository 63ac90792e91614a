"""Which folder a command writes to, alone or in a sweep."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from filelock import FileLock, Timeout
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode

from e2cam.cli.console import say
from e2cam.hashing import digest
from e2cam.io.files import write_atomically

DEFAULT_EXPLAINER = Path("runs", "explainer")
_SWEPT = ContextVar[frozenset[str] | None]("swept", default=None)


def sweep_name() -> str | None:
    """What the jobs of one `-m` command have in common: the time at which it began."""
    if HydraConfig.initialized() and HydraConfig.get().mode == RunMode.MULTIRUN:
        return Path(HydraConfig.get().sweep.dir).name
    return None


@contextmanager
def sweeping(keys: frozenset[str]) -> Iterator[None]:
    token = _SWEPT.set(keys)
    try:
        yield
    finally:
        _SWEPT.reset(token)


def output_folder(out: Path | None, command: str, title: str, *identity: object) -> Path:
    """`out`, or a name that the same work gets again. In a sweep, each job has one under `out`.

    The shards of one job count as one, so that a sweep and a shard run by hand agree.
    """
    if sweep_name():
        typed, swept = HydraConfig.get().overrides.task, _SWEPT.get()
        overrides = sorted(word for word in typed if not re.fullmatch(r"shard=\d+", word))
        if len(overrides) == len(typed) or swept is None or swept - {"shard"}:
            return (out or Path("runs", command)) / f"{title}-{digest(identity, overrides)[:8]}"
    return out or Path("runs", command, f"{title}-{digest(identity)[:8]}")


@contextmanager
def in_turn(stage: Path) -> Iterator[None]:
    """Jobs that share a cache_dir share its stages, so one makes a stage while the others wait."""
    lock = FileLock(stage.with_name(f".{stage.name}.lock"))
    try:
        lock.acquire(blocking=False)
    except Timeout:
        say(f"Waiting for another job, which is writing to {stage}")
        lock.acquire(poll_interval=0.5)
    try:
        yield
    finally:
        lock.release()


def write_json(path: Path, data: object) -> None:
    write_atomically(path, json.dumps(data, indent=2) + "\n")

"""What a command leaves behind: its folder, the record of the run, and its messages."""

import json
import logging
import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from rich.console import Console, RenderableType

from e2cam.api.folders import record_config
from e2cam.attribution.labels import Failure
from e2cam.cli.redaction import hide_keys
from e2cam.cli.settings import CommandSettings
from e2cam.errors import E2camError
from e2cam.files import write_atomically
from e2cam.hashing import digest

DEFAULT_EXPLAINER = Path("runs", "explainer")
_ADVICE = {
    "unavailable": "The same command tries them again.",
    "empty": "The same command asks again; if the reply stays empty, change the seed.",
    "unparsable": "Raise llm.sampling.max_tokens, or shorten the fields with pipeline.max_chars.",
    "over_budget": "Raise max_calls, or leave it out.",
    "overflow": "Give the model a longer context, or lower llm.sampling.max_tokens.",
}
_SWEPT = ContextVar[frozenset[str] | None]("swept", default=None)


class TasksFailedError(E2camError):
    """The job ran to its end and wrote its results, but some tasks failed."""

    def __init__(self, failures: Collection[Failure] | str) -> None:
        if isinstance(failures, str):  # already worded
            super().__init__(failures)
            return
        counts = Counter(failure.kind for failure in failures)
        reasons = {failure.kind: failure.reason for failure in failures}
        super().__init__(
            "\n".join(
                f"{count} failed as {kind}: {reasons[kind]} {_ADVICE.get(kind, '')}".rstrip()
                for kind, count in counts.items()
            )
        )


def say(message: RenderableType) -> None:
    if isinstance(message, str):
        print(message, flush=True)
    else:
        console = Console()
        console.width = console.width if console.is_terminal else 160
        console.print(message)


def show_warnings() -> None:
    logger = logging.getLogger("e2cam")
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("Warning: %(message)s"))
    logger.handlers, logger.propagate = [handler], False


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


def record_run(folder: Path, command: str, settings: CommandSettings) -> None:
    record_config(folder, command, public_config(settings))


def write_json(path: Path, data: object) -> None:
    write_atomically(path, json.dumps(data, indent=2) + "\n")


def public_config(settings: CommandSettings) -> dict[str, Any]:
    """The settings as plain data, less any key that was put in a URL or a launch command."""
    config = settings.model_dump(mode="json")
    for llm in (config.get("llm", {}), *config.get("backends", {}).values()):
        hide_keys(llm)
    return config


def work_identity(config: dict[str, Any]) -> dict[str, Any]:
    """The settings that name an output folder: all that can change its results."""
    others = ("out", "dry_run", "wandb", "shard", "shards")
    return {key: value for key, value in config.items() if key not in others}

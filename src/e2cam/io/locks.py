"""One job at a time in a folder. A lock is taken by the call, and freed as its `with` ends."""

from contextlib import AbstractContextManager
from pathlib import Path

from filelock import FileLock, Timeout

from e2cam.errors import E2camError
from e2cam.io.console import say


def exclusive(
    folder: Path, fix: str = "Wait for it, or choose another out=DIR."
) -> AbstractContextManager[object]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        return FileLock(folder / ".lock").acquire(blocking=False)
    except Timeout:
        raise E2camError(f"Another job is writing to {folder}. {fix}") from None
    except OSError as error:
        raise E2camError(
            f"Cannot write to {folder}: {error.strerror}. Choose another out=DIR."
        ) from error


def in_turn(stage: Path) -> AbstractContextManager[object]:
    """Jobs that share a cache_dir share its stages, so one makes a stage while the others wait."""
    lock = FileLock(stage.with_name(f".{stage.name}.lock"))
    try:
        return lock.acquire(blocking=False)
    except Timeout:
        say(f"Waiting for another job, which is writing to {stage}")
        return lock.acquire(poll_interval=0.5)

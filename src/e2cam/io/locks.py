"""One job at a time in a folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from e2cam.errors import E2camError
from e2cam.io.console import say


@contextmanager
def exclusive(
    folder: Path, fix: str = "Wait for it, or choose another out=DIR.", wait: bool = False
) -> Iterator[None]:
    lock = FileLock(folder / ".lock")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire(blocking=wait, poll_interval=0.5)
    except Timeout:
        raise E2camError(f"Another job is writing to {folder}. {fix}") from None
    except OSError as error:
        raise E2camError(
            f"Cannot write to {folder}: {error.strerror}. Choose another out=DIR."
        ) from error
    try:
        yield
    finally:
        lock.release()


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

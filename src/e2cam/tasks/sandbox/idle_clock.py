"""Timing how long a program sleeps, so that a loaded or suspended machine cannot time it out."""

import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

_PROC = Path("/proc")
_BUSY = (b"R", b"D")  # running, or waiting for a core or the disk


class IdleClock:
    """Looks at the processes once a tick. Without /proc, every tick counts."""

    def __init__(self, pids: Collection[int], seconds: float, with_its_session: bool) -> None:
        """The session is for a wrapper's program. A program's own children could work for ever."""
        self._pids, self._left, self._with_its_session = pids, seconds, with_its_session
        self._tick = min(1.0, seconds / 4)
        self._looked = time.monotonic()

    def has_run_out(self) -> bool:
        if (now := time.monotonic()) - self._looked >= self._tick:
            self._looked = now
            if not any(state in _BUSY for state in self._thread_states()):
                self._left -= self._tick  # however long this process was itself held up
        return self._left <= 0

    def _thread_states(self) -> Iterator[bytes]:
        own = [_PROC / str(pid) for pid in self._pids]
        for process in _PROC.glob("[0-9]*") if self._with_its_session else own:
            with suppress(OSError, IndexError):  # it may end at any moment
                if int(_status(process)[3]) in self._pids:
                    yield from (_status(thread)[0] for thread in (process / "task").iterdir())


def _status(folder: Path) -> list[bytes]:
    """The state, the parent, the group, the session and more."""
    return (folder / "stat").read_bytes().rpartition(b")")[2].split()

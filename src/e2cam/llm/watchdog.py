"""A script that runs a command, and ends its whole process group when our parent is gone.

The parent holds our standard input open. The kernel closes it however the parent ends, even by
kill -9, which no handler in the parent could catch. Only the standard library is imported.
"""

import os
import select
import signal
import subprocess
import sys
import time

_GRACE = 15.0
_POLL = 0.05


def supervise(command: list[str]) -> int:
    signalled: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda received, _: signalled.append(received))
    try:
        child = subprocess.Popen(command, stdin=subprocess.DEVNULL, process_group=0)
    except OSError as error:
        print(f"Cannot run {command[0]}: {error.strerror}", file=sys.stderr)
        return 127
    while not signalled and child.poll() is None:
        if select.select([sys.stdin], [], [], _POLL)[0]:
            break
    _end_group(child)
    status = child.wait()
    return status if status >= 0 else 128 - status


def _end_group(child: subprocess.Popen[bytes]) -> None:
    """Workers can outlive their server, and would keep holding the GPU."""
    deadline = time.monotonic() + _GRACE
    try:
        os.killpg(child.pid, signal.SIGTERM)
        while child.poll() is None and time.monotonic() < deadline:
            time.sleep(_POLL)
        os.killpg(child.pid, signal.SIGKILL)
    except (ProcessLookupError, PermissionError):  # macOS gives the latter for an ended group
        pass


if __name__ == "__main__":
    sys.exit(supervise(sys.argv[1:]))

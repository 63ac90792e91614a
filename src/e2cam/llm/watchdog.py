"""A script that runs a command, and ends its whole process group when our parent is gone.

The parent holds our standard input open. The kernel closes it however the parent ends, even by
kill -9, which no handler in the parent could catch. Only the standard library is imported.
"""

import os
import re
import select
import signal
import subprocess
import sys
import threading
from collections.abc import Iterable, Sequence
from contextlib import suppress

_GRACE = 15.0
_POLL = 0.05


def keys_in(command: Sequence[str]) -> list[str]:
    """vLLM's --api-key takes several."""
    found = re.findall(
        r"(?i)--api[-_]key((?: [^-\s]\S*)+)|(?:api[-_]key|hf[-_]token)[= ](\S+)", " ".join(command)
    )
    return [word.strip("'\"") for groups in found for word in " ".join(groups).split()]


def _copy_without_keys(lines: Iterable[str], keys: Sequence[str]) -> None:
    """vLLM logs its arguments."""
    for line in lines:
        for key in filter(None, keys):
            line = line.replace(key, "[key]")
        with suppress(OSError):  # a full disk must not leave the server blocked on its pipe
            os.write(1, line.encode())


def supervise(command: list[str]) -> int:
    signalled: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda received, _: signalled.append(received))
    try:
        child = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            process_group=0,
        )
    except OSError as error:
        print(f"Cannot run {command[0]}: {error.strerror}", file=sys.stderr)
        return 127
    keys = [*keys_in(command), os.getenv("VLLM_API_KEY", ""), os.getenv("HF_TOKEN", "")]
    copying = threading.Thread(target=_copy_without_keys, args=(child.stdout, keys), daemon=True)
    copying.start()
    while not signalled and child.poll() is None:
        if select.select([sys.stdin], [], [], _POLL)[0]:
            break
    _end_group(child)
    status = child.wait()
    copying.join(_GRACE)
    return status if status >= 0 else 128 - status


def _end_group(child: subprocess.Popen[str]) -> None:
    """Workers can outlive their server, and would keep holding the GPU."""
    # macOS gives PermissionError for a group that has ended.
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(child.pid, signal.SIGTERM)
        with suppress(subprocess.TimeoutExpired):
            child.wait(_GRACE)
        os.killpg(child.pid, signal.SIGKILL)


if __name__ == "__main__":
    sys.exit(supervise(sys.argv[1:]))

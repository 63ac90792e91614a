"""Jobs that a launcher starts side by side on one machine take turns at its GPUs."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from e2cam.errors import E2camError
from e2cam.io.console import say

_POLL = 1.0


@contextmanager
def own_gpus(needed: int, gpus: Sequence[str], folder: Path) -> Iterator[None]:
    """Wait for GPUs that no other job with this folder holds, and show only those to CUDA."""
    if not (gpus and needed):
        yield
        return
    groups = [gpus[end - needed : end] for end in range(needed, len(gpus) + 1, needed)]
    if not groups:
        raise E2camError(
            f"Each job needs {needed} GPUs, and this machine shows {len(gpus)}. Lower "
            "llm.tensor_parallel or llm.data_parallel."
        )
    for turn in count():
        group = groups[turn % len(groups)]
        with ExitStack() as held:
            if _claim(held, group, folder):
                os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(group)
                yield
                return
        if turn == len(groups) - 1:
            say(f"Waiting for {needed} of the {len(gpus)} GPUs, which the sweep's other jobs hold.")
        time.sleep(_POLL * (turn >= len(groups)))


def _claim(held: ExitStack, group: Sequence[str], folder: Path) -> bool:
    try:
        for gpu in group:
            held.enter_context(FileLock(folder / f".gpu-{gpu}.lock", timeout=0))
    except Timeout:
        return False
    return True

"""How do the time and the peak memory of `e2cam label` grow with the number of tasks?"""

import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from e2cam.errors import E2camError
from e2cam.labeling.label_file import FILE_NAME

_GROWTH = 10
_LABEL = ("label", "llm=simulated", "dataset=synthetic", "topology=chain", "topology.agents=3")
# A child's peak starts at its parent's, so a bare interpreter has to be the command's parent.
_METER = """
import resource, subprocess, sys
status = subprocess.call(sys.argv[1:], stdout=sys.stderr)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
sys.exit(status)
"""
_RSS_PER_MEGABYTE = 2**20 if sys.platform == "darwin" else 2**10


def rows(
    tasks: int = 1000, labelers: Sequence[str] = ("paper", "fast")
) -> Iterator[dict[str, object]]:
    """A row for `tasks` and one for ten times as many, with ratios to the first."""
    for labeler in labelers:
        first = None
        for size in (tasks, _GROWTH * tasks):
            with TemporaryDirectory() as folder:
                figures = _measure(labeler, size, Path(folder))
            first = first or figures
            ratios = {f"{name}_ratio": figures[name] / first[name] for name in figures}
            yield {"evidence": "simulated", "labeler": labeler, "tasks": size, **figures, **ratios}


def _measure(labeler: str, tasks: int, folder: Path) -> dict[str, float]:
    words = [*_LABEL, f"labeler={labeler}", f"dataset.size={tasks}"]
    command = [sys.executable, "-m", "e2cam", *words, "cache_dir=calls", "out=labels"]
    began = time.perf_counter()
    metered = [sys.executable, "-S", "-c", _METER, *command]
    job = subprocess.run(metered, cwd=folder, capture_output=True, text=True)
    seconds = time.perf_counter() - began
    if job.returncode:
        raise E2camError(f"`e2cam {' '.join(words)}` failed: {job.stderr[-1000:].strip()}")
    with (folder / "labels" / FILE_NAME).open("rb") as file:
        labels = sum(1 for _ in file)
    cpu, peak = map(float, job.stdout.split())
    return {
        "labels": labels,
        "seconds": seconds,
        "cpu_seconds": cpu,
        "peak_mb": peak / _RSS_PER_MEGABYTE,
    }

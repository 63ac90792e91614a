"""Which folder a job writes to, alone or in a sweep."""

import re
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from e2cam.hashing import digest
from e2cam.llm.redaction import without_keys

DEFAULT_EXPLAINER = Path("runs", "explainer")


@dataclass(frozen=True)
class Launch:
    """How a command was typed. A call from Python has the defaults."""

    overrides: tuple[str, ...] = ()
    sweep: str | None = None  # what the jobs of one `-m` have in common: the time at which it began
    swept: frozenset[str] | None = None  # keys; None where a sweeper chooses them
    number: int = 0  # of this job in its sweep

    @property
    def swept_words(self) -> list[str]:
        return [w for w in self.overrides if w.partition("=")[0].lstrip("+") in (self.swept or ())]


current_launch = ContextVar("current_launch", default=Launch())  # noqa: B039


def output_folder(out: Path | None, command: str, title: str, *identity: object) -> Path:
    """`out`, or a name that the same work gets again. In a sweep, each job has one under `out`.

    The shards of one job count as one, so that a sweep and a shard run by hand agree.
    """
    launch = current_launch.get()
    typed = [word for word in launch.overrides if word.lower() != "dry_run=true"]
    overrides = sorted(word for word in typed if not re.fullmatch(r"shard=\d+", word))
    is_shard, claims = len(overrides) < len(typed), len(typed) == len(launch.overrides)
    only_shards = is_shard and launch.swept is not None and launch.swept <= {"shard"}
    if not launch.sweep or only_shards:
        return out or Path("runs", command, f"{title}-{digest(identity)[:8]}")
    parent, job = out or Path("runs", command), digest(identity, overrides)[:8]
    swept = without_keys(" ".join(word for word in launch.swept_words if word in overrides))
    if not swept:
        return parent / f"{title}-{job}"
    named = parent / re.sub(r"[^\w.+-]+", "-", swept.replace(" ", "_")).strip("+.-")[:120]
    is_free = not (claims or named.exists()) or _claim(named, job)
    return named if is_free else named.with_name(f"{named.name}-{job}")


def _claim(folder: Path, job: str) -> bool:
    """Another sweep may have given its job the same name."""
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".job.lock"):
        if not (owner := folder / ".job").exists():
            owner.write_text(job)
        return owner.read_text() == job

"""One part of a job that is split by task."""

import re
from collections.abc import Container, Iterable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from e2cam.llm.store import FILE_NAME, CallStore


@dataclass(frozen=True, order=True)
class Shard:
    index: int
    count: int

    @property
    def name(self) -> str:
        return f"shard-{self.index}-of-{self.count}"

    @classmethod
    def named(cls, name: str) -> "Shard | None":
        found = re.fullmatch(r"shard-(\d+)-of-(\d+)", name)
        return cls(int(found[1]), int(found[2])) if found else None

    def places(self, task_ids: Iterable[str]) -> list[int]:
        """The positions of its items. Tasks are dealt in turn, so a higher `limit` moves none."""
        turns: dict[str, int] = {}
        return [
            place
            for place, task_id in enumerate(task_ids)
            if turns.setdefault(task_id, len(turns)) % self.count == self.index
        ]


def shard_folders(folder: Path) -> list[Path]:
    """Those directly under `folder`."""
    return sorted(path for path in folder.glob("shard-*") if Shard.named(path.name))


def copy_calls(source: Path, store: CallStore, only: Container[str] | None = None) -> None:
    """Shards take turns, because two machines must not have one SQLite file open."""
    if (source / FILE_NAME).exists():
        with FileLock(source / "shards.lock"):
            store.absorb(source, only)


def return_calls(shard_folder: Path, cache_dir: Path) -> None:
    if (shard_folder / FILE_NAME).exists():
        with FileLock(cache_dir / "shards.lock"), closing(CallStore(cache_dir)) as store:
            store.absorb(shard_folder)

"""Which calls of a shared store a table has used, so that its pack holds no other job's replies."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from e2cam.io.files import check_format
from e2cam.sharding.shard import Shard

FORMAT = "e2cam-used-calls/1"


def used_folder(cache_dir: Path, job: str) -> Path:
    return cache_dir / "tables" / job


@contextmanager
def noting_keys(folder: Path, shard: Shard | None) -> Iterator[Callable[[str], None]]:
    """Each key is written at once, since a killed table may be packed as it stands."""
    path, known = folder / f"{shard.name if shard else 'whole'}.txt", used_keys(folder)
    folder.mkdir(parents=True, exist_ok=True)
    with path.open("a", buffering=1) as file:

        def note(key: str) -> None:
            if key not in known:
                known.add(key)
                file.write(f"{key}\n")

        if not file.tell():
            file.write(f"{FORMAT}\n")
        yield note


def used_keys(folder: Path) -> set[str]:
    keys = set[str]()
    for path in folder.glob("*.txt"):
        tag, *own = path.read_text().split() or [FORMAT]  # another shard's may have just begun
        check_format(tag, FORMAT, path)
        keys.update(own)
    return keys

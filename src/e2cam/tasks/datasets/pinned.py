"""Every file of public data that is read. pinned.txt has each one's path, checksum and URL."""

from importlib.resources import files
from pathlib import Path

from e2cam.io.downloads import PinnedFile, fetch


def _file(path: str, sha256: str, url: str | None = None) -> PinnedFile:
    is_packed_by_us = url is not None and path.endswith(".gz") and not url.endswith(".gz")
    return PinnedFile(path, url, sha256, is_packed_by_us)


_LINES = map(str.split, (files(__package__) / "pinned.txt").read_text().splitlines())
PINNED = {words[0]: _file(*words) for words in _LINES}  # MMLU's sample depends on their order


def read_pinned(path: str, data_dir: Path | None) -> bytes:
    return fetch(PINNED[path], data_dir)

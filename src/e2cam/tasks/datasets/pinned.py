"""Public data files, from the user's data folder, from the cache, or else from their URLs.

pinned.txt has each one's path, checksum and URL.
"""

import gzip
import hashlib
import io
import json
import logging
import os
import zlib
from http.client import HTTPException, IncompleteRead
from pathlib import Path
from ssl import SSLEOFError
from time import sleep
from typing import Any, NamedTuple
from urllib.error import HTTPError, URLError
from urllib.request import urlopen
from zipfile import ZipFile

from platformdirs import user_cache_path

from e2cam.errors import E2camError
from e2cam.io.files import read_bytes, write_atomically

_TIMEOUT_SECONDS = 60
_WAITS = (1, 4, 15, 60, 120)  # GitHub limits the rate, and MMLU alone is 114 files
_LONGEST_WAIT = 600
_MAX_BYTES = 256 << 20
_OWN_FILE = "Or give a file of the publisher's problems as dataset.path: see docs/tasks.md."
_log = logging.getLogger(__name__)


class PinnedFile(NamedTuple):
    path: str  # relative to the data folder
    sha256: str
    url: str = ""  # none where the file is not published

    @property
    def gzipped(self) -> bool:
        """On disk only: the URL and the checksum are of the plain content."""
        return bool(self.url) and self.path.endswith(".gz") and not self.url.endswith(".gz")

    def read(self, folder: Path) -> bytes | None:
        """None unless the copy in that folder is the pinned content."""
        try:
            content = read_bytes(folder / self.path)
            content = gzip.decompress(content) if self.gzipped else content
        except (gzip.BadGzipFile, EOFError, zlib.error):
            return None
        return content if hashlib.sha256(content).hexdigest() == self.sha256 else None


_LINES = map(str.split, Path(__file__).with_suffix(".txt").read_text().splitlines())
PINNED = {words[0]: PinnedFile(*words) for words in _LINES}  # MMLU's sample depends on their order


def pinned_rows(path: str, member: str = "") -> list[dict[str, Any]]:
    """Of JSON or JSON Lines, which may be gzipped, or be a zip file's `member` or its first."""
    content = read_pinned(path)
    if path.endswith(".zip"):
        with ZipFile(io.BytesIO(content)) as archive:
            content = archive.read(member or archive.namelist()[0])
    elif content.startswith(b"\x1f\x8b"):
        content = gzip.decompress(content)
    # Split as bytes: str.splitlines() would also break a question at U+2028.
    rows = json.loads(content) if content[:1] == b"[" else map(json.loads, content.splitlines())
    return list(rows)


def data_folder_with(path: str) -> Path | None:
    """E2CAM_DATA_DIR, if it holds that file."""
    if (folder := os.environ.get("E2CAM_DATA_DIR")) and not Path(folder).is_dir():
        raise E2camError(f"{folder} is not a folder. Correct or unset E2CAM_DATA_DIR.")
    return Path(folder).resolve() if folder and Path(folder, path).exists() else None


def read_pinned(path: str) -> bytes:
    """The file's content. It is checked wherever it comes from: splits go by row number."""
    file, cache = PINNED[path], user_cache_path("e2cam") / "datasets"
    if folder := data_folder_with(path):
        if content := file.read(folder):
            return content
        source = f"{file.url}, gzipped" if file.gzipped else file.url
        fix = f"Replace it with {source}, or load your own version with dataset=file."
        raise E2camError(
            f"{folder / path} differs from the pinned file (sha256 {file.sha256}). "
            + (fix if file.url else f"Replace it. {_OWN_FILE}")
        )
    if not file.url:
        raise E2camError(
            f"{path} cannot be downloaded, as it is not published. Set E2CAM_DATA_DIR to a "
            f"folder that holds it. {_OWN_FILE}"
        )
    if (cache / path).exists() and (content := file.read(cache)):
        return content
    by_hand = f"You can also set E2CAM_DATA_DIR to a folder that holds it as {path}."
    try:
        content = _download(file)
    except (OSError, HTTPException) as error:
        raise E2camError(f"Cannot download {file.url}: {error}. {by_hand}") from error
    if hashlib.sha256(content).hexdigest() != file.sha256:
        raise E2camError(
            f"The download of {file.url} does not have the pinned sha256 {file.sha256}. "
            f"Try again. {by_hand}"
        )
    try:
        write_atomically(cache / path, gzip.compress(content) if file.gzipped else content)
    except OSError as error:
        raise E2camError(f"Cannot save {cache / path}: {error.strerror}. {by_hand}") from error
    return content


def _download(file: PinnedFile, waits: tuple[int, ...] = _WAITS) -> bytes:
    try:
        with urlopen(file.url, timeout=_TIMEOUT_SECONDS) as response:
            content: bytes = response.read(_MAX_BYTES)
            if response.length and len(content) < _MAX_BYTES:
                raise IncompleteRead(content, response.length)
            return content
    except (OSError, HTTPException) as error:
        if not (waits and _may_pass(error)):
            raise
        asked = error.headers.get("Retry-After", "") if isinstance(error, HTTPError) else ""
        wait = min(int(asked), _LONGEST_WAIT) if asked.isdecimal() else waits[0]
        _log.warning("Downloading %s: %s. Trying again in %d seconds.", file.path, error, wait)
    sleep(wait)
    return _download(file, waits[1:])


def _may_pass(error: Exception) -> bool:
    """A machine with no network is told so at once."""
    if isinstance(error, HTTPError):
        return error.code in (408, 429) or error.code >= 500
    cause = error.reason if isinstance(error, URLError) else error
    return isinstance(cause, TimeoutError | ConnectionResetError | SSLEOFError | HTTPException)

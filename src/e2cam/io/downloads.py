"""Finding a pinned data file: in the user's data folder, in the cache, or else at its URL."""

import gzip
import hashlib
import logging
import os
import zlib
from dataclasses import dataclass
from http.client import HTTPException, IncompleteRead
from pathlib import Path
from ssl import SSLEOFError
from time import sleep
from urllib.error import HTTPError, URLError
from urllib.request import urlopen

from platformdirs import user_cache_path

from e2cam.errors import E2camError
from e2cam.io.files import read_bytes, write_atomically

_TIMEOUT_SECONDS = 60
_WAITS = (1, 4, 15, 60, 120)  # GitHub limits the rate, and MMLU alone is 114 files
_LONGEST_WAIT = 600
_MAX_BYTES = 256 << 20
_OWN_FILE = "Or give a file of the publisher's problems as dataset.path: see docs/tasks.md."
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PinnedFile:
    path: str  # relative to the data folder
    url: str | None  # None where the file is not published
    sha256: str
    gzipped: bool = False  # on disk only: the URL and the checksum are of the plain content

    def matches(self, content: bytes) -> bool:
        return hashlib.sha256(content).hexdigest() == self.sha256

    def read(self, path: Path) -> bytes | None:
        """None unless it is the pinned content."""
        try:
            content = gzip.decompress(read_bytes(path)) if self.gzipped else read_bytes(path)
        except (gzip.BadGzipFile, EOFError, zlib.error):
            return None
        return content if self.matches(content) else None


def data_dir() -> Path | None:
    folder = os.environ.get("E2CAM_DATA_DIR")
    return Path(folder).resolve() if folder else None


def fetch(file: PinnedFile, data_dir: Path | None, cache_dir: Path | None = None) -> bytes:
    """The file's content. It is checked wherever it comes from: splits go by row number."""
    if data_dir is not None:
        if not data_dir.is_dir():
            raise E2camError(f"{data_dir} is not a folder. Correct or unset E2CAM_DATA_DIR.")
        if (local := data_dir / file.path).exists():
            if (content := file.read(local)) is None:
                source = f"{file.url}, gzipped" if file.gzipped else file.url
                fix = f"Replace it with {source}, or load your own version with dataset=file."
                raise E2camError(
                    f"{local} differs from the pinned file (sha256 {file.sha256}). "
                    + (fix if file.url else f"Replace it. {_OWN_FILE}")
                )
            return content
    if file.url is None:
        raise E2camError(
            f"{file.path} cannot be downloaded, as it is not published. Set E2CAM_DATA_DIR to a "
            f"folder that holds it. {_OWN_FILE}"
        )
    cached = (cache_dir or user_cache_path("e2cam") / "datasets") / file.path
    if cached.exists() and (content := file.read(cached)) is not None:
        return content
    content = _download(file, file.url)
    try:
        write_atomically(cached, gzip.compress(content) if file.gzipped else content)
    except OSError as error:
        raise E2camError(f"Cannot save {cached}: {error.strerror}. {_by_hand(file)}") from error
    return content


def _download(file: PinnedFile, url: str) -> bytes:
    for wait in (*_WAITS, None):
        try:
            with urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
                content: bytes = response.read(_MAX_BYTES)
                if response.length and len(content) < _MAX_BYTES:
                    raise IncompleteRead(content, response.length)
            break
        except (OSError, HTTPException) as error:
            if wait is None or not _may_pass(error):
                raise E2camError(f"Cannot download {url}: {error}. {_by_hand(file)}") from error
            asked = error.headers.get("Retry-After", "") if isinstance(error, HTTPError) else ""
            wait = min(int(asked), _LONGEST_WAIT) if asked.isdecimal() else wait
            _log.warning("Downloading %s: %s. Trying again in %d seconds.", file.path, error, wait)
            sleep(wait)
    if not file.matches(content):
        raise E2camError(
            f"The download of {url} does not have the pinned sha256 {file.sha256}. "
            f"Try again. {_by_hand(file)}"
        )
    return content


def _may_pass(error: Exception) -> bool:
    """A machine with no network is told so at once."""
    if isinstance(error, HTTPError):
        return error.code in (408, 429) or error.code >= 500
    cause = error.reason if isinstance(error, URLError) else error
    return isinstance(cause, TimeoutError | ConnectionResetError | SSLEOFError | HTTPException)


def _by_hand(file: PinnedFile) -> str:
    return f"You can also set E2CAM_DATA_DIR to a folder that holds it as {file.path}."

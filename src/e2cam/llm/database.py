"""The call store's SQLite file."""

import json
import os
import re
import sqlite3
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import psutil
from filelock import FileLock
from pydantic import TypeAdapter

from e2cam.errors import E2camError
from e2cam.io.files import check_format
from e2cam.llm.calls import Completion

FORMAT = "e2cam-calls/2"
_OLDER_FORMAT = "e2cam-calls/1"  # the same, but that no reply is marked as free

_LOCAL_FILE_SYSTEMS = ("apfs", "btrfs", "ext3", "ext4", "f2fs", "overlay", "tmpfs", "xfs", "zfs")
_LOCK_WAIT = 60.0
_ROWS_AT_ONCE = 400  # two parameters each, where older SQLite allows 999
_REPLY = TypeAdapter(Completion)
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE meta (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE calls (key TEXT PRIMARY KEY, reply TEXT NOT NULL);
INSERT INTO meta VALUES ('format', '{FORMAT}');
COMMIT;
"""


class Database:
    """Any thread may call it. Only `peek` never waits for another thread's write or job's lock."""

    def __init__(self, path: Path) -> None:
        self._path, self._turn = path, threading.RLock()
        with _explained(path), ExitStack() as opened:
            path.parent.mkdir(parents=True, exist_ok=True)
            # SQLite does not wait for its own lock while another job switches the journal mode.
            with FileLock(path.with_suffix(".lock"), timeout=_LOCK_WAIT):
                self._db = opened.enter_context(_connect(path, "mode=rwc", _LOCK_WAIT))
                is_new = not _has_tables(self._db, path)
                _choose_journal(self._db, path, is_new)
                if is_new:
                    self._db.executescript(_SCHEMA)
                elif _format(self._db) != FORMAT:
                    self._db.execute("UPDATE meta SET value = ? WHERE name = 'format'", (FORMAT,))
            self._reader = opened.enter_context(_connect(path, "mode=rw", 0))
            self._connections = opened.pop_all()

    def peek(self, key: str) -> Completion | None:
        """Raises BlockingIOError where `get` would wait."""
        try:
            return _select(self._reader, key)
        except (sqlite3.Error, ValueError) as error:
            if getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY"):
                raise BlockingIOError from error
            raise _explain(self._path, error) from error

    def get(self, key: str) -> Completion | None:
        with self._turn, _explained(self._path):
            return _select(self._db, key)

    def add(self, replies: Mapping[str, Completion]) -> Mapping[str, Completion]:
        """Return the replies that are now stored, which differ where others came first."""
        rows = [(key, _spell(reply)) for key, reply in replies.items()]
        if self._insert(rows) == len(rows):
            return replies
        return {key: self.get(key) or reply for key, reply in replies.items()}

    def _insert(self, rows: list[tuple[str, str]]) -> int:
        added = 0
        with self._turn, _explained(self._path):
            for start in range(0, len(rows), _ROWS_AT_ONCE):
                # One statement, since after each the thread has to win the interpreter back.
                part = rows[start : start + _ROWS_AT_ONCE]
                insert = f"INSERT OR IGNORE INTO calls VALUES {','.join(['(?,?)'] * len(part))}"
                added += self._db.execute(insert, [cell for row in part for cell in row]).rowcount
        return added

    def absorb(self, path: Path) -> int:
        return sum(map(self._insert, _read_rows(path)))

    def close(self) -> None:
        self._connections.close()


def _choose_journal(db: sqlite3.Connection, path: Path, is_new: bool) -> None:
    """A write-ahead log is faster, but needs memory that all of the file's users share."""
    folder = path.resolve().parent
    mounts = [m for m in psutil.disk_partitions(all=True) if folder.is_relative_to(m.mountpoint)]
    mount = max(reversed(mounts), key=lambda m: len(m.mountpoint), default=None)
    if mount is None or mount.fstype not in _LOCAL_FILE_SYSTEMS:
        db.execute("PRAGMA journal_mode=DELETE")
    elif is_new:  # an older one may be in use by machines to which this one exports the disk
        db.execute("PRAGMA journal_mode=WAL")
    if db.execute("PRAGMA journal_mode").fetchone() == ("wal",):
        db.execute("PRAGMA synchronous=NORMAL")  # survives kill -9 with no fsync


def _read_rows(path: Path) -> Iterator[list[tuple[str, str]]]:
    """Another store's rows, checked, a few hundred at a time."""
    if not path.is_file():
        raise E2camError(f"There is no call store at {path}. Check the path.")
    # SQLite cannot start a log in a read-only folder, but there nothing writes either.
    is_frozen = not (os.access(path.parent, os.W_OK) or Path(f"{path}-wal").exists())
    mode = "immutable=1" if is_frozen else "mode=rw"
    with _explained(path), _connect(path, mode, _LOCK_WAIT) as db:
        if not _has_tables(db, path):
            return
        if not is_frozen:
            _choose_journal(db, path, is_new=False)  # refuses a log that another machine writes
        # A query for each part, since with no write-ahead log an open one locks writers out.
        select, last = "SELECT rowid, * FROM calls WHERE rowid > ? ORDER BY rowid LIMIT ?", 0
        while rows := db.execute(select, (last, _ROWS_AT_ONCE)).fetchall():
            for *_, text in rows:
                _parse(text)
            last = rows[-1][0]
            yield [row[1:] for row in rows]


def _connect(path: Path, mode: str, wait: float) -> closing[sqlite3.Connection]:
    uri = f"{path.absolute().as_uri()}?{mode}"
    return closing(
        sqlite3.connect(uri, wait, isolation_level=None, check_same_thread=False, uri=True)
    )


def _has_tables(db: sqlite3.Connection, path: Path) -> bool:
    """Refuses tables of another format."""
    tables = {name for (name,) in db.execute("SELECT name FROM sqlite_master")}
    if tables and (found := _format(db) if "meta" in tables else None) != _OLDER_FORMAT:
        check_format(found, FORMAT, path)
    return bool(tables)


def _format(db: sqlite3.Connection) -> object:
    return dict(db.execute("SELECT * FROM meta")).get("format")


def _select(db: sqlite3.Connection, key: str) -> Completion | None:
    row = db.execute("SELECT reply FROM calls WHERE key = ?", (key,)).fetchone()
    return _parse(row[0]) if row else None


def _spell(reply: Completion) -> str:
    given = {name: value for name, value in vars(reply).items() if value not in (None, ())}
    if not reply.is_free:
        del given["is_free"]
    return json.dumps(given, separators=(",", ":"))


def _parse(text: str) -> Completion:
    return _REPLY.validate_python(json.loads(text))


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, NotImplementedError, sqlite3.Error, ValueError) as error:
        raise _explain(path, error) from error


def _explain(path: Path, error: Exception) -> E2camError:
    name = getattr(error, "sqlite_errorname", "")
    if isinstance(error, ValueError) or name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
        return E2camError(
            f"The call store {path} is damaged. Move it away, or set another cache_dir."
        )
    if re.search("BUSY|LOCK|SHMMAP", name) or isinstance(error, NotImplementedError):
        return E2camError(
            f"Cannot lock the call store {path}: {error}. Another job holds it, or its file system "
            "has no locks. Set cache_dir to a folder on this machine's own disk."
        )
    if name.startswith(("SQLITE_FULL", "SQLITE_IOERR")):
        return E2camError(
            f"Cannot write to the call store {path}: {error}. If the disk is full, free "
            "some space and run the same command again: the stored calls are kept."
        )
    return E2camError(
        f"Cannot use the call store {path}: {error}. Set cache_dir to a writable folder."
    )

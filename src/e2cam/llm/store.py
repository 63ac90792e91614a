"""The call store: every reply that was paid for, under a key made from its whole request."""

import asyncio
import json
import os
import re
import sqlite3
import threading
from collections.abc import Callable, Container, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import psutil
from filelock import FileLock
from pydantic import TypeAdapter

from e2cam.errors import E2camError
from e2cam.hashing import digest
from e2cam.io.files import check_format
from e2cam.llm.calls import Completion, Request

FILE_NAME = "calls.sqlite"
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


def call_key(identity: str, request: Request) -> str:
    """Users' stores depend on this value. Append a new field only where it is not the default."""
    sampling = request.sampling
    return digest(
        identity,
        [(message.role, message.content) for message in request.messages],
        float(sampling.temperature),
        float(sampling.top_p),
        int(sampling.top_k),
        float(sampling.min_p),
        int(sampling.max_tokens),
        bool(sampling.thinking),
        int(request.seed),
        *([] if request.schema is None else [{"schema": request.schema}]),
    )


class CallStore:
    """Replies by key, in `folder`, or in memory where that is None.

    `load` and `save` are `get` and `put` for one event loop, which they never keep waiting.
    """

    def __init__(self, folder: Path | None, on_use: Callable[[str], None] | None = None) -> None:
        self._on_use = on_use  # gets each key that `load` is asked for, stored or not
        self._path, self._turn = folder and folder / FILE_NAME, threading.RLock()
        self._db, self._reader = _open(self._path)
        self._writer = ThreadPoolExecutor(1, "e2cam-store")
        self._batch: dict[str, Completion] = {}  # what the writer has yet to take
        self._batch_lock = threading.Lock()

    def get(self, key: str) -> Completion | None:
        with self._turn, _explained(self._path):
            return _select(self._db, key)

    def put(self, key: str, reply: Completion) -> Completion:
        """Return the reply that is now stored: the first one wins, so racing jobs agree."""
        return self._add({key: reply})[key]

    async def load(self, key: str) -> Completion | None:
        if self._on_use:
            self._on_use(key)
        try:
            return _select(self._reader, key)
        except (sqlite3.Error, ValueError):  # `get` waits for a lock, and explains any other fault
            return await asyncio.wrap_future(self._writer.submit(self.get, key))

    async def save(self, key: str, reply: Completion) -> Completion:
        """Replies that arrive during one commit share the next. Cancelling drops none of them."""
        if self._path is None:
            return self.put(key, reply)
        with self._batch_lock:
            if not self._batch:
                self._stored = asyncio.wrap_future(self._writer.submit(self._commit))
                self._stored.add_done_callback(asyncio.Future.exception)  # or else it is logged
            self._batch.setdefault(key, reply)
        return (await asyncio.shield(self._stored))[key]

    def absorb(self, folder: Path, only: Container[str] | None = None) -> int:
        """Add the calls of the store in `folder` that this one lacks, and return their number."""
        return sum(
            self._insert([row for row in rows if only is None or row[0] in only])
            for rows in _read_rows(folder / FILE_NAME)
        )

    def close(self) -> None:
        self._writer.shutdown()
        self._reader.close()
        self._db.close()

    def _commit(self) -> Mapping[str, Completion]:
        with self._batch_lock:
            replies, self._batch = self._batch, {}
        return self._add(replies)

    def _add(self, replies: Mapping[str, Completion]) -> Mapping[str, Completion]:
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


def _open(path: Path | None) -> tuple[sqlite3.Connection, sqlite3.Connection]:
    """A connection that waits for other jobs' locks, and one that never does."""
    if path is None:
        db = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
        db.executescript(_SCHEMA)
        return db, db
    with _explained(path), ExitStack() as on_error:
        path.parent.mkdir(parents=True, exist_ok=True)
        # SQLite does not wait for its own lock while another job switches the journal mode.
        with FileLock(path.with_suffix(".lock"), timeout=_LOCK_WAIT):
            on_error.callback((db := _connect(path, "mode=rwc", _LOCK_WAIT)).close)
            is_new = not _has_tables(db, path)
            _choose_journal(db, path, is_new)
            if is_new:
                db.executescript(_SCHEMA)
            elif _format(db) != FORMAT:
                db.execute("UPDATE meta SET value = ? WHERE name = 'format'", (FORMAT,))
        reader = _connect(path, "mode=rw", 0)
        on_error.pop_all()
    return db, reader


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
    with _explained(path), closing(_connect(path, mode, _LOCK_WAIT)) as db:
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


def _connect(path: Path, mode: str, wait: float) -> sqlite3.Connection:
    uri = f"{path.absolute().as_uri()}?{mode}"
    return sqlite3.connect(uri, wait, isolation_level=None, check_same_thread=False, uri=True)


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
    """Not by pydantic's own JSON, which refuses half of a surrogate pair."""
    return json.dumps(_REPLY.dump_python(reply, exclude_defaults=True), separators=(",", ":"))


def _parse(text: str) -> Completion:
    return _REPLY.validate_python(json.loads(text))


@contextmanager
def _explained(path: Path | None) -> Iterator[None]:
    try:
        yield
    except (OSError, NotImplementedError, sqlite3.Error, ValueError) as error:
        raise E2camError(_explain(path, error)) from error


def _explain(path: Path | None, error: Exception) -> str:
    name = getattr(error, "sqlite_errorname", "")
    if isinstance(error, ValueError) or name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
        return f"The call store {path} is damaged. Move it away, or set another cache_dir."
    if re.search("BUSY|LOCK|SHMMAP", name) or isinstance(error, NotImplementedError):
        return (
            f"Cannot lock the call store {path}: {error}. Another job holds it, or its file system "
            "has no locks. Set cache_dir to a folder on this machine's own disk."
        )
    if name.startswith(("SQLITE_FULL", "SQLITE_IOERR")):
        return (
            f"Cannot write to the call store {path}: {error}. If the disk is full, free "
            "some space and run the same command again: the stored calls are kept."
        )
    return f"Cannot use the call store {path}: {error}. Set cache_dir to a writable folder."

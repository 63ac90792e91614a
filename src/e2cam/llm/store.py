"""The call store: every reply that was paid for, under a key made from its whole request."""

import json
import sqlite3
from pathlib import Path

from filelock import FileLock
from pydantic import TypeAdapter

from e2cam.errors import E2camError
from e2cam.files import check_format
from e2cam.hashing import digest
from e2cam.llm.calls import Reply, Request

FORMAT = "e2cam-calls/1"
FILE_NAME = "calls.sqlite"

_LOCK_WAIT = 60.0
_REPLY = TypeAdapter(Reply)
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
    """Replies by key, in `folder`, or in memory where that is None."""

    def __init__(self, folder: Path | None) -> None:
        self._replies = _Database(folder / FILE_NAME) if folder is not None else _Memory()

    def get(self, key: str) -> Reply | None:
        return self._replies.get(key)

    def put(self, key: str, reply: Reply) -> Reply:
        """Return the reply that is now stored: the first one wins, so racing jobs agree."""
        return self._replies.setdefault(key, reply)

    def close(self) -> None:
        self._replies.close()


class _Memory(dict[str, Reply]):
    def close(self) -> None:
        pass


class _Database:
    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            # SQLite does not wait for its own lock while another job switches the journal mode.
            with FileLock(path.with_suffix(".lock"), timeout=_LOCK_WAIT):
                self._db = sqlite3.connect(
                    path, timeout=_LOCK_WAIT, isolation_level=None, check_same_thread=False
                )
                try:
                    self._prepare()
                except BaseException:
                    self._db.close()
                    raise
        except (OSError, sqlite3.Error) as error:
            raise self._explain(error) from error

    def _prepare(self) -> None:
        tables = {name for (name,) in self._db.execute("SELECT name FROM sqlite_master")}
        if tables:
            meta = dict(self._db.execute("SELECT * FROM meta")) if "meta" in tables else {}
            check_format(meta.get("format"), FORMAT, self._path)
        # A commit reaches the operating system at once, so it survives kill -9 with no fsync.
        self._db.execute("PRAGMA journal_mode=WAL")
        self._db.execute("PRAGMA synchronous=NORMAL")
        if not tables:
            self._db.executescript(_SCHEMA)

    def get(self, key: str) -> Reply | None:
        try:
            row = self._db.execute("SELECT reply FROM calls WHERE key = ?", (key,)).fetchone()
            return _REPLY.validate_python(json.loads(row[0])) if row else None
        except (sqlite3.Error, ValueError) as error:
            raise self._explain(error) from error

    def setdefault(self, key: str, reply: Reply) -> Reply:
        row = (key, json.dumps(vars(reply), separators=(",", ":")))
        try:
            added = self._db.execute("INSERT OR IGNORE INTO calls VALUES (?, ?)", row).rowcount
        except sqlite3.Error as error:
            raise self._explain(error) from error
        return reply if added else self.get(key) or reply

    def close(self) -> None:
        self._db.close()

    def _explain(self, error: Exception) -> E2camError:
        name = getattr(error, "sqlite_errorname", "")
        if isinstance(error, ValueError) or name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            return E2camError(
                f"The call store {self._path} is damaged. Move it away, or set another cache_dir."
            )
        if name.startswith(("SQLITE_FULL", "SQLITE_IOERR")):
            return E2camError(
                f"Cannot write to the call store {self._path}: {error}. If the disk is full, free "
                "some space and run the same command again: the stored calls are kept."
            )
        return E2camError(
            f"Cannot use the call store {self._path}: {error}. Set cache_dir to a writable folder."
        )

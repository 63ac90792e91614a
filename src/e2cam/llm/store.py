"""The call store: every reply that was paid for, under a key made from its whole request."""

import asyncio
import threading
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from e2cam.hashing import digest
from e2cam.llm.calls import Completion, Request
from e2cam.llm.database import Database

FILE_NAME = "calls.sqlite"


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


class _Batch:
    def __init__(self) -> None:
        self.replies: dict[str, Completion] = {}
        self.stored: Future[Mapping[str, Completion]] = Future()
        self.stored.set_running_or_notify_cancel()  # so that no waiter can cancel it for the others


class CallStore:
    """Replies by key, in `folder`, or in memory where that is None.

    `load` and `save` are `get` and `put` for an event loop, which they never keep waiting.
    """

    def __init__(self, folder: Path | None) -> None:
        self._memory: dict[str, Completion] = {}
        self._disk = None if folder is None else Database(folder / FILE_NAME)
        self._writer = ThreadPoolExecutor(1, "e2cam-store")
        self._batch_lock = threading.Lock()
        self._batch: _Batch | None = None  # the one that the writer has yet to take

    def get(self, key: str) -> Completion | None:
        return self._disk.get(key) if self._disk else self._memory.get(key)

    def put(self, key: str, reply: Completion) -> Completion:
        """Return the reply that is now stored: the first one wins, so racing jobs agree."""
        if self._disk:
            return self._disk.add({key: reply})[key]
        return self._memory.setdefault(key, reply)

    async def load(self, key: str) -> Completion | None:
        if not self._disk:
            return self.get(key)
        try:
            return self._disk.peek(key)
        except BlockingIOError:
            return await asyncio.wrap_future(self._writer.submit(self.get, key))

    async def save(self, key: str, reply: Completion) -> Completion:
        """Replies that arrive during one commit share the next. Cancelling drops none of them."""
        if not self._disk:
            return self.put(key, reply)
        with self._batch_lock:
            if (batch := self._batch) is None:
                batch = self._batch = _Batch()
                self._writer.submit(self._commit, self._disk, batch)
            batch.replies.setdefault(key, reply)
        return (await asyncio.wrap_future(batch.stored))[key]

    def _commit(self, disk: Database, batch: _Batch) -> None:
        with self._batch_lock:
            self._batch = None
        try:
            batch.stored.set_result(disk.add(batch.replies))
        except Exception as error:
            batch.stored.set_exception(error)

    def absorb(self, folder: Path) -> int:
        """Add the calls of the store in `folder` that this one lacks, and return their number."""
        assert self._disk, "a store in memory has no shards"
        return self._disk.absorb(folder / FILE_NAME)

    def close(self) -> None:
        self._writer.shutdown()
        if self._disk:
            self._disk.close()


class NoStore(CallStore):
    """Forgets every reply, so that a service neither grows nor keeps what its users ask."""

    def __init__(self) -> None:
        super().__init__(None)

    def put(self, key: str, reply: Completion) -> Completion:
        return reply

"""The back end that runs a model in this process, with transformers."""

import asyncio
import threading
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any

from e2cam.errors import E2camError
from e2cam.llm.backend import Backend
from e2cam.llm.calls import Completion, Request
from e2cam.llm.origins import Origin, fingerprint

if TYPE_CHECKING:
    from e2cam.llm.models import Local


class LocalBackend(Backend):
    def __init__(self, options: "Local") -> None:
        # A seed draws other tokens here than on a server, so the two never share stored calls.
        self.identity = f"local/{options.model}"
        self.concurrency = 2 * options.batch_size  # so that a call waits whenever a row is free
        self._options, self._model = options, options.model
        self._inbox: SimpleQueue[tuple[Request, Future[Completion]] | None] = SimpleQueue()
        self._stop = threading.Event()
        self._loaded: Future[None] = Future()
        self._pending: set[Future[Completion]] = set()
        self._failure: Exception | None = None
        # A daemon, since a download or a load cannot be interrupted, and must not delay Ctrl-C.
        self._worker = threading.Thread(target=self._work, name="e2cam-local", daemon=True)

    def name_of(self, model: str | None) -> str:
        if model not in (None, self._model):
            raise E2camError(
                f"An agent asks for the model {model}, but llm=local holds only "
                f"{self._model}. Serve both models and use llm=server, or give that agent a back "
                "end of its own."
            )
        return self.identity

    async def origins(self, model: str | None) -> list[Origin]:
        files = await asyncio.to_thread(fingerprint, self._model)
        return [Origin("llm=local", {"files": files})] if files else []

    async def start(self) -> None:
        self._worker.start()
        await asyncio.wrap_future(self._loaded)

    async def close(self) -> None:
        self._stop.set()
        self._inbox.put(None)
        still_loading = self._loaded.cancel()
        if not still_loading:
            await asyncio.to_thread(self._worker.join)

    async def complete(self, request: Request) -> Completion:
        result: Future[Completion] = Future()
        self._pending.add(result)
        try:
            if self._failure:
                raise self._failure
            self._inbox.put((request, result))
            return await asyncio.wrap_future(result)
        finally:
            self._pending.discard(result)

    def _work(self) -> None:
        try:
            from e2cam.llm.engine.batcher import Batcher  # imports torch

            batcher = Batcher(self._options, self._stop)
            self._loaded.set_result(None)
            while True:
                while not (batcher.busy and self._inbox.empty()):
                    if (item := self._inbox.get()) is None:
                        raise E2camError("The local model was closed.")
                    batcher.add(*item)
                batcher.step()
        except Exception as error:
            self._failure = error
            waiting: list[Future[Any]] = [self._loaded, *self._pending.copy()]
            for future in waiting:
                with suppress(InvalidStateError):  # already finished or cancelled
                    future.set_exception(error)

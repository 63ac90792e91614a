"""The back end that runs a model in this process, with transformers."""

import asyncio
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import KW_ONLY
from pathlib import Path
from typing import TYPE_CHECKING, Any

from e2cam.errors import E2camError
from e2cam.llm.backend import Backend, Model
from e2cam.llm.calls import Completion, Request
from e2cam.llm.origins import Origin, fingerprint
from e2cam.settings import Count, checked

if TYPE_CHECKING:
    from e2cam.llm.engine.batcher import Batcher


@checked
class Local(Model):
    """A small model in this process."""

    name = "local"

    model: str = "HuggingFaceTB/SmolLM2-360M-Instruct"  # a chat model on Hugging Face, or a folder
    _: KW_ONLY
    device: str = "auto"  # CUDA if there is one, or else the CPU in float32
    batch_size: Count = 32  # replies generated at once
    logprobs: bool = False  # true: keep each new reply's mean token log-probability

    @property
    def gpus(self) -> int:
        return int(self.device != "cpu")

    def _backend(self, tasks: Sequence[Any], log_dir: Path) -> Backend:
        return LocalBackend(self)


class LocalBackend(Backend):
    has_origins = True

    def __init__(self, options: Local) -> None:
        # A seed draws other tokens here than on a server, so the two never share stored calls.
        self.identity = f"local/{options.model}"
        self.concurrency = 2 * options.batch_size  # so that a call waits whenever a row is free
        self._options, self._model = options, options.model
        self._batcher: Batcher | None = None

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
        loaded = Future["Batcher"]()
        loaded.set_running_or_notify_cancel()  # so the thread can set it after a Ctrl-C too

        def load() -> None:
            try:
                from e2cam.llm.engine.batcher import Batcher  # imports torch

                loaded.set_result(Batcher(self._options))
            except Exception as error:
                loaded.set_exception(error)

        # A daemon, since a download or a load cannot be interrupted, and must not delay Ctrl-C.
        threading.Thread(target=load, daemon=True).start()
        self._batcher = await asyncio.wrap_future(loaded)

    async def close(self) -> None:
        if self._batcher:
            await self._batcher.close()

    async def complete(self, request: Request) -> Completion:
        assert self._batcher, "start() comes first"
        return await self._batcher.reply(request)

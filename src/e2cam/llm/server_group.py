"""The back end for several servers of one model."""

from __future__ import annotations

import asyncio
import logging
from collections import Counter, OrderedDict
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from typing import TYPE_CHECKING

from e2cam.errors import E2camError
from e2cam.hashing import derive_seed
from e2cam.llm.backend import Backend, BusyError, TransientError, UnreachableError
from e2cam.llm.calls import Completion, Request
from e2cam.llm.client import RetryPolicy

if TYPE_CHECKING:
    from e2cam.llm.server import ServerBackend

_FAULTS_IN_A_ROW = 3  # take a server out even though it lists its models
_HOMES = 100_000  # several times as many tasks as a job runs at once
_PROBING = RetryPolicy()
_log = logging.getLogger(__name__)


class ServerGroup(Backend):
    """A task stays on the server that had the least to do when it began, for its prefix cache.

    A hash of the task would need no table, but the slowest server would then set the pace of all.
    """

    has_origins = True

    def __init__(self, servers: Sequence[ServerBackend]) -> None:
        self.model, self.identity = servers[0].model, servers[0].identity
        self.concurrency = sum(server.concurrency for server in servers)
        self._servers = servers
        self._homes: OrderedDict[str, ServerBackend] = OrderedDict()
        self._tasks_given = Counter[Backend]()
        self._faults = Counter[Backend]()  # since the last reply
        self._down: dict[ServerBackend, asyncio.Task[None]] = {}  # each awaits its server's return
        for url, times in Counter(str(server.endpoint).rstrip("/") for server in servers).items():
            if times > 1:
                raise E2camError(
                    f"llm.base_url lists {url} more than once. To send it more calls, raise "
                    "llm.concurrency."
                )

    @property
    def servers(self) -> Sequence[Backend]:
        return self._servers

    async def start(self) -> None:
        for server in self._servers:
            server.is_expected = True
            await server.start()
        faults = await asyncio.gather(*map(_fault_of, self._servers))
        if all(faults):
            raise E2camError(
                f"No server answers. {' '.join(map(str, faults))} Start one, or correct "
                "llm.base_url."
            )
        for server, fault in zip(self._servers, faults, strict=True):
            if fault:
                self._take_out(server, fault)

    async def close(self) -> None:
        watches = list(self._down.values())
        for watch in watches:
            watch.cancel()
        await asyncio.gather(*watches, return_exceptions=True)
        for server in self._servers:
            await server.close()

    def server_for(self, request: Request) -> ServerBackend:
        task = request.affinity or str(request.seed)
        # With none up, all are tried, so that the outage ends as a single server's would.
        up = [server for server in self._servers if server not in self._down] or self._servers
        if task not in self._homes:
            home = min(up, key=lambda s: (s.slots.wanted / s.slots.size, self._tasks_given[s]))
            self._homes[task] = home
            self._tasks_given[home] += 1
            if len(self._homes) > _HOMES:
                self._homes.popitem(last=False)
        self._homes.move_to_end(task)
        if (home := self._homes[task]) in up:
            return home
        # Rendezvous hashing: the stand-in does not change when a third server comes or goes.
        return max(up, key=lambda server: derive_seed(task, str(server.endpoint)))

    async def complete(self, request: Request) -> Completion:
        server = self.server_for(request)
        try:
            reply = await server.complete(request)
        except BusyError:
            raise
        except TransientError as error:
            self._faults[server] += 1
            is_lost = isinstance(error, UnreachableError)
            if is_lost or self._faults[server] >= _FAULTS_IN_A_ROW or await _fault_of(server):
                self._take_out(server, error)
            raise
        self._faults[server] = 0
        return reply

    def _take_out(self, server: ServerBackend, error: Exception) -> None:
        if server not in self._down:
            self._down[server] = asyncio.create_task(self._await_return(server))
            up, servers = len(self._servers) - len(self._down), len(self._servers)
            _log.warning("%s Servers left until it returns: %d of %d.", error, up, servers)

    async def _await_return(self, server: ServerBackend) -> None:
        with suppress(E2camError):  # it is up, and its next call stops the job with this message
            for tries in count(1):
                await asyncio.sleep(_PROBING.delay(tries))
                # The list of models can outlive the engine, so only a reply shows that it is back.
                if not await _fault_of(server) and await server.is_answering():
                    break
        del self._down[server]


async def _fault_of(server: ServerBackend) -> TransientError | None:
    """Why it is down. Raises E2camError for a wrong key, path or model."""
    try:
        # The list proves nothing amiss: some keys may not read it, and some servers take any name.
        if server.model not in await server.models():
            await server.is_answering()
    except TransientError as error:
        return error
    return None

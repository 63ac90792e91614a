"""The back end for several servers of one model."""

import asyncio
import logging
from collections import Counter, OrderedDict
from collections.abc import Awaitable, Callable, Sequence
from itertools import count

from e2cam.errors import E2camError
from e2cam.hashing import derive_seed
from e2cam.llm.backend import Backend, BusyError, TransientError, UnreachableError
from e2cam.llm.calls import Reply, Request
from e2cam.llm.client import RetryPolicy
from e2cam.llm.origins import Origin
from e2cam.llm.server import ServerBackend

_FAULTS_IN_A_ROW = 3  # take a server out even though it answers a probe
_HOMES_PER_SLOT = 16  # several times as many tasks as a job runs at once
_log = logging.getLogger(__name__)


class ServerGroup(Backend):
    """A task stays on the server that had the least to do when it began, for its prefix cache.

    A hash of the task would need no table, but the slowest server would then set the pace of all.
    """

    def __init__(
        self, servers: Sequence[ServerBackend], probing: RetryPolicy = RetryPolicy()
    ) -> None:
        self.model, self.identity = servers[0].model, servers[0].identity
        self.lanes = len(servers)
        self.concurrency = sum(server.concurrency for server in servers)
        self._servers = servers
        self._probing = probing
        self._homes: OrderedDict[str, int] = OrderedDict()
        self._tasks_given = [0] * self.lanes
        self._faults = [0] * self.lanes  # since the last reply
        self._down: dict[int, asyncio.Task[None]] = {}  # each with the task that awaits its return
        for url, times in Counter(server.url.rstrip("/") for server in servers).items():
            if times > 1:
                raise E2camError(
                    f"llm.base_url lists {url} more than once. To send it more calls, raise "
                    "llm.concurrency."
                )

    async def start(self) -> None:
        for server in self._servers:
            await server.start()
        checks = (server.check() for server in self._servers)
        outcomes = await asyncio.gather(*checks, return_exceptions=True)
        faults = {lane: error for lane, error in enumerate(outcomes) if error is not None}
        for error in faults.values():
            if not isinstance(error, TransientError):
                raise error
        if len(faults) == self.lanes:
            raise E2camError(
                f"No server answers. {' '.join(map(str, faults.values()))} Start one, or correct "
                "llm.base_url."
            )
        for lane, error in faults.items():
            self._take_out(lane, error)

    async def close(self) -> None:
        watches = list(self._down.values())
        for watch in watches:
            watch.cancel()
        await asyncio.gather(*watches, return_exceptions=True)
        for server in self._servers:
            await server.close()

    async def origins(self, model: str | None) -> list[Origin]:
        found = await asyncio.gather(*(server.origins(model) for server in self._servers))
        return [origin for origins in found for origin in origins]

    def epoch(self) -> int:
        return sum(server.epoch() for server in self._servers)

    def lane(self, request: Request, loads: Sequence[int]) -> int:
        task = request.affinity or str(request.seed)
        if task not in self._homes:
            home = min(self._up(), key=lambda lane: (loads[lane], self._tasks_given[lane]))
            self._homes[task] = home
            self._tasks_given[home] += 1
            if len(self._homes) > _HOMES_PER_SLOT * self.concurrency:
                self._homes.popitem(last=False)
        self._homes.move_to_end(task)
        if (home := self._homes[task]) not in self._down or len(self._down) == self.lanes:
            return home
        # Rendezvous hashing: the stand-in does not change when a third server comes or goes.
        return max(self._up(), key=lambda lane: derive_seed(task, lane))

    async def complete(self, request: Request) -> Reply:
        lane = self.lane(request, [0] * self.lanes)
        try:
            reply = await self._servers[lane].complete(request)
        except BusyError:
            raise
        except TransientError as error:
            self._faults[lane] += 1
            if (
                isinstance(error, UnreachableError)
                or self._faults[lane] >= _FAULTS_IN_A_ROW
                or not await _passes(self._servers[lane].probe)
            ):
                self._take_out(lane, error)
            raise
        self._faults[lane] = 0
        return reply

    async def is_answering(self) -> bool:
        return any(await asyncio.gather(*(server.is_answering() for server in self._servers)))

    def _up(self) -> Sequence[int]:
        """With none up, all are tried, so that the outage ends as a single server's would."""
        return [lane for lane in range(self.lanes) if lane not in self._down] or range(self.lanes)

    def _take_out(self, lane: int, error: BaseException) -> None:
        if lane in self._down:
            return
        self._down[lane] = asyncio.create_task(self._await_return(lane))
        up = self.lanes - len(self._down)
        _log.warning("%s Servers left until it returns: %d of %d.", error, up, self.lanes)

    async def _await_return(self, lane: int) -> None:
        server = self._servers[lane]
        # Where the list of models outlives the engine, only a reply shows that it is back.
        test = server.try_a_call if await _passes(server.probe) else server.probe
        for tries in count(1):
            await asyncio.sleep(self._probing.delay(tries))
            if await _passes(test):
                break
        del self._down[lane]


async def _passes(test: Callable[[], Awaitable[object]]) -> bool:
    try:
        await test()
    except TransientError:
        return False
    except E2camError:
        pass  # it is up, and its next call stops the job with this message
    return True

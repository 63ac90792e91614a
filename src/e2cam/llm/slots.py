"""A bound on the calls in flight, and the order of those that wait."""

import asyncio
import heapq
from collections.abc import Callable
from contextvars import ContextVar
from itertools import count

# Asked when a call begins to wait. Lower ranks go first, and equal ones in order of arrival.
call_rank: ContextVar[Callable[[], int]] = ContextVar("call_rank", default=lambda: 0)


class Slots:
    """Use in `async with`, like a semaphore."""

    def __init__(self, size: int) -> None:
        self.size, self.taken = size, 0
        self._waiting: list[tuple[int, int, asyncio.Future[None]]] = []
        self._arrivals = count()

    @property
    def wanted(self) -> int:
        return self.taken + len(self._waiting)

    def resize(self, size: int) -> None:
        self.size = size
        while self._waiting and self.taken < size:
            *_, turn = heapq.heappop(self._waiting)
            if not turn.cancelled():
                self.taken += 1
                turn.set_result(None)

    async def __aenter__(self) -> None:
        if self.taken < self.size:
            self.taken += 1
            return
        turn = asyncio.get_running_loop().create_future()
        heapq.heappush(self._waiting, (call_rank.get()(), next(self._arrivals), turn))
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():  # it was handed a slot just before
                await self.__aexit__()
            raise

    async def __aexit__(self, *exception: object) -> None:
        self.taken -= 1
        self.resize(self.size)

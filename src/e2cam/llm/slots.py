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
        self._free = size
        self._waiting: list[tuple[int, int, asyncio.Future[None]]] = []
        self._arrivals = count()

    async def __aenter__(self) -> None:
        if self._free:
            self._free -= 1
            return
        turn = asyncio.get_running_loop().create_future()
        heapq.heappush(self._waiting, (call_rank.get()(), next(self._arrivals), turn))
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():  # it was handed a slot just before
                self._release()
            raise

    async def __aexit__(self, *exception: object) -> None:
        self._release()

    def _release(self) -> None:
        while self._waiting:
            *_, turn = heapq.heappop(self._waiting)
            if not turn.cancelled():
                turn.set_result(None)
                return
        self._free += 1

"""How many calls one server gets at once, and how long each of them may take."""

import asyncio
import math
import resource
from collections.abc import Awaitable
from contextlib import suppress

from e2cam.llm.endpoint import Response
from e2cam.llm.slots import Slots

FIRST_SIZE = 64
_FEWEST, _MOST = 4, 8192
_QUEUE = 0.25  # of the calls that a server runs: enough that no slot waits for us
_OVERLOADED = (408, 429, 503, 504)


class Window(Slots):
    """A call that is late or turned away costs a slot, and a prompt reply wins one back."""

    def __init__(self, concurrency: int, timeout: float) -> None:
        if concurrency > FIRST_SIZE:
            concurrency = min(concurrency, most_connections())
        super().__init__(concurrency)
        self._timeout = timeout
        self._ceiling = concurrency
        self._replies, self._last_reply = 0, 0.0

    @property
    def holds_back(self) -> bool:
        """Whether only the ceiling keeps calls from a server that answers in good time."""
        return self._replies > 0 and self.wanted > self.size == self._ceiling

    def follow(self, running: float, waiting: float) -> None:
        """Aim at a short queue in the server. Other jobs may share it, so ours is only scaled."""
        if waiting:
            size = self.taken * ((1 + _QUEUE) * running + 2) / (running + waiting)
        else:
            size = max(self.size, 2 * min(self.taken, running))
        self._ceiling = max(_FEWEST, min(math.ceil(size), most_connections()))
        self.resize(self._ceiling)

    async def timed(self, call: Awaitable[Response]) -> Response:
        """Time in the server's queue is no timeout: each reply to a call ahead restarts the clock.

        Any of the calls in flight may be ahead. Once so many are answered, this one has hung.
        """
        loop = asyncio.get_running_loop()
        began, ahead = loop.time(), self._replies + max(self.taken, self.size)
        timer: asyncio.TimerHandle

        def check(replies_before: int) -> None:
            nonlocal timer
            if replies_before < min(self._replies, ahead):
                timer = loop.call_at(self._last_reply + self._timeout, check, self._replies)
            else:
                deadline.reschedule(loop.time())

        timer = loop.call_later(self._timeout, check, self._replies)
        try:
            async with asyncio.timeout(None) as deadline:
                response = await call
        finally:
            timer.cancel()
            if (seconds := loop.time() - began) >= self._timeout:
                self._change(-1)
        if response.status in _OVERLOADED:
            self._change(-1)
        elif response.status == 200:
            self._replies, self._last_reply = self._replies + 1, loop.time()
            self._change(seconds < self._timeout / 2)
        return response

    def _change(self, slots: int) -> None:
        self.resize(max(1, min(self.size + slots, self._ceiling)))


def most_connections() -> int:
    """Each call holds a file open, and the usual limit of 1,024 is a process's own to raise."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):  # macOS refuses its own maximum
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    return min(_MOST, resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 2)

"""Two threads that the whole process shares: a loop for served requests, and one that computes."""

import asyncio
import contextvars
import os
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, partial
from itertools import count
from queue import PriorityQueue
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from e2cam.llm.slots import call_rank

_T = TypeVar("_T")
_Job = tuple[int, int, Callable[[], Any], Future[Any]]
_arrivals = count()
_starting = threading.Lock()
_turnstiles = WeakValueDictionary[asyncio.AbstractEventLoop, asyncio.Lock]()


async def run_on(loop: asyncio.AbstractEventLoop, work: Coroutine[Any, Any, _T]) -> _T:
    """With the caller's context variables. Cancelling the caller cancels the work."""
    return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, loop))


def serving_loop() -> asyncio.AbstractEventLoop:
    """A connection belongs to one loop, and requests come from any loop and any thread."""
    with _starting:
        return _loop_of(os.getpid())


async def computed(function: Callable[..., _T], *arguments: object) -> _T:
    """For a network or an encoder, which would hold up every call on the loop.

    The oldest request goes first. In order of arrival, a burst would send no call until every
    one of its questions was embedded.
    """
    run, result = contextvars.copy_context().run, Future[_T]()
    worker, jobs = _worker_of(os.getpid())
    jobs.put((call_rank.get()(), next(_arrivals), partial(run, function, *arguments), result))
    worker.submit(_do_next, jobs)
    return await asyncio.wrap_future(result)


def _do_next(jobs: PriorityQueue[_Job]) -> None:
    _, _, job, result = jobs.get()
    if result.set_running_or_notify_cancel():
        try:
            result.set_result(job())
        except BaseException as error:
            result.set_exception(error)


async def let_loop_turn() -> None:
    """Of a burst of callers, one passes on each turn of their loop, which so stays responsive."""
    async with _turnstiles.setdefault(asyncio.get_running_loop(), asyncio.Lock()):
        await asyncio.sleep(0)


# By process, since a web server forks its workers, and no thread survives that.
@cache
def _loop_of(process: int) -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="e2cam_serving", daemon=True).start()
    return loop


@cache
def _worker_of(process: int) -> tuple[ThreadPoolExecutor, PriorityQueue[_Job]]:
    return ThreadPoolExecutor(1, "e2cam_computing"), PriorityQueue()

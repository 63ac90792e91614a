"""Plain code that waits for async work, even in a notebook, and async code that hosts it."""

import asyncio
import contextvars
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import wraps
from typing import Any, ParamSpec, TypeVar

_P = ParamSpec("_P")
_T = TypeVar("_T")
_Work = Coroutine[Any, Any, Any]


def blocking(function: Callable[_P, Coroutine[Any, Any, _T]]) -> Callable[_P, _T]:
    """The plain twin of a function whose name ends in `_async`."""

    @wraps(function)
    def twin(*args: _P.args, **kwargs: _P.kwargs) -> _T:
        return block_on(function(*args, **kwargs))

    twin.__name__ = twin.__qualname__ = function.__name__.removesuffix("_async")
    return twin


def block_on(work: Coroutine[Any, Any, _T]) -> _T:
    """Ctrl-C cancels the work, and is raised once that has closed what it opened."""
    if not _loop_is_running():
        return asyncio.run(work)
    stop = threading.Event()

    async def until_stopped() -> _T:
        job = asyncio.create_task(work)
        while not (job.done() or stop.is_set()):
            await asyncio.wait([job], timeout=0.1)
        job.cancel()
        return await job

    with ThreadPoolExecutor(1, thread_name_prefix="e2cam") as pool:
        try:
            result = pool.submit(contextvars.copy_context().run, asyncio.run, until_stopped())
            while not result.done():
                wait([result], timeout=0.1)  # Python handles a signal only between waits
        finally:
            stop.set()
    return result.result()


class Host:
    """Runs a plain job in a thread, and the async work that it hands back in the caller's task.

    So users' async functions stay on their own loop, and cancelling the caller stops the job.
    """

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._asked = asyncio.Queue[tuple[_Work, Future[Any], bool] | None]()

    def run(self, work: Coroutine[Any, Any, _T], is_cleanup: bool = False) -> _T:
        """From the job's thread."""
        done = Future[_T]()
        self._loop.call_soon_threadsafe(self._asked.put_nowait, (work, done, is_cleanup))
        return done.result()

    async def serve(self, job: Callable[[], _T]) -> _T:
        context, cancelled = contextvars.copy_context(), None
        context.run(current_host.set, self)
        with ThreadPoolExecutor(1, thread_name_prefix="e2cam") as pool:
            result = pool.submit(context.run, job)
            result.add_done_callback(
                lambda _: self._loop.call_soon_threadsafe(self._asked.put_nowait, None)
            )
            while True:
                try:
                    if (asked := await self._asked.get()) is None:
                        break
                except asyncio.CancelledError as error:  # a thread stops only at its next request
                    cancelled = error
                    continue
                work, done, is_cleanup = asked
                try:
                    if cancelled and not is_cleanup:
                        work.close()
                        raise cancelled
                    done.set_result(await work)
                except BaseException as error:
                    done.set_exception(error)
        if cancelled:
            raise cancelled
        return result.result()


current_host = contextvars.ContextVar[Host | None]("current_host", default=None)


async def hosted(job: Callable[[], _T]) -> _T:
    return await Host().serve(job)


def outside_any_loop(job: Callable[[], _T]) -> _T:
    return block_on(hosted(job)) if _loop_is_running() else job()


def _loop_is_running() -> bool:
    with suppress(RuntimeError):
        return asyncio.get_running_loop().is_running()
    return False

"""Between plain code and async code, and between threads.

`block_on` waits for async work, even in a notebook, and `hosted` runs a plain job for async code.
The whole process shares two more threads: a loop for served requests, and one that computes.
"""

import asyncio
import contextvars
import os
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing, suppress
from functools import cache, partial, wraps
from itertools import count
from queue import PriorityQueue
from typing import Any, ParamSpec, TypeVar
from weakref import WeakValueDictionary

from e2cam.llm.slots import call_rank

_P = ParamSpec("_P")
_T = TypeVar("_T")
_Work = Coroutine[Any, Any, Any]
_Job = tuple[int, int, Callable[[], Any], Future[Any]]
_arrivals = count()
_starting = threading.Lock()
_turnstiles = WeakValueDictionary[asyncio.AbstractEventLoop, asyncio.Lock]()


def blocking(function: Callable[_P, Coroutine[Any, Any, _T]]) -> Callable[_P, _T]:
    """The plain twin of a function whose name ends in `_async`."""

    @wraps(function)
    def twin(*args: _P.args, **kwargs: _P.kwargs) -> _T:
        return block_on(function(*args, **kwargs))

    twin.__name__ = twin.__qualname__ = function.__name__.removesuffix("_async")
    return twin


def block_on(work: Coroutine[Any, Any, _T]) -> _T:
    with closing(Loop()) as loop:
        return loop.run(work)


class Loop:
    """For plain code. Where this thread already runs a loop, ours gets a thread of its own."""

    def __init__(self) -> None:
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self._thread = ThreadPoolExecutor(1, "e2cam") if _loop_is_running() else None

    def run(self, work: Coroutine[Any, Any, _T]) -> _T:
        """Ctrl-C cancels the work, and is raised once that has closed what it opened."""
        if not self._thread:
            return self._runner.run(work, context=contextvars.copy_context())
        job = (loop := self._runner.get_loop()).create_task(work)
        result = self._thread.submit(loop.run_until_complete, job)
        try:
            while not result.done():
                wait([result], timeout=0.1)  # Python handles a signal only between waits
        finally:
            loop.call_soon_threadsafe(job.cancel)
            wait([result])
        return result.result()

    def close(self) -> None:
        if not self._thread:
            return self._runner.close()
        with self._thread:
            self._thread.submit(self._runner.close).result()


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
        context, result, cancelled = contextvars.copy_context(), Future[_T](), None
        context.run(current_host.set, self)

        def run_job() -> None:
            try:
                result.set_result(context.run(job))
            except BaseException as error:
                result.set_exception(error)
            self._loop.call_soon_threadsafe(self._asked.put_nowait, None)

        # A daemon, since it would wait for ever on a loop that its owner has abandoned.
        (thread := threading.Thread(target=run_job, name="e2cam_job", daemon=True)).start()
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
            except GeneratorExit:
                raise
            except BaseException as error:
                done.set_exception(error)
        thread.join()
        if cancelled:
            raise cancelled
        return result.result()


current_host = contextvars.ContextVar[Host | None]("current_host", default=None)


async def hosted(job: Callable[[], _T]) -> _T:
    return await Host().serve(job)


def _loop_is_running() -> bool:
    with suppress(RuntimeError):
        return asyncio.get_running_loop().is_running()
    return False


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

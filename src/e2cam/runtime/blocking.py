"""Waiting for async work from plain code, even where a loop is running, as in a notebook."""

import asyncio
import contextvars
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from functools import wraps
from typing import Any, ParamSpec, TypeVar

_P = ParamSpec("_P")
_T = TypeVar("_T")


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


def _loop_is_running() -> bool:
    with suppress(RuntimeError):
        return asyncio.get_running_loop().is_running()
    return False

"""Running many things at once without losing work that is already paid for."""

import asyncio
import gc
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from itertools import count
from typing import TypeVar, cast

from e2cam.llm.backend import CallFailedError
from e2cam.llm.client import LLM
from e2cam.llm.slots import call_rank

_T = TypeVar("_T")
_Result = TypeVar("_Result")
_ALLOCATIONS_PER_COLLECTION = 20_000
_POLL = 0.25
_ranks = count(1)  # shared, so that loops which run at once take turns
_can_wait = ContextVar("can_wait", default=False)


async def settle(jobs: Iterable[Awaitable[_T]]) -> list[_T]:
    """Let every job end, then raise the gravest error: a failed call hides no fault of set-up."""
    results = await asyncio.gather(*jobs, return_exceptions=True)
    if errors := [result for result in results if isinstance(result, BaseException)]:
        raise min(errors, key=lambda error: isinstance(error, CallFailedError))
    return cast(list[_T], results)


async def all_or_none(jobs: Iterable[Awaitable[_T]]) -> list[_T]:
    """The first error cancels the other jobs. Their calls in flight are still stored."""
    running = [asyncio.ensure_future(job) for job in jobs]
    try:
        return await asyncio.gather(*running)
    except BaseException:
        await _cancel(running)
        raise


async def _cancel(jobs: Sequence[asyncio.Future[_T]]) -> None:
    for job in jobs:
        job.cancel()
    await asyncio.gather(*jobs, return_exceptions=True)


async def for_each(
    items: Iterable[_T], work: Callable[[_T], Awaitable[_Result]], width: int | Callable[[], int]
) -> list[_Result]:
    """The results of the work on each item, of which only `width` are under way at a time.

    The oldest item's calls go first, while a prefix cache still holds its prompts. The last
    `width` items take turns, so that no chain of calls has to run alone at the end.
    """
    queue, results, at_work = enumerate(items), dict[int, _Result](), 0
    width_now = width if callable(width) else lambda: width
    last_rank: int | None = None

    def rank(item_rank: int) -> int:
        if last_rank is None or at_work > width_now():
            return item_rank
        return last_rank + _can_wait.get()

    async def drain() -> None:
        nonlocal last_rank, at_work
        at_work += 1
        for place, item in queue:
            call_rank.set(partial(rank, next(_ranks)))
            _can_wait.set(False)
            results[place] = await work(item)
        last_rank, at_work = last_rank or next(_ranks), at_work - 1

    workers: list[asyncio.Task[None]] = []
    # At its default rate, the collector stalls the loop to scan calls that are all alive.
    with rare_collections(0, _ALLOCATIONS_PER_COLLECTION):
        try:
            while not any(worker.done() for worker in workers):  # the width may grow until then
                more = max(1, width_now()) - len(workers)
                workers += [asyncio.create_task(drain()) for _ in range(more)]
                await asyncio.wait(workers, timeout=_POLL, return_when=asyncio.FIRST_COMPLETED)
            await asyncio.gather(*workers)
        finally:
            await _cancel(workers)
    return [results[place] for place in range(len(results))]


def let_others_pass() -> None:
    """This item has no long chain of calls left, so at the end its calls can fill the gaps."""
    _can_wait.set(True)


@contextmanager
def rare_collections(generation: int, threshold: int) -> Iterator[None]:
    """Raise one of the cycle collector's thresholds for a while."""

    def change(value: int) -> None:
        gc.set_threshold(
            *(value if i == generation else t for i, t in enumerate(gc.get_threshold()))
        )

    if not 0 < (before := gc.get_threshold()[generation]) < threshold:
        yield
        return
    change(threshold)
    try:
        yield
    finally:
        change(before)


def width_to_fill(llm: LLM, calls_ready_per_item: int) -> Callable[[], int]:
    """How many items keep its slots busy, with as many calls again waiting."""
    return lambda: max(2, 2 * llm.concurrency // calls_ready_per_item)

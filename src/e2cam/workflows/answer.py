"""Requests from Python, to answer one question or to make one call.

Those that overlap share one session, and so its bound on calls and its connections.
"""

import asyncio
from collections.abc import AsyncIterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from itertools import count
from typing import TYPE_CHECKING

from e2cam.errors import E2camError
from e2cam.graph.budget import AnyBudget
from e2cam.graph.team import Team
from e2cam.io.limits import is_serving
from e2cam.llm.backend import Backend, CallFailedError, Model
from e2cam.llm.calls import Completion, Request
from e2cam.llm.client import LLM
from e2cam.llm.slots import call_rank
from e2cam.pruners.answering import Answer, live_answer
from e2cam.runtime.concurrency import rare_collections
from e2cam.runtime.functions import FunctionBackend, FunctionRequest
from e2cam.runtime.runner import Runner
from e2cam.runtime.threads import run_on, serving_loop
from e2cam.settings import StrPath, validated
from e2cam.tasks.task import Task
from e2cam.workflows.session import CACHE_DIR, Session, SessionSettings

if TYPE_CHECKING:
    from e2cam.explainer.trained import TrainedExplainer

_pools: list["_Pool"] = []  # only the serving loop touches them
_while_serving = ExitStack()
_arrivals = count()
_KNOW_THEIR_TASKS = ("simulated", "recorded")  # so each question needs a back end of its own
# With torch loaded, a full collection stops every thread for half a second. Python's default is 10.
_COLLECTIONS_PER_FULL_ONE = 1000


async def answer(
    explainer: "TrainedExplainer",
    team: Team,
    task: Task,
    budget: AnyBudget,
    llm: Model | None,
    cache_dir: StrPath | None,  # None: no call is stored
    seed: int = 0,
    max_steps: int | None = None,
) -> Answer:
    """From any loop, which runs nothing of it but the team's own async functions."""
    caller = asyncio.get_running_loop()

    async def request() -> Answer:
        is_serving.set(True)
        async with _pooled(llm, cache_dir, [task]) as pool:
            (session := pool.session).check_teams([team])
            cut = explainer.checked(budget, session.use([team], max_steps))
            # A model's calls go to the pool. A function's are the request's own, and end with it.
            async with LLM(_CallersFunctions(pool, caller), session.store) as functions:
                functions.usage = session.usage
                runner = replace(pool.runner, functions=functions)
                return await live_answer(explainer, team, task, cut, seed, runner)

    try:
        return await run_on(serving_loop(), request())
    except CallFailedError as error:
        raise E2camError(f"The team gave no answer. {error}") from error


@dataclass(eq=False)
class _Pool:
    key: object
    session: Session
    runner: Runner
    threads: ThreadPoolExecutor  # for plain functions
    requests: int = 0


async def complete(llm: Model | None, request: Request) -> Completion:
    """One call that is not stored, from any loop."""

    async def call() -> Completion:
        async with _pooled(llm, None, []) as pool:
            return await pool.runner.llm.complete(request)

    return await run_on(serving_loop(), call())


@asynccontextmanager
async def _pooled(
    llm: Model | None, cache_dir: StrPath | None, tasks: Sequence[Task]
) -> AsyncIterator[_Pool]:
    """The oldest request's work goes first, and the last to leave a session closes it."""
    rank = next(_arrivals)
    call_rank.set(lambda: rank)
    loop = asyncio.get_running_loop()  # a forked process must leave its parent's pools alone
    settings = validated(SessionSettings, {"llm": llm, "cache_dir": cache_dir or CACHE_DIR})
    stores_calls = cache_dir is not None
    key = loop, settings, stores_calls, settings.llm.name in _KNOW_THEIR_TASKS and tasks
    pool = next((p for p in _pools if p.key == key and not p.runner.llm.has_stopped), None)
    if pool is None:
        session = Session(settings, tasks, serves=True, stores_calls=stores_calls)
        runner = session.runner(session.sampling)
        runner.llm.serves = True
        threads = ThreadPoolExecutor(runner.llm.concurrency, "functions")
        if not _pools:
            _while_serving.enter_context(rare_collections(2, _COLLECTIONS_PER_FULL_ONE))
        _pools.append(pool := _Pool(key, session, runner, threads))
    pool.requests += 1
    try:
        yield pool
    finally:
        pool.requests -= 1
        if not pool.requests:
            _pools.remove(pool)
            if not _pools:
                _while_serving.close()
            pool.threads.shutdown(wait=False)
            await asyncio.shield(pool.session.abort())


class _CallersFunctions(Backend):
    """An async function may hold clients and locks that belong to the caller's loop."""

    identity = FunctionBackend.identity

    def __init__(self, pool: _Pool, caller: asyncio.AbstractEventLoop) -> None:
        self.concurrency = pool.runner.llm.concurrency
        self._threads, self._caller = pool.threads, caller

    async def complete(self, request: Request) -> Completion:
        assert isinstance(request, FunctionRequest)
        return await run_on(self._caller, request.answer(self._threads))

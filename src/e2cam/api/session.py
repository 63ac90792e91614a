"""What labelling and evaluating share: the checks before any call, and then a runner."""

import asyncio
import inspect
import logging
import sys
from collections.abc import AsyncIterator, Callable, Collection, Iterable
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from dataclasses import asdict
from typing import Any, get_args

from e2cam.api.inputs import StrPath, listed_tasks, path_of, spelled_out
from e2cam.api.judging import Judges, OwnGrader
from e2cam.api.models import Model, Simulated, backend_of
from e2cam.errors import E2camError, suggest
from e2cam.graph.function import Function
from e2cam.graph.team import Team
from e2cam.graph.team_file import graph_id
from e2cam.labeling.labels import Failure
from e2cam.llm.calls import Sampling
from e2cam.llm.client import LLM, RetryPolicy, Usage
from e2cam.llm.store import CallStore
from e2cam.runtime.functions import FunctionBackend, LLMWithFunctions, require_code
from e2cam.runtime.runner import Runner
from e2cam.tasks.sandbox.sandbox import Isolation
from e2cam.tasks.task import Task

CACHE_DIR = "runs/calls"
_FUNCTIONS_AT_ONCE = 16  # with no model, whose concurrency they otherwise match
_SECONDS_PER_LINE = 30
_log = logging.getLogger(__name__)


class Session:
    def __init__(
        self,
        team: Team,
        tasks: Iterable[Task],
        llm: Model | None,
        judges: Judges,
        cache_dir: StrPath,
        sandbox: Isolation,
    ) -> None:
        self.team, self.tasks = spelled_out(team), listed_tasks(tasks)
        self.cases = [(task, self.team) for task in self.tasks]
        require_code(self.team)
        for function in self.team.functions:
            _check(function, "turn")
        _check(judges.grader, "task", "reply")
        _check(judges.same_answer, "task", "first", "second")
        has_tools = any(agent.function for agent in self.team.agents)
        if isinstance(llm, Simulated) and has_tools and self.team.needs_model:
            raise E2camError("Simulated agents cannot read a function's reply. Use a real model.")
        if not isinstance(llm, Model) and (llm is not None or self.team.needs_model):
            raise E2camError(
                "Give llm= an e2cam.Server, Vllm, Local or Simulated. Only a team that is all "
                "functions needs none."
            )
        if sandbox not in get_args(Isolation):
            hint = suggest(str(sandbox), get_args(Isolation))
            raise E2camError(f"No sandbox {sandbox!r}. {hint}")
        self._judges, self._sandbox, self._cache_dir = judges, sandbox, path_of(cache_dir)
        self._retry = RetryPolicy(llm.attempts) if llm else RetryPolicy()
        self._backend = backend_of(llm, self.tasks, self._cache_dir) if llm else None
        self.identity = (self._backend or FunctionBackend).identity
        self.sampling = llm.sampling if llm else Sampling()
        self.usage, self._price = Usage(), llm.price if llm else None

    @property
    def config(self) -> dict[str, Any]:
        """For the record of the run. It holds no URL and no key."""
        llm = {"model": self.identity, "sampling": asdict(self.sampling)}
        return {"llm": llm, "graph_id": graph_id(self.team), **self._judges.names}

    @asynccontextmanager
    async def runner(self, progress: Callable[[], str]) -> AsyncIterator[Runner]:
        async with AsyncExitStack() as stack:
            store = stack.enter_context(closing(CallStore(self._cache_dir)))
            width = self._backend.concurrency if self._backend else _FUNCTIONS_AT_ONCE
            llm = functions = await stack.enter_async_context(LLM(FunctionBackend(width), store))
            if self._backend:
                llm = LLMWithFunctions(self._backend, store, self._retry, functions)
                await stack.enter_async_context(llm)
            llm.usage = functions.usage = self.usage
            # Verdicts are no part of what the team spends.
            verdicts = await stack.enter_async_context(LLM(FunctionBackend(width), store))
            grader = OwnGrader(self._judges, verdicts, self._sandbox)
            grader.check(self.tasks)
            stack.callback(asyncio.create_task(self._report(progress)).cancel)
            model = self._backend.model if self._backend else ""
            yield Runner(llm, self.sampling, grader, model=model, price=self._price)

    async def _report(self, progress: Callable[[], str]) -> None:
        while True:
            await asyncio.sleep(_SECONDS_PER_LINE)
            calls = f"{self.usage.received:,} calls, {self.usage.hits:,} hits"
            print(f"{progress()}: {calls}", file=sys.stderr, flush=True)


def _check(function: Function | None, *arguments: str) -> None:
    """Now, since a decider or a grader is first called when its run has been paid for."""
    if function is None or function.call is None:
        return
    function.refuse_if_changed()
    try:
        with suppress(ValueError):  # a built-in function may have no signature
            inspect.signature(function.call, follow_wrapped=False).bind(*arguments)
    except TypeError:
        raise E2camError(
            f"The function {function.name} must take the arguments ({', '.join(arguments)})."
        ) from None


def report_failures(failures: Collection[Failure], tasks: int) -> None:
    """Results that are missing some tasks still serve. With none left there is no result."""
    if failures:
        reasons = " ".join({failure.kind: failure.reason for failure in failures}.values())
        summary = (
            f"{len(failures)} of {tasks} tasks failed, and a rerun tries them again. {reasons}"
        )
        if len(failures) == tasks:
            raise E2camError(summary)
        _log.warning("%s", summary)

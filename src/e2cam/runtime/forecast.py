"""Counts a job's calls without sending any, by running it on placeholder replies."""

from collections.abc import Iterable
from dataclasses import dataclass

from e2cam.llm.calls import Reply, Request, Sampling
from e2cam.llm.store import CallStore, call_key
from e2cam.runtime.executor import Run, execute


@dataclass(frozen=True)
class Forecast:
    stored: int
    to_send: int  # at most: where two replies happen to be equal, later calls merge


class CallCounter:
    """Stands in for the LLM. It answers from the store, or with a text unique to the call.

    Give a task's runs together. Tasks share no calls, so it remembers only the current one's.
    """

    def __init__(self, identity: str, store: CallStore | None) -> None:
        self._identity, self._store = identity, store
        self._task = ""
        self._replies: dict[str, Reply] = {}
        self._stored = self.distinct = 0

    async def add(self, runs: Iterable[Run], sampling: Sampling) -> None:
        for run in runs:
            if run.task.id != self._task:
                self._task, self._replies = run.task.id, {}
            await execute(run, self, sampling)

    async def complete(self, request: Request) -> Reply:
        key = call_key(self._identity, request)
        if key not in self._replies:
            stored = None if self._store is None else self._store.get(key)
            self._replies[key] = stored or Reply(f"Reply {key}", "stop", 0, 0)
            self._stored += stored is not None
            self.distinct += 1
        return self._replies[key]

    @property
    def forecast(self) -> Forecast:
        return Forecast(self._stored, self.distinct - self._stored)

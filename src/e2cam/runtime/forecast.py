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
    """Stands in for the LLM. It answers from the store, or with a text unique to the call."""

    def __init__(self, identity: str, store: CallStore | None) -> None:
        self._identity, self._store = identity, store
        self._is_stored: dict[str, bool] = {}

    async def add(self, runs: Iterable[Run], sampling: Sampling) -> None:
        for run in runs:
            await execute(run, self, sampling)

    async def complete(self, request: Request) -> Reply:
        key = call_key(self._identity, request)
        stored = None if self._store is None else self._store.get(key)
        self._is_stored[key] = stored is not None
        return stored or Reply(f"Reply {key}", "stop", 0, 0)

    @property
    def distinct(self) -> int:
        return len(self._is_stored)

    @property
    def forecast(self) -> Forecast:
        stored = sum(self._is_stored.values())
        return Forecast(stored, self.distinct - stored)

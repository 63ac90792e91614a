"""A hard limit on the calls that a server may bill."""

import threading
from contextvars import ContextVar

from e2cam.llm.backend import CallFailedError


class CallCap:
    """Any number of clients may share one, in any threads."""

    def __init__(self, limit: int | None = None) -> None:
        self.limit, self.spent = limit, 0
        self._name = f"max_calls={limit}"
        self._lock = threading.Lock()

    def allow(self, calls: int) -> None:
        """So many more, as one shard's part of the limit."""
        self.limit = self.spent + calls
        self._name = f"This shard's part of max_calls, {calls:,} calls,"

    def charge(self) -> None:
        with self._lock:
            if self.limit is not None and self.spent >= self.limit:
                raise CallFailedError("over_budget", f"{self._name} is used up.")
            self.spent += 1


# A client's cap, for a back end that makes a call of its own accord.
current_cap = ContextVar("current_cap", default=CallCap())  # noqa: B039

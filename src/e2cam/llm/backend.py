"""The interface that every back end implements, and the faults that it reports.

A fault of the whole set-up (a wrong key, no GPU) is an `E2camError`, and stops the job.
"""

import threading
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextvars import ContextVar
from functools import cached_property
from typing import TYPE_CHECKING, Literal

from e2cam.errors import E2camError
from e2cam.llm.calls import Completion, Request
from e2cam.llm.origins import Origin
from e2cam.llm.slots import Slots

if TYPE_CHECKING:
    from e2cam.llm.endpoint import Endpoint

FailureKind = Literal[
    "overflow",
    "cut_off",
    "empty",
    "rejected",
    "unavailable",
    "unparsable",
    "over_budget",
    "no_answer",
    "crashed",
]


class TransientError(Exception):
    """The same request may succeed later."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class BusyError(TransientError):
    """The server is up, and asks for fewer calls."""


class TimedOutError(TransientError):
    """The server took the call, and did not finish it in time."""


class UnreachableError(TransientError):
    """The server takes no connections, so the request itself cannot be at fault."""


class CallFailedError(Exception):
    """This call has no usable reply. Its task is marked failed, and the job goes on."""

    def __init__(self, kind: FailureKind, message: str) -> None:
        super().__init__(message)
        self.kind = kind


class Backend(ABC):
    """Makes one attempt at a call. Construction is cheap: costly set-up belongs in `start`."""

    identity: str  # names the model in the call store's keys, so never holds a URL or a key
    model = ""  # the name that `identity` begins with, where requests may give another
    same_model = False  # the user's word that the stored replies under its names are its own
    concurrency: int  # calls at once, at first

    @cached_property
    def slots(self) -> Slots:
        return Slots(self.concurrency)

    @property
    def servers(self) -> Sequence["Backend"]:
        """Each has slots of its own, so a slow one holds up no other."""
        return [self]

    def server_for(self, request: Request) -> "Backend":
        """Where `complete` would send this now."""
        return self

    def endpoint(self) -> "Endpoint":
        """For requests that are passed on as they are."""
        raise E2camError("A program's calls need a real server. Use llm=server or llm=vllm.")

    def identity_of(self, request: Request) -> str:
        return self.name_of(request.model)

    def name_of(self, model: str | None) -> str:
        """`identity`, as it would be were this model the back end's own."""
        if model is None:
            return self.identity
        if not self.model:
            return f"{self.identity}/{model}"
        return model + self.identity.removeprefix(self.model)

    async def origins(self, model: str | None) -> list[Origin]:
        """What would answer for a model. Needs no `start`. Empty where its name says it all."""
        return []

    def epoch(self) -> int:
        """Rises whenever a server answers after a failure, perhaps with other weights."""
        return 0

    async def start(self) -> None:  # noqa: B027
        """Runs once, before the first call that the store cannot answer."""

    async def close(self) -> None:  # noqa: B027
        """Runs on every exit, even where `start` failed or never ran."""

    async def is_answering(self) -> bool:
        """Whether a call that cannot be at fault gets a reply. False where there is no telling."""
        return False

    @abstractmethod
    async def complete(self, request: Request) -> Completion: ...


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

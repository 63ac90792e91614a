"""What each choice of `llm=` implements: a Model, which only describes, and its running Backend.

A fault of the whole set-up (a wrong key, no GPU) is an `E2camError`, and stops the job.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

from pydantic import Field, PlainSerializer, PlainValidator

from e2cam.llm.calls import Completion, Price, Request, Sampling
from e2cam.llm.origins import Origin
from e2cam.llm.slots import Slots
from e2cam.settings import Count, adapter, checked

if TYPE_CHECKING:
    from e2cam.llm.endpoint import Endpoint

_WHEN_THINKING = {"temperature": 0.6, "top_p": 0.95, "max_tokens": 16384}  # Qwen3's advice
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


class CallCap:
    """The clients of one job share it."""

    def __init__(self, limit: int | None = None) -> None:
        self.limit, self.spent = limit, 0
        self._name = f"max_calls={limit}"

    def allow(self, calls: int) -> None:
        """So many more, as one shard's part of the limit."""
        self.limit = self.spent + calls
        self._name = f"This shard's part of max_calls, {calls:,} calls,"

    def charge(self) -> None:
        if self.limit is not None and self.spent >= self.limit:
            raise CallFailedError("over_budget", f"{self._name} is used up.")
        self.spent += 1


class Backend(ABC):
    """Makes one attempt at a call. Construction is cheap: costly set-up belongs in `start`."""

    identity: str  # names the model in the call store's keys, so never holds a URL or a key
    model = ""  # the name that `identity` begins with, where requests may give another
    concurrency: int  # calls at once, at first
    cap = CallCap()  # its client's, for a call that it makes of its own accord
    has_origins = False  # whether other weights may answer under the same name
    epoch = 0  # rises whenever it answers after a failure, perhaps with other weights
    endpoint: "Endpoint | None" = None  # for requests that are passed on as they are

    @cached_property
    def slots(self) -> Slots:
        return Slots(self.concurrency)

    @property
    def servers(self) -> Sequence["Backend"]:
        """Those that answer for it. Each has slots of its own, so a slow one holds up no other."""
        return [self]

    def server_for(self, request: Request) -> "Backend":
        """Where `complete` would send this now."""
        return self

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

    async def start(self) -> None:  # noqa: B027
        """Runs once, before the first call that the store cannot answer."""

    async def close(self) -> None:  # noqa: B027
        """Runs on every exit, even where `start` failed or never ran."""

    async def is_answering(self) -> bool:
        """Whether a call that cannot be at fault gets a reply. False where there is no telling."""
        return False

    @abstractmethod
    async def complete(self, request: Request) -> Completion: ...


def _sampling(value: Any) -> Sampling | dict[str, Any]:
    """A config's keys stay a dict, since what they leave open depends on where they are used."""
    if not isinstance(value, Sampling | Mapping):
        raise ValueError("give an e2cam.Sampling")
    keys = vars(value) if isinstance(value, Sampling) else value
    given = {key: item for key, item in keys.items() if item is not None}
    whole: Sampling = adapter(Sampling).validate_python(given, extra="forbid")
    left_open = _WHEN_THINKING.keys() - given.keys()
    return vars(whole) | dict.fromkeys(left_open) if left_open else whole


@checked
class Model(ABC):
    name: ClassVar[str]

    _: KW_ONLY
    sampling: Annotated[
        Sampling | Mapping[str, Any],
        PlainValidator(_sampling),
        PlainSerializer(lambda value: value if isinstance(value, dict) else vars(value)),
    ] = Sampling()
    attempts: Count = 8
    tag: str | None = None  # keeps apart the stored calls of models that share a name
    # True: the replies stored under its name are this model's, though it has moved.
    same_model: Annotated[bool, Field(exclude=True)] = False
    price: Price | None = None  # for a million tokens, as in {input:0.1,output:0.4,cached:0.05}

    @property
    def gpus(self) -> int:
        """How many it takes on this machine."""
        return 0

    def sampling_beside(self, main: Sampling | None = None) -> Sampling:
        """What a config leaves open follows the job's main model, or else Qwen3's advice."""
        if isinstance(self.sampling, Sampling):
            return self.sampling
        usual: dict[str, Any] = _WHEN_THINKING if self.sampling["thinking"] else {}
        usual = {key: getattr(main, key) for key in _WHEN_THINKING} if main else usual
        return Sampling(**usual | {k: v for k, v in self.sampling.items() if v is not None})

    def backend(self, tasks: Sequence[Any] = (), log_dir: Path = Path()) -> Backend:
        """A recorded or simulated one must know the tasks that it will be asked."""
        backend = self._backend(tasks, log_dir)
        if self.tag:
            backend.identity += f"@{self.tag}"
        return backend

    @abstractmethod
    def _backend(self, tasks: Sequence[Any], log_dir: Path) -> Backend: ...

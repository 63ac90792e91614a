"""The one way to call a model: store look-up, single flight, a bounded pool and retries."""

import asyncio
import logging
import random
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

from e2cam.errors import E2camError
from e2cam.io.console import Warnings
from e2cam.llm.backend import (
    Backend,
    BusyError,
    CallCap,
    CallFailedError,
    TimedOutError,
    TransientError,
    UnreachableError,
)
from e2cam.llm.calls import NO_SEED, Completion, Request
from e2cam.llm.endpoint import Endpoint
from e2cam.llm.origins import Witness
from e2cam.llm.store import CallStore, call_key
from e2cam.llm.thinking import THOUGHT_OPENING

# After this many calls in a row have failed, a call that cannot be at fault tests the server. They
# may all be one task's, which is the last left to run because it always fails.
_OUTAGE_CALLS = 8
_LONG_WAIT, _LONGEST_WAIT = 5.0, 600.0  # seconds: one that is announced, and a server's most
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RetryPolicy:
    attempts: int = 8
    first_delay: float = 1.0
    max_delay: float = 30.0

    def delay(self, failures: int, retry_after: float | None = None) -> float:
        """Seconds to wait. Jitter keeps calls that failed together from returning together."""
        backoff = min(self.max_delay, self.first_delay * 2.0 ** min(failures - 1, 32))
        return min(retry_after or 0.0, _LONGEST_WAIT) + backoff * random.uniform(0.5, 1.0)


@dataclass
class Usage:
    """What this job spent. Tokens and `cut_off` count sent calls only, never hits."""

    sent: int = 0  # a call counts once, however often it is retried
    hits: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cached_tokens: int = 0
    uncounted: int = 0  # replies whose tokens are not known, and so in none of the above
    retries: int = 0
    cut_off: int = 0
    received: int = field(default=0, compare=False)  # `sent` less those in flight or failed

    def add(self, reply: Completion) -> None:
        self.received += 1
        self.prompt_tokens += reply.prompt_tokens
        self.completion_tokens += reply.completion_tokens
        self.cached_tokens += reply.cached_tokens
        self.uncounted += not reply.is_counted
        self.cut_off += reply.cut_off


@dataclass(slots=True, eq=False)
class _Flight:
    """A call on its way. It runs in a task of its own, which no waiter's cancellation reaches."""

    task: asyncio.Task[None] = field(init=False)
    waiters: list[asyncio.Future[Completion]] = field(default_factory=list)
    at_backend: bool = False
    is_charged: bool = False  # an attempt that cannot be billed leaves its charge to the next
    failures: int = 0
    left: set[Backend] = field(default_factory=set)  # servers; leaving one costs no attempt

    @property
    def waiting(self) -> list[asyncio.Future[Completion]]:
        return [waiter for waiter in self.waiters if not waiter.done()]

    def land(self, reply: Completion) -> None:
        for waiter in self.waiting:
            waiter.set_result(reply)

    def fail(self, error: Exception) -> None:
        for waiter in self.waiting:
            waiter.set_exception(error)


class LLM:
    """Use in `async with`, which closes the back end. The store stays open."""

    def __init__(
        self,
        backend: Backend,
        store: CallStore | None,  # None: a service neither grows nor keeps what its users ask
        retry: RetryPolicy = RetryPolicy(),
        cap: CallCap | None = None,
    ) -> None:
        self.identity, self.identity_of = backend.identity, backend.identity_of
        self.model = backend.model
        self.usage = Usage()
        self.notes = Warnings()  # what was adapted or is amiss in any reply, stored or new
        self.witness: Witness | None = None  # for a store that outlives the job
        self.serves = False  # if so, a fault that would stop a job fails only the call that met it
        self.on_reply: Callable[[Request, Completion], None] | None = None  # new ones only
        self.cap = cap or CallCap()
        for server in backend.servers:
            server.cap = self.cap
        self._announced_until = 0.0
        self._backend = backend
        self._store = store
        self._retry = retry
        self._flights: dict[str, _Flight] = {}
        self._starting: asyncio.Task[None] | None = None
        self._fatal: Exception | None = None
        self._thinkers: set[str] = set()  # models that have been seen to think unasked
        self._failing: set[_Flight] = set()  # since the last reply

    @property
    def concurrency(self) -> int:
        """The calls that it would send at once now."""
        return sum(server.slots.size for server in self._backend.servers)

    @property
    def has_stopped(self) -> bool:
        return self._fatal is not None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        flights = list(self._flights.values())
        clean = not (error or self._fatal)
        self._fatal = self._fatal or E2camError("The LLM client is closed.")
        try:
            for flight in flights:
                for waiter in flight.waiters:
                    waiter.cancel()
                # A clean exit waits for replies that are being paid for. Any other is prompt.
                if not (clean and flight.at_backend):
                    flight.task.cancel()
            tasks = [flight.task for flight in flights]
            if self._starting:
                self._starting.cancel()
                tasks.append(self._starting)
            await asyncio.gather(*tasks, return_exceptions=True)
        finally:
            await self._backend.close()

    async def endpoint(self, starts: bool = True) -> Endpoint:
        """The first server's, past the store and the pool. Refused where there is no server."""
        if (server := self._backend.servers[0]).endpoint is None:
            raise E2camError("A program's calls need a real server. Use llm=server or llm=vllm.")
        if starts:
            await self._start()
        return server.endpoint  # vLLM's has its port only now

    async def drain(self) -> None:
        """Wait for the calls that a stopped job left in flight. With no waiter, none is retried."""
        if flights := [flight.task for flight in self._flights.values()]:
            await asyncio.wait(flights)

    async def complete(self, request: Request) -> Completion:
        """Raise CallFailedError where this call has no answer, and E2camError where none can."""
        identity = self.identity_of(request)
        key = call_key(identity, request)
        reply = await self._store.load(key) if self._store and key not in self._flights else None
        hit = reply is not None or key in self._flights
        if reply is None:
            reply = await self._join(key, request)
        else:
            if self.witness:
                await self.witness.sign(request.model, is_stored=True)
            if not reply.cut_off or THOUGHT_OPENING.match(reply.text):  # older stores hold those
                reply = self._without_thought(request, reply)
        self.usage.hits += hit
        self._take_notes(identity, request, reply)
        if not reply.text.strip():
            raise CallFailedError(
                "cut_off",
                f"The reply was cut off before any answer, with max_tokens="
                f"{request.sampling.max_tokens}. Raise llm.sampling.max_tokens.",
            )
        return reply

    def _without_thought(self, request: Request, reply: Completion) -> Completion:
        """Where a chat template opens the thought, one that is cut off has no marker at all."""
        identity = self.identity_of(request)
        if reply.reasoning:
            if not (reply.cut_off or request.sampling.thinking):
                self._thinkers.add(identity)
        elif reply.cut_off and (identity in self._thinkers or THOUGHT_OPENING.match(reply.text)):
            return replace(reply, text="", reasoning=reply.text)
        return reply

    def _take_notes(self, identity: str, request: Request, reply: Completion) -> None:
        if reply.adapted:
            self.notes.warn(f"Calls to {identity} are sent with {', '.join(reply.adapted)}.")
        if NO_SEED in reply.adapted:
            self.notes.warn(
                f"With no seed, the runs of {identity} are not paired: they differ by chance too, "
                "so effects are noisier."
            )
        if reply.reasoning and not request.sampling.thinking:
            self.notes.warn(
                f"{identity} thinks though llm.sampling.thinking is false, which costs tokens. If "
                "its server has a switch, set it, as in llm.extra_body={reasoning_effort:none}."
            )

    def _join(self, key: str, request: Request) -> asyncio.Future[Completion]:
        if self._fatal:
            raise self._fatal
        loop = asyncio.get_running_loop()
        flight = self._flights.get(key)
        if flight is None:
            flight = self._flights[key] = _Flight()
            flight.task = loop.create_task(self._fly(key, request, flight))
        flight.waiters.append(waiter := loop.create_future())
        return waiter

    async def _fly(self, key: str, request: Request, flight: _Flight) -> None:
        try:
            if self.witness:
                await self.witness.check(request.model)
            await self._start()
            while flight.waiting:
                # A reply keeps its slot until it is stored, which bounds what a kill can lose.
                async with (server := self._backend.server_for(request)).slots:
                    if reply := await self._send(request, flight, server):
                        flight.land(await self._keep(key, request, reply))
        except E2camError as error:
            (flight.fail if self.serves else self._stop)(error)
        except Exception as error:
            flight.fail(error)
        finally:
            del self._flights[key]
            for waiter in flight.waiters:
                waiter.cancel()  # only those that a cancelled flight would leave hanging

    async def _start(self) -> None:
        """In a task of its own, so that a caller who gives up does not leave it half done."""
        if self._fatal:
            raise self._fatal
        self._starting = self._starting or asyncio.create_task(self._backend.start())
        try:
            await asyncio.shield(self._starting)
        except Exception as error:
            self._stop(error)
            raise

    async def _send(self, request: Request, flight: _Flight, server: Backend) -> Completion | None:
        """None where nobody waits any longer, or the call has to wait for another slot.

        Backing off holds the slot, to ease the load.
        """
        while flight.waiting and self._backend.server_for(request) is server:
            if not flight.is_charged:
                self.cap.charge()
            if flight.failures or flight.left:
                self.usage.retries += 1
            else:
                self.usage.sent += 1
            flight.at_backend = True
            try:
                return await self._backend.complete(request)
            except TransientError as error:
                flight.at_backend = False
                flight.is_charged = isinstance(error, BusyError | UnreachableError)
                if server not in flight.left and self._backend.server_for(request) is not server:
                    flight.left.add(server)
                    return None
                if isinstance(error, BusyError) and flight not in self._failing:
                    flight.failures = 0  # it answers others, so this call's turn will come
                self._failing.add(flight)
                flight.failures += 1
                if flight.failures == self._retry.attempts:
                    raise await self._give_up(error) from error
                delay = self._retry.delay(flight.failures, error.retry_after)
                if delay >= _LONG_WAIT and time.monotonic() >= self._announced_until:
                    self._announced_until = time.monotonic() + delay  # once for all that wait
                    why = ", as the server asks" if error.retry_after else ""
                    _log.warning("%s Waiting %.0f seconds to try again%s.", error, delay, why)
            if flight.waiting:
                await asyncio.sleep(delay)
            if server.slots.taken > server.slots.size:  # it now gets fewer calls at once
                break
        return None

    async def _keep(self, key: str, request: Request, reply: Completion) -> Completion:
        self._failing.clear()
        self.usage.add(reply)
        if not reply.cut_off and not reply.text.strip():
            # Not stored: it may be the server's fault, and a rerun should ask again.
            raise CallFailedError("empty", "The model's reply was empty.")
        if self.on_reply:
            self.on_reply(request, reply)
        if self.witness:
            await self.witness.sign(request.model, is_stored=False)
        reply = self._without_thought(request, reply)
        return await self._store.save(key, reply) if self._store else reply

    async def _give_up(self, error: TransientError) -> Exception:
        summary = f"No reply after {self._retry.attempts} attempt(s). {error}"
        if isinstance(error, UnreachableError) or await self._is_outage(error):
            return E2camError(
                f"The model's server seems to be down. {summary} When it is back, run the same "
                "command again: finished calls are stored. To wait longer, raise llm.attempts."
            )
        return CallFailedError("unavailable", summary)

    async def _is_outage(self, error: TransientError) -> bool:
        if len(self._failing) < _OUTAGE_CALLS:
            return False
        if isinstance(error, BusyError | TimedOutError):  # a tiny call would pass these
            return True
        self._failing.clear()
        return not any(await asyncio.gather(*(s.is_answering() for s in self._backend.servers)))

    def _stop(self, error: Exception) -> None:
        self._fatal = self._fatal or error
        for flight in self._flights.values():
            flight.fail(self._fatal)

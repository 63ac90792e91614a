import asyncio
import random
from contextlib import AsyncExitStack

import pytest
from loopback import MODEL, LoopbackServer, error

from e2cam.llm.backend import (
    Backend,
    BusyError,
    CallCap,
    TimedOutError,
    TransientError,
    UnreachableError,
)
from e2cam.llm.calls import ChatMessage, Completion, Request, Sampling
from e2cam.llm.client import LLM, RetryPolicy
from e2cam.llm.server import Server
from e2cam.llm.store import CallStore

REPLY = Completion("42", "stop", 10, 5)


class Billing(Backend):
    concurrency = 4

    def __init__(self, identity, outcomes):
        self.identity, self.outcomes, self.billed = identity, iter(outcomes), 0

    async def complete(self, request):
        outcome = next(self.outcomes, REPLY)
        self.billed += outcome not in (BusyError, UnreachableError)
        await asyncio.sleep(0)
        if outcome is not REPLY:
            raise outcome("Not now.")
        return outcome


def run(backends, seeds, cap, store=None, attempts=99):
    """Each back end gets every seed, all at once. Returns "ok" or a failure's kind for each."""

    async def main():
        async with AsyncExitStack() as stack:
            retry, calls = RetryPolicy(attempts, first_delay=0), []
            for backend in backends:
                llm = LLM(backend, store or CallStore(None), retry, cap)
                await stack.enter_async_context(llm)
                asked = (Request((ChatMessage("user", "?"),), Sampling(), seed) for seed in seeds)
                calls += map(llm.complete, asked)
            return await asyncio.gather(*calls, return_exceptions=True)

    return ["ok" if isinstance(end, Completion) else end.kind for end in asyncio.run(main())]


@pytest.mark.parametrize("seed", range(20))
def test_clients_that_share_a_cap_never_pass_it_whatever_fails(seed):
    luck = random.Random(seed)
    outcomes = [REPLY, REPLY, BusyError, UnreachableError, TransientError, TimedOutError]
    backends = [Billing(name, luck.choices(outcomes, k=30)) for name in ("agents", "judge")]
    cap = CallCap(luck.randrange(40))
    ends = run(backends, range(20), cap)
    assert sum(backend.billed for backend in backends) == cap.spent == cap.limit
    assert {"over_budget"} <= {*ends} <= {"ok", "over_budget"}


def test_a_cap_that_just_suffices_fails_nothing_though_the_server_is_busy():
    assert run([Billing("m", [BusyError] * 9)], range(5), CallCap(5)) == ["ok"] * 5


def test_stored_and_shared_calls_are_free():
    store = CallStore(None)
    assert run([Billing("m", [])], [0, 0, 1], CallCap(2), store) == ["ok"] * 3
    assert run([Billing("m", [])], [0, 1, 2], CallCap(0), store) == ["ok", "ok", "over_budget"]


@pytest.mark.parametrize("limit", [8, 9])
def test_the_call_that_tests_for_an_outage_counts(limit):
    with LoopbackServer(lambda body: error(500) if body["max_tokens"] > 1 else "Hi") as server:
        backend = Server(server.url, MODEL, concurrency=1).backend()
        run([backend], range(9), CallCap(limit), attempts=1)
    assert len(server.requests) == limit
    assert server.requests[-1]["max_tokens"] == (1 if limit == 9 else 1000)

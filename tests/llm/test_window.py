"""Servers with a queue, on a clock that skips every wait."""

import asyncio
import json
from collections import Counter
from itertools import count
from random import Random

import pytest
from loopback import completion
from skipping import run_skipping

from e2cam.errors import E2camError
from e2cam.llm.calls import ChatMessage, Request, Sampling
from e2cam.llm.client import LLM
from e2cam.llm.endpoint import Endpoint, Response
from e2cam.llm.server import Server
from e2cam.llm.store import CallStore

REPLY = Response(200, json.dumps(completion("42").body).encode())


class Queueing:
    """It stands in for HTTP. Its replicas each report half of the queue."""

    def __init__(self, slots, seconds, reports=True, admits=None, hangs=lambda arrival: False):
        self.slots, self.seconds, self.reports = slots, seconds, reports
        self.admits, self.hangs = admits, hangs
        self.pool, self.luck, self.arrivals = asyncio.Semaphore(slots), Random(0), count()
        self.held = self.running = 0
        self.asked, self.seen = Counter(), []  # the latter has the calls held at each reply

    async def post(self, path, body):
        self.asked[body["seed"]] += 1
        if self.admits is not None and self.held >= self.admits:
            return Response(429, b"Busy")
        if self.hangs(next(self.arrivals)):
            await asyncio.Event().wait()
        self.held += 1
        try:
            async with self.pool:
                self.running += 1
                await asyncio.sleep(self.seconds * self.luck.uniform(0.5, 1.5))
                self.running -= 1
                self.seen.append(self.held)
        finally:
            self.held -= 1
        return REPLY

    async def get(self, path):
        gauges = {"running": self.running, "waiting": self.held - self.running}
        lines = [
            f'vllm:num_requests_{name}{{engine="{i}",model_name="m"}} {(calls + i) // 2}.0'
            for name, calls in (gauges | {"waiting_by_reason": 999}).items()
            for i in (0, 1)
        ]
        return Response(200, "\n".join(lines).encode() if self.reports else b"")

    @property
    def middle(self):
        return self.seen[len(self.seen) // 3 : len(self.seen) // 2]


@pytest.fixture
def send(monkeypatch):
    def send(server, calls, jobs=1, **options):
        """Returns the seconds that it took."""
        monkeypatch.setattr(Endpoint, "post", server.post)
        monkeypatch.setattr(Endpoint, "get", server.get)

        async def job(seeds):
            backend = Server("http://127.0.0.1:1/v1", "m", **options).backend()
            async with LLM(backend, CallStore(None)) as llm:
                requests = (
                    Request((ChatMessage("user", "?"),), Sampling(), seed) for seed in seeds
                )
                await asyncio.gather(*map(llm.complete, requests))

        async def main():
            await asyncio.gather(*(job(range(first, calls, jobs)) for first in range(jobs)))
            return asyncio.get_running_loop().time()

        return run_skipping(main())

    return send


@pytest.mark.parametrize(("slots", "calls", "jobs"), [(2, 300, 1), (300, 3000, 1), (40, 1200, 4)])
def test_a_server_that_reports_its_queue_is_kept_full_and_the_queue_short(send, slots, calls, jobs):
    send(server := Queueing(slots, seconds=10), calls, jobs)
    assert slots <= min(server.middle) <= max(server.middle) <= 2 * slots + 4


@pytest.mark.parametrize(("options", "most"), [({"concurrency": 8}, 8), ({}, 64)])
def test_no_more_are_sent_than_the_user_or_a_silent_server_allows(send, options, most):
    send(server := Queueing(300, seconds=10, reports=bool(options)), 200, **options)
    assert max(server.seen) == most


def test_time_in_the_queue_is_no_timeout_and_a_slow_server_gets_fewer_calls(send):
    seconds = send(server := Queueing(2, seconds=100, reports=False), 300, concurrency=64)
    assert set(server.asked.values()) == {1}
    assert max(server.middle) < 32
    assert seconds < 300 * 100 / 2 / 0.9


def test_a_call_that_hangs_is_sent_again_while_the_others_are_answered(send):
    server = Queueing(4, seconds=100, hangs=lambda arrival: arrival == 0)
    send(server, 200, concurrency=4)
    assert server.asked[0] == 2
    assert server.asked.total() == 201
    assert server.seen.index(4, 10) < 100  # its slot came back long before the end


def test_a_server_that_turns_calls_away_gets_fewer_and_fails_none(send):
    send(server := Queueing(2, seconds=20, admits=2), 200, concurrency=64)
    assert len(server.seen) == 200


@pytest.mark.parametrize("fault", [{"hangs": lambda arrival: True}, {"admits": 0}])
def test_a_server_that_never_answers_stops_the_job_within_one_calls_attempts(send, fault):
    with pytest.raises(E2camError, match="seems to be down"):
        send(server := Queueing(2, seconds=1, **fault), 200, concurrency=64)
    assert list(server.asked.values()).count(8) == 1

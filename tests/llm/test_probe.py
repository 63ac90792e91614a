import asyncio
import re

import pytest
from skipping import run_skipping

from e2cam.errors import E2camError
from e2cam.llm.backend import Backend
from e2cam.llm.calls import ChatMessage, Completion, Request, Sampling
from e2cam.llm.client import LLM
from e2cam.llm.store import CallStore
from e2cam.runtime.forecast import probe
from e2cam.runtime.progress import call_progress


class Steady(Backend):
    """Takes five minutes to start. Then four calls at once each write ten tokens a second."""

    identity, concurrency = "steady", 4

    def __init__(self, lengths):
        self.lengths, self.asked, self.answered = lengths, [], []

    async def start(self):
        await asyncio.sleep(300)

    async def complete(self, request):
        self.asked.append(request.seed)
        tokens = self.lengths[request.affinity]
        await asyncio.sleep(tokens / 10)
        self.answered.append(request.seed)
        return Completion("abc" * tokens, "stop", 50, tokens)


def ask(seed):
    return Request((ChatMessage("user", "a" * 100),), Sampling(), seed, affinity="ab"[seed % 2])


def probed(backend, calls=400, then_finishes=False):
    """What the probe found, and how long it took after the server's start."""

    async def job(llm):
        await asyncio.gather(*(llm.complete(ask(seed)) for seed in range(calls)))

    async def main():
        async with LLM(backend, CallStore(None)) as llm:
            speed = await probe(llm, job(llm))
            if then_finishes:
                await job(llm)
        return speed, asyncio.get_running_loop().time() - 300

    return run_skipping(main())


def test_the_probe_foretells_lengths_and_time():
    speed, seconds = probed(Steady({"a": 10, "b": 30}))
    assert seconds < 120
    typical = [speed.typical_reply(tasks) for tasks in (["a"], ["b"], ["unseen"])]
    assert [(len(r.text), r.completion_tokens) for r in typical] == [(30, 10), (90, 30), (60, 20)]
    assert speed.prompt_tokens(ask(0)) == 50
    assert speed.seconds(400 * 50, 400 * 20) == pytest.approx(400 * 2 / 4, rel=0.03)


def test_the_job_goes_on_from_the_probes_calls():
    probed(backend := Steady({"a": 10, "b": 30}), then_finishes=True)
    assert sorted(backend.answered) == list(range(400))


def test_a_job_that_ends_sooner_is_timed_too():
    speed, _ = probed(Steady({"a": 10, "b": 10}), calls=40)
    assert speed.seconds(40 * 50, 40 * 10) == pytest.approx(10, rel=0.1)


def test_a_slow_servers_calls_in_flight_are_waited_for_and_never_sent_again():
    speed, seconds = probed(backend := Steady({"a": 5000, "b": 5000}))
    assert (sorted(backend.answered), seconds) == ([0, 1, 2, 3], pytest.approx(500, abs=0.1))
    assert speed.seconds(8 * 50, 8 * 5000) == pytest.approx(1000, rel=0.01)
    probed(backend := Steady({"a": 5000, "b": 5000}), calls=8, then_finishes=True)
    assert sorted(backend.asked) == list(range(8))


def test_the_time_left_does_not_count_the_servers_start(monkeypatch, capsys):
    async def main():
        monkeypatch.setattr("rich.console.monotonic", asyncio.get_running_loop().time)
        async with (
            LLM(Steady({"a": 10, "b": 10}), None) as llm,
            call_progress("Stage", llm.usage, 400, None),
        ):
            await asyncio.gather(*(llm.complete(ask(seed)) for seed in range(400)))

    run_skipping(main())
    left = re.findall(r"0:(\d\d):(\d\d) left", capsys.readouterr().err)
    assert [60 * int(m) + int(s) for m, s in left] == pytest.approx([70, 40, 10], abs=3)


def test_a_fault_of_the_set_up_is_raised():
    class Broken(Steady):
        async def start(self):
            raise E2camError("No GPU.")

    with pytest.raises(E2camError, match="No GPU"):
        probed(Broken({}))

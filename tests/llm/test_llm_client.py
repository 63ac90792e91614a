import asyncio
import gc
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest
from skipping import run_skipping

from e2cam.errors import E2camError
from e2cam.llm.backend import Backend, BusyError, CallFailedError, TransientError, UnreachableError
from e2cam.llm.calls import ChatMessage, Completion, Request, Sampling
from e2cam.llm.client import LLM, RetryPolicy, Usage
from e2cam.llm.slots import Slots
from e2cam.llm.store import CallStore, call_key
from e2cam.runtime.concurrency import for_each, let_others_pass

REPLY = Completion("42", "stop", 10, 5, 3)
QUICK = RetryPolicy(3, first_delay=0)


def ask(seed=0):
    return Request((ChatMessage("user", "6 × 7?"),), Sampling(), seed)


class Scripted(Backend):
    """Gives its outcomes in turn, and then repeats the last. Calls wait until `gate` is set."""

    identity = "scripted"

    def __init__(self, *outcomes, concurrency=4, start_error=None):
        self.outcomes = outcomes or (REPLY,)
        self.concurrency = concurrency
        self.start_error = start_error
        self.starts = self.closes = self.calls = self.active = self.peak = 0
        self.called = asyncio.Event()
        self.gate = asyncio.Event()
        self.gate.set()

    async def start(self):
        self.starts += 1
        await asyncio.sleep(0)
        if self.start_error:
            raise self.start_error

    async def close(self):
        self.closes += 1

    async def complete(self, request):
        outcome = self.outcomes[min(self.calls, len(self.outcomes) - 1)]
        self.calls += 1
        self.active += 1
        self.peak = max(self.peak, self.active)
        self.called.set()
        await asyncio.sleep(0)
        await self.gate.wait()
        self.active -= 1
        if isinstance(outcome, Exception):
            raise outcome
        return outcome


def run(backend, seeds=(0,), store=None, retry=QUICK):
    async def main():
        async with LLM(backend, store or CallStore(None), retry) as llm:
            calls = (llm.complete(ask(seed)) for seed in seeds)
            return await asyncio.gather(*calls, return_exceptions=True), llm.usage

    return asyncio.run(main())


async def hold(llm, backend, seeds):
    """Start the calls, and return once the first is held at the back end."""
    backend.gate.clear()
    calls = [asyncio.create_task(llm.complete(ask(seed))) for seed in seeds]
    await backend.called.wait()
    return calls


def test_a_call_wanted_twice_at_once_is_sent_once():
    backend = Scripted()
    replies, usage = run(backend, [0, 0, 1])
    assert replies == [REPLY] * 3
    assert backend.calls == 2
    assert usage == Usage(sent=2, hits=1, prompt_tokens=20, completion_tokens=10, cached_tokens=6)


def test_a_stored_rerun_never_starts_the_back_end():
    store, backend = CallStore(None), Scripted()
    run(Scripted(), store=store)
    assert run(backend, store=store) == ([REPLY], Usage(hits=1))
    assert (backend.starts, backend.closes) == (0, 1)


def test_the_pool_is_filled_and_never_exceeded():
    backend = Scripted(concurrency=4)
    run(backend, range(30))
    assert (backend.starts, backend.peak) == (1, 4)


def test_cancelling_one_waiter_harms_no_other():
    async def main():
        backend = Scripted()
        async with LLM(backend, CallStore(None)) as llm:
            first, second = await hold(llm, backend, [0, 0])
            first.cancel()
            backend.gate.set()
            assert await second == REPLY
        assert backend.calls == 1

    asyncio.run(main())


def test_an_abandoned_call_is_stored_if_sent_and_dropped_if_queued():
    async def main():
        backend, store = Scripted(concurrency=1), CallStore(None)
        async with LLM(backend, store) as llm:
            for call in await hold(llm, backend, [0, 1]):
                call.cancel()
            backend.gate.set()
        assert store.get(call_key("scripted", ask(0))) == REPLY
        assert backend.calls == 1

    asyncio.run(main())


def test_an_error_in_the_job_closes_the_back_end_without_waiting():
    backend = Scripted()

    async def main():
        async with LLM(backend, CallStore(None)) as llm:
            await hold(llm, backend, range(10))
            raise LookupError

    with pytest.raises(LookupError):
        asyncio.run(main())
    assert backend.closes == 1


def test_passing_faults_are_retried():
    replies, usage = run(Scripted(TransientError("busy"), UnreachableError("gone"), REPLY))
    assert replies == [REPLY]
    assert (usage.sent, usage.retries) == (1, 2)


def test_a_call_that_keeps_failing_fails_alone():
    backend = Scripted(*[TransientError("busy")] * 3, REPLY, concurrency=1)
    (failure, reply), _ = run(backend, [0, 1])
    assert (failure.kind, reply) == ("unavailable", REPLY)


@pytest.mark.parametrize(
    "fault", [TransientError("503"), UnreachableError("no"), E2camError("key")]
)
def test_a_fault_of_the_set_up_stops_the_job_with_one_error(fault):
    backend = Scripted(fault)
    errors, _ = run(backend, range(500))
    assert all(isinstance(error, E2camError) for error in errors[8:])
    assert len(set(errors[8:])) == 1
    assert backend.calls < 50


def test_a_failed_start_is_not_repeated():
    backend = Scripted(start_error=E2camError("no GPU"))
    errors, _ = run(backend, range(5))
    assert errors == [backend.start_error] * 5
    assert (backend.starts, backend.calls, backend.closes) == (1, 0, 1)


def test_a_caller_that_gives_up_during_the_start_leaves_no_other_waiting():
    class Slow(Scripted):
        endpoint = "endpoint"

        async def start(self):
            await asyncio.sleep(300)

    async def main():
        async with LLM(Slow(), None) as llm, asyncio.timeout(400):
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(llm.endpoint(), 10)
            return await llm.complete(ask())

    assert run_skipping(main()) == REPLY


def test_the_wait_before_a_retry_honours_retry_after(monkeypatch):
    waits, sleep = [], asyncio.sleep
    monkeypatch.setattr(asyncio, "sleep", lambda seconds: waits.append(seconds) or sleep(0))
    run(Scripted(TransientError("slow down", retry_after=45), REPLY))
    assert max(waits) == 45


def test_a_long_wait_is_announced_once_for_all_the_calls_that_wait(monkeypatch, warnings):
    sleep = asyncio.sleep
    monkeypatch.setattr(asyncio, "sleep", lambda seconds: sleep(0))
    run(Scripted(BusyError("Slow down.", retry_after=1), REPLY))
    assert warnings() == []
    run(Scripted(*[BusyError("Slow down.", retry_after=120)] * 4, REPLY), range(4))
    assert warnings() == ["Slow down. Waiting 120 seconds to try again, as the server asks."]


def test_delays_grow_vary_and_are_bounded():
    policy = RetryPolicy()
    assert policy.delay(1) <= 1 < policy.delay(3) < policy.delay(5000) <= 30
    assert len({policy.delay(1) for _ in range(10)}) > 1
    assert policy.delay(1, retry_after=1e9) <= 601


def test_a_reply_cut_off_with_some_text_is_returned():
    (reply,), usage = run(Scripted(Completion("It is", "length", 10, 2)))
    assert reply.cut_off
    assert usage.cut_off == 1


def test_a_reply_cut_off_while_thinking_fails_and_is_paid_for_once():
    store, thought = CallStore(None), Completion("", "length", 10, 5, reasoning="Hmm")
    for sent in (1, 0):
        (error,), usage = run(Scripted(thought), store=store)
        assert (error.kind, usage.sent) == ("cut_off", sent)
        assert "llm.sampling.max_tokens" in str(error)


@pytest.mark.parametrize(
    ("outcome", "kind"),
    [
        (Completion(" \n", "stop", 10, 1), "empty"),
        (CallFailedError("overflow", "long"), "overflow"),
    ],
)
def test_a_failed_call_is_asked_again_only_by_a_rerun(outcome, kind):
    store, backend = CallStore(None), Scripted(outcome)
    (error,), _ = run(backend, store=store)
    assert (error.kind, backend.calls) == (kind, 1)
    assert run(Scripted(), store=store)[0] == [REPLY]


@pytest.mark.parametrize(
    ("name", "value"),
    [("temperature", -1), ("top_p", 0), ("top_k", -2), ("min_p", 2), ("max_tokens", 0)],
)
def test_impossible_sampling_is_refused_by_its_key(name, value):
    with pytest.raises(E2camError, match=f"llm.sampling.{name}"):
        Sampling(**{name: value})


@pytest.mark.parametrize("name", ["temperature", "top_p", "top_k", "min_p", "max_tokens"])
@pytest.mark.parametrize("value", [None, "1"])
def test_sampling_that_is_no_number_is_refused_by_name(name, value):
    with pytest.raises(E2camError, match=f"{name} must be a number.*, not {value!r}. Leave it"):
        Sampling(**{name: value})


def test_another_jobs_lock_holds_back_replies_and_their_slots_but_not_the_loop(tmp_path):
    theirs = '{"text":"theirs","finish_reason":"stop","prompt_tokens":1,"completion_tokens":1}'

    async def main(store, other_job):
        backend = Scripted(concurrency=2)
        store.put(call_key("scripted", ask(9)), REPLY)
        other_job.execute("BEGIN EXCLUSIVE")
        other_job.execute("INSERT INTO calls VALUES (?, ?)", (call_key("scripted", ask()), theirs))
        async with LLM(backend, store) as llm:
            calls = [asyncio.create_task(llm.complete(ask(seed))) for seed in range(5)]
            await asyncio.sleep(0.05)
            assert await llm.complete(ask(9)) == REPLY
            assert (backend.calls, any(call.done() for call in calls)) == (2, False)
            other_job.execute("COMMIT")
            return [reply.text for reply in await asyncio.gather(*calls)]

    with (
        closing(CallStore(tmp_path)) as store,
        closing(sqlite3.connect(tmp_path / "calls.sqlite", isolation_level=None)) as other_job,
    ):
        assert asyncio.run(main(store, other_job)) == ["theirs", "42", "42", "42", "42"]


def order_of_calls(tasks, width, can_wait=""):
    """Each task is two chains of three calls, and there is one slot."""
    served = []

    class Recording(Scripted):
        async def complete(self, request):
            served.append(request.affinity)
            for _ in range(20):  # long enough for the last reply's next call to queue
                await asyncio.sleep(0)
            return REPLY

    async def main():
        async with LLM(Recording(concurrency=1), CallStore(None)) as llm:

            async def chain(task, branch):
                for step in range(3):
                    await llm.complete(replace(ask(100 * ord(task) + branch + step), affinity=task))

            async def work(task):
                if task in can_wait:
                    let_others_pass()
                await asyncio.gather(chain(task, 0), chain(task, 10))

            await for_each(tasks, work, width)

    asyncio.run(main())
    return "".join(served)


def test_the_oldest_task_goes_first_until_the_last_ones_take_turns():
    thresholds = gc.get_threshold()
    order = order_of_calls("abcde", 3)
    assert gc.get_threshold() == thresholds
    assert order.startswith("aaaaaab")
    assert order.index("e") < order.rindex("d") - 2


def test_tasks_take_no_turns_while_more_are_at_work_than_the_width_now_is():
    widths = iter([9])
    assert "aaaaa" in order_of_calls("abcde", lambda: next(widths, 2))
    assert "aaaaa" not in order_of_calls("abcde", 9)


def test_a_task_lets_others_pass_only_at_the_end():
    assert order_of_calls("abcde", 3, can_wait="a") == order_of_calls("abcde", 3)
    assert order_of_calls("abc", 4, can_wait="a").endswith("aaaaa")
    assert not order_of_calls("abc", 4).endswith("aa")


def test_a_slot_handed_to_a_cancelled_call_passes_on():
    async def main():
        slots = Slots(1)
        async with slots:
            gone, handed, last = (asyncio.create_task(slots.__aenter__()) for _ in range(3))
            await asyncio.sleep(0)
            gone.cancel()
        handed.cancel()
        await asyncio.wait_for(last, 5)

    asyncio.run(main())


def test_more_items_begin_when_the_width_grows_though_none_has_ended():
    began = []

    async def work(item):
        began.append(asyncio.get_running_loop().time())
        await asyncio.sleep(100)

    run_skipping(for_each(range(6), work, lambda: 5 if began else 2))
    assert [round(time) for time in began] == [0, 0, 0, 0, 0, 100]

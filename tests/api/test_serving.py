"""`run` and `run_async` under many requests at once."""

import asyncio
import gc
import threading
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from dataclasses import replace

import pytest
from builders import SUM, Scripted, said, team_of, with_runner
from explaining import ADAPTIVE, Words, trained
from loopback import HANG, LoopbackServer, error

import e2cam
from e2cam import Agent, E2camError, Team
from e2cam.api.building import _own_way
from e2cam.explainer import policy
from e2cam.explainer.network import Network
from e2cam.graph.budget import parse_budget
from e2cam.labeling.e2.fast import FastOptions
from e2cam.llm.backend import CallFailedError
from e2cam.llm.calls import ChatMessage, Completion, Request, Sampling
from e2cam.llm.slots import call_rank
from e2cam.pruners.adaptive import AdaptiveStrategy
from e2cam.runtime.run import RunSpec
from e2cam.runtime.threads import computed, serving_loop
from e2cam.tasks.grading import answers as reading

VOTING = team_of("abc", decider="vote")
WHOLE = "E0+N0"
OVERFLOW = error(400, "This model's maximum context length is 10 tokens")


@pytest.fixture(scope="module")
def explainer(tmp_path_factory):
    labeler = FastOptions(repetitions=1, joint=False).labeler("sums", "scripted", Sampling(), 0)
    tasks = [replace(SUM, id=str(n), question=f"Sum {n}") for n in range(20)]

    async def label(runner):
        return [await labeler.label(task, VOTING, runner) for task in tasks]

    labels = with_runner(Scripted(lambda request: f"Answer: {4 + request.seed % 2}"), label)
    brief = {"trainer": {"max_epochs": 1}}
    folder = tmp_path_factory.mktemp("serving")
    trained(labels, ADAPTIVE.changed(**brief)).save(folder)
    return e2cam.load_explainer(folder, trust_code=True)


def llm_of(server, **more):
    return e2cam.Server(server.url, server.model, **more)


def speaker(body):
    return body["messages"][0]["content"].partition("\n")[0].split()[-1]


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.001)


@pytest.mark.parametrize("callers", ["tasks", "threads"])
def test_requests_share_one_bound_and_its_connections(explainer, monkeypatch, callers):
    """No reply comes until every request has begun. The server has a thread for each connection."""
    count, pruned, connections, all_in = 12, [], set(), threading.Event()
    prune = explainer._trained.prune

    def counted(*arguments):
        pruned.append(threading.current_thread())
        if len(pruned) == count:
            all_in.set()
        return prune(*arguments)

    def respond(body):
        connections.add(threading.current_thread())
        assert all_in.wait(30)
        return "Answer: 4"

    def ask(call, n):
        return call(VOTING, f"Sum {n}", llm_of(server, concurrency=2), budget=WHOLE)

    async def gathered():
        return await asyncio.gather(*(ask(explainer.run_async, n) for n in range(count)))

    monkeypatch.setattr(explainer._trained, "prune", counted)
    with LoopbackServer(respond) as server, ThreadPoolExecutor(count) as threads:
        if callers == "tasks":
            answers = asyncio.run(gathered())
        else:
            answers = list(threads.map(ask, [explainer.run] * count, range(count)))
    assert [answer.answer for answer in answers] == ["4"] * count
    assert (len(server.requests), len(connections), len(set(pruned))) == (3 * count, 2, 1)


@pytest.mark.parametrize("job", ["run", "evaluate"])
def test_the_network_and_the_encoder_run_on_no_event_loop(explainer, monkeypatch, job):
    loops = {"embed": set(), "forward": set()}

    def watch(owner, name):
        call = getattr(owner, name)

        def watched(*arguments):
            loops[name].add(asyncio._get_running_loop())
            return call(*arguments)

        monkeypatch.setattr(owner, name, watched)

    watch(Words, "embed")
    watch(Network, "forward")
    task, llm = e2cam.make_task(f"What does {job} add up to?", 4), e2cam.Simulated()
    if job == "run":
        explainer.run(VOTING, task, llm, budget="A30")
    else:
        e2cam.evaluate(explainer, VOTING, [task], llm, budget="A30", out="e", repeats=1)
    assert loops == {"embed": {None}, "forward": {None}}


@pytest.mark.parametrize(
    ("team", "budget"),
    [
        (VOTING, WHOLE),
        (team_of("abc"), WHOLE),
        (team_of("abc", "a~b b~c c~a", decider="vote", rounds=2), WHOLE),
        (VOTING, "A30"),
        (VOTING, "A60+S1"),
    ],
)
def test_the_other_voters_answer_where_one_fails(explainer, team, budget):
    first = {}

    def respond(body):
        is_first = first.setdefault("asked", speaker(body)) == speaker(body)
        return OVERFLOW if is_first else "Answer: 4"

    with LoopbackServer(respond) as server:
        answer = explainer.run(team, "Sum", llm_of(server, price=e2cam.Price(1, 1)), budget=budget)
    assert (answer.answer, list(answer.failed), answer.money) == ("4", [first["asked"]], None)
    assert "does not fit" in answer.failed[first["asked"]]
    assert first["asked"] not in {name for s in answer.steps for name in (s.agent, *s.read)}
    assert not any(f"({first['asked']})" in str(body["messages"]) for body in server.requests)


@pytest.mark.parametrize(
    ("team", "failing", "budget", "calls"),
    [
        (VOTING, "abc", WHOLE, 3),
        (VOTING, "abc", "A30", 3),
        (team_of("abc"), "abc", WHOLE, 3),  # the decider is not left to answer alone
        (team_of("ab", "ab").pinning(["a"]), "a", WHOLE, 1),
        (replace(team_of("ab", "ab"), output="b"), "a", WHOLE, 1),
    ],
)
def test_a_request_fails_without_an_agent_that_it_needs(explainer, team, failing, budget, calls):
    with (
        LoopbackServer(lambda b: OVERFLOW if speaker(b) in failing else "Answer: 4") as server,
        pytest.raises(E2camError, match=r"gave no answer\. The prompt does not fit"),
    ):
        explainer.run(team, "Sum", llm_of(server), budget=budget)
    assert len(server.requests) == calls


def test_a_measurement_never_does_without_a_voter(explainer):
    def script(request):
        if len(backend.requests) == 1:
            raise CallFailedError("overflow", "Too long.")
        return "Answer: 4"

    run, adaptive = (
        RunSpec(VOTING, SUM, ()),
        AdaptiveStrategy(explainer._trained, parse_budget("A30")),
    )
    for measure in (lambda runner: runner.measure(run), lambda runner: adaptive.run(run, runner)):
        with pytest.raises(CallFailedError, match="Too long"):
            with_runner(backend := Scripted(script), measure)


def test_a_long_service_keeps_nothing_of_its_requests(explainer):
    def alive():
        kinds = policy.Policy, Completion
        return sum(type(thing) in kinds for thing in gc.get_objects())

    async def serve(llm):
        slow = asyncio.create_task(explainer.run_async(VOTING, "Slow", llm, budget=WHOLE))
        await until(lambda: len(server.requests) == 3)
        before = alive()
        for n in range(20):
            assert (await explainer.run_async(VOTING, f"New {n}", llm, budget="A30")).answer == "4"
        assert alive() - before < 10
        assert not slow.done()
        slow.cancel()

    with LoopbackServer(lambda body: HANG if "Slow" in str(body) else "Answer: 4") as server:
        asyncio.run(serve(llm_of(server)))


def test_one_requests_fault_fails_no_other(explainer):
    stranger = Team([replace(VOTING.agents[0], model="unknown")], decider="vote")
    may_reply = threading.Event()

    def respond(body):
        assert may_reply.wait(30)
        return "Answer: 4"

    async def serve(llm):
        slow = asyncio.create_task(explainer.run_async(VOTING, "Slow", llm, budget=WHOLE))
        await until(lambda: len(server.requests) == 3)
        with pytest.raises(E2camError, match="does not serve 'unknown'"):
            await explainer.run_async(stranger, "Sum", llm, budget=WHOLE)
        may_reply.set()
        return await slow

    with LoopbackServer(respond) as server:
        assert asyncio.run(serve(llm_of(server))).answer == "4"


def test_the_steps_of_an_exported_team_share_the_bound():
    connections = set()

    def respond(body):
        connections.add(threading.current_thread())
        return "Answer: 4"

    async def three_steps(ask):
        chat = (ChatMessage("user", "Hi"),)
        await asyncio.gather(*(ask(Request(chat, Sampling(), seed)) for seed in range(3)))

    with LoopbackServer(respond) as server:
        hold = threading.Event()  # so that all three have begun before one ends
        serving_loop().call_soon_threadsafe(hold.wait, 30)

        async def main():
            steps = asyncio.create_task(
                three_steps(_own_way(VOTING, llm_of(server, concurrency=1)))
            )
            for _ in range(5):
                await asyncio.sleep(0)
            hold.set()
            await steps

        asyncio.run(main())
    assert (len(server.requests), len(connections)) == (3, 1)


def test_the_oldest_request_is_computed_first():
    order, hold = [], threading.Event()

    async def job(rank, *work):
        call_rank.set(lambda: rank)
        await computed(*work)

    async def main():
        jobs = asyncio.gather(job(0, hold.wait, 30), *(job(n, order.append, n) for n in (3, 1, 2)))
        await asyncio.sleep(0)
        hold.set()
        await jobs

    asyncio.run(main())
    assert order == [1, 2, 3]


def test_served_replies_are_not_remembered_by_the_reader_of_answers(explainer):
    before = reading._remembered.cache_info().misses
    with LoopbackServer(lambda body: f"Seed {body['seed']}, so the answer is Paris.") as server:
        assert explainer.run(VOTING, "Sum", llm_of(server), budget=WHOLE).reply
    assert reading._remembered.cache_info().misses == before


def test_full_collections_are_put_off_only_while_a_request_is_served(explainer):
    before, during = gc.get_threshold(), []
    with LoopbackServer(lambda body: during.append(gc.get_threshold()) or "Answer: 4") as server:
        explainer.run(VOTING, "Sum", llm_of(server), budget=WHOLE)
    assert (set(during), gc.get_threshold()) == ({(*before[:2], 1000)}, before)


def test_a_policy_remembers_only_so_many_states(explainer, monkeypatch):
    monkeypatch.setattr(policy, "_STATES", 5)
    own = explainer._trained.policy(VOTING, "Asked again and again")
    for n in range(10):
        own.decide(said("a", "4", "Answer: 4", 10, n), 0.5)
    assert len(own._seen) == 5


def test_a_function_runs_on_its_callers_loop_and_ends_with_its_request(explainer):
    user, seen, ended = ContextVar("user"), [], []

    async def tool(turn):
        seen.append((user.get(), asyncio.get_running_loop()))
        try:
            await asyncio.Event().wait()
        finally:
            ended.append(user.get())

    team = Team([Agent("a", "Tool", function=e2cam.versioned(tool, 1))], decider="vote")

    async def ask(name):
        user.set(name)
        await explainer.run_async(team, "The same question", budget=WHOLE)

    async def serve():
        first, second = (asyncio.create_task(ask(name)) for name in ("x", "y"))
        await until(lambda: len(seen) == 2)
        assert set(seen) == {(name, asyncio.get_running_loop()) for name in "xy"}
        first.cancel()
        await until(lambda: ended)
        assert (ended, second.done()) == (["x"], False)

    asyncio.run(serve())

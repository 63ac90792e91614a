import asyncio
import threading
from contextlib import ExitStack
from itertools import count
from pathlib import Path

import pytest
from loopback import MODEL, RESET, LoopbackServer, error

from e2cam.cli.main import main as e2cam
from e2cam.errors import E2camError
from e2cam.llm.calls import ChatMessage, Request, Sampling
from e2cam.llm.client import LLM, RetryPolicy
from e2cam.llm.server import Server
from e2cam.llm.store import CallStore

SEEDS = count()


@pytest.fixture
def serve(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-ours")
    monkeypatch.setattr("e2cam.llm.server_group._PROBING", RetryPolicy(max_delay=0.01))
    with ExitStack() as servers:
        yield lambda *respond, **options: servers.enter_context(LoopbackServer(*respond, **options))


def connect(*servers, attempts=1):
    group = Server([server.url for server in servers], MODEL, concurrency=2).backend()
    return LLM(group, CallStore(None), RetryPolicy(attempts, first_delay=0))


async def ask(llm, tasks):
    """A new call for each letter, which names its task."""
    requests = (
        Request((ChatMessage("user", t),), Sampling(), next(SEEDS), affinity=t) for t in tasks
    )
    return "".join(reply.text for reply in await asyncio.gather(*map(llm.complete, requests)))


def run(tasks, *servers, **options):
    async def main():
        async with connect(*servers, **options) as llm:
            return await ask(llm, tasks)

    return asyncio.run(main())


def test_tasks_are_spread_evenly_and_each_stays_on_one_server(serve):
    servers = [serve(lambda body, name=name: name) for name in "123"]
    assert run("abcdef" * 4, *servers) == "123123" * 4


def test_a_stalled_server_fills_only_its_own_slots_and_gets_no_new_tasks(serve):
    release = threading.Event()
    stalled, quick = serve(lambda body: release.wait() and "1"), serve(lambda body: "2")

    async def main():
        async with connect(stalled, quick) as llm:
            waiting = asyncio.create_task(ask(llm, "a" * 9))
            try:
                while len(stalled.requests) < 2:
                    await asyncio.sleep(0.01)
                assert await asyncio.wait_for(ask(llm, "bcdefg"), 30) == "222222"
                assert (llm.concurrency, len(stalled.requests)) == (4, 2)
            finally:
                release.set()
            assert await waiting == "1" * 9

    asyncio.run(main())


def test_tasks_leave_a_dead_server_and_return_with_it(serve, warnings):
    def die(body):
        first.stop()
        return RESET

    first, second = serve(lambda body: "1"), serve(lambda body: "2")

    async def main():
        async with connect(first, second) as llm, asyncio.timeout(30):
            assert await ask(llm, "ab") == "12"
            first.respond = die
            assert await ask(llm, "aaaaab") == "222222"
            assert llm.usage.sent == 8
            serve(lambda body: "1", port=first.port)
            while await ask(llm, "ab") != "12":
                await asyncio.sleep(0.01)

    asyncio.run(main())
    (warning,) = warnings()
    assert first.url in warning


def test_a_server_that_lists_models_but_fails_calls_gets_none_until_it_replies(serve):
    broken, sound = serve(lambda body: error(500)), serve(lambda body: "2")

    async def main():
        async with connect(broken, sound, attempts=4) as llm, asyncio.timeout(30):
            assert await ask(llm, "aaaab") == "22222"
            retries, seen = llm.usage.retries, len(broken.requests)
            while len(broken.requests) < seen + 3:
                assert await ask(llm, "a") == "2"
            assert llm.usage.retries == retries
            broken.respond = lambda body: "1"
            while await ask(llm, "a") != "1":
                await asyncio.sleep(0.01)

    asyncio.run(main())


def test_a_busy_server_keeps_its_tasks(serve):
    answers = iter([*[error(429)] * 3, "1"])
    assert run("a", serve(lambda body: next(answers)), serve(), attempts=4) == "1"


def test_only_the_loss_of_all_servers_stops_the_job(serve, warnings):
    late, other = serve(), serve(lambda body: "2")
    late.stop()

    async def main():
        async with connect(late, other, attempts=3) as llm:
            assert await ask(llm, "abc") == "222"
            (warning,) = warnings()
            assert f"Cannot connect to {late.url}" in warning
            other.stop()
            await ask(llm, "ad")

    with pytest.raises(E2camError, match="seems to be down"):
        asyncio.run(main())
    with pytest.raises(E2camError, match=f"No server answers.*{late.url}.*{other.url}"):
        run("a", late, other)


@pytest.mark.parametrize(
    ("fault", "words"),
    [({"api_key": "sk-theirs"}, "refused the API key"), ({"model": "other"}, "does not serve")],
)
def test_a_wrong_key_or_model_on_any_server_stops_the_job_at_once(serve, fault, words):
    sound, wrong = serve(), serve(**fault)
    with pytest.raises(E2camError, match=f"{wrong.url} {words}"):
        run("a", sound, wrong)
    assert sound.requests == []


def test_a_url_given_twice_is_refused(serve):
    with pytest.raises(E2camError, match="more than once"):
        connect(*[serve()] * 2)


def test_the_command_takes_a_list_and_records_no_credentials(serve, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    servers = [serve(lambda body: f"{body['seed']}. Answer: A") for _ in range(2)]
    urls = ",".join(server.url.replace("//", "//ann:secret@") for server in servers)
    job = "dataset=synthetic limit=2 topology=chain topology.agents=2 labeler=paper out=out"
    e2cam(f"label llm=server llm.base_url=[{urls}] llm.model={MODEL} {job}".split())
    assert [len(server.requests) for server in servers] == [30, 30]
    record = Path("out/label.yaml").read_text()
    assert (servers[1].url in record, "secret" in record) == (True, False)

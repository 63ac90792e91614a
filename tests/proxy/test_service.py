"""`e2cam serve`: what it forwards, ties, counts and refuses."""

import asyncio
import gc
import json

import pytest
from aiohttp import ClientPayloadError, ClientSession, web
from loopback import MODEL, LoopbackServer
from programs import POET, REPORTER, SOLVER, Model, question
from proxying import PRICE, ask, chat, in_loop, serving, team_of, trio
from yarl import URL

import e2cam
from e2cam.proxy import http
from e2cam.proxy.transcript import Transcript, keeping
from e2cam.workflows.serve import ServeSettings, serve


def blind_trio(question, url):
    """The reporter is tied to its run only by the replies that it quotes."""
    verse, work = ask(url, POET, question), ask(url, SOLVER, question)
    return ask(url, REPORTER, f"What is 0? {verse} {work}")


@pytest.fixture(scope="module")
def teams():
    with LoopbackServer(Model()) as server:
        return {f: asyncio.run(team_of(f, server)) for f in (trio, blind_trio)}


@pytest.fixture
def team(teams):
    return teams[trio]


async def say(client, url, *arguments):
    async with client.post(f"{url}/chat/completions", json=chat(*arguments)) as reply:
        return (await reply.json())["choices"][0]["message"]["content"]


@pytest.mark.parametrize(
    ("path", "sent"),
    [
        ("chat/completions", json.dumps(chat(POET, "é?", stream=True), indent=3).encode()),
        ("chat/completions?api-version=1", json.dumps(chat("Stranger", "x")).encode()),
        ("chat/completions", b'{"messages": [7]}'),
        ("responses", b"\xff"),
    ],
)
@pytest.mark.parametrize("status", [200, 429, 500])
@in_loop
async def test_requests_and_replies_pass_byte_for_byte(team, path, sent, status):
    seen, headers = [], {"Retry-After": "7", "X-Request-Id": "1", "Content-Type": "text/odd"}

    async def upstream(request):
        seen.append((request.path_qs, await request.read(), request.headers))
        return web.Response(body=b" {odd} \xff", status=status, headers=headers)

    async with (
        http.listening(upstream) as url,
        serving(team, f"{url}/v1") as (proxy, _),
        ClientSession(headers={"X-Own": "1", "authorization": "Bearer dummy"}) as client,
        client.post(f"{proxy}/{path}", data=sent) as reply,
    ):
        assert (reply.status, await reply.read()) == (status, b" {odd} \xff")
        assert {name: reply.headers[name] for name in headers} == headers
    ((got_path, got, got_headers),) = seen
    assert (got_path, got, got_headers["X-Own"]) == (f"/v1/{path}", sent, "1")
    assert got_headers.getall("Authorization") == ["Bearer the-upstream-key"]


@in_loop
async def test_a_stream_arrives_as_it_is_written_and_breaks_where_it_broke(team):
    arrived = asyncio.Event()

    async def upstream(request):
        response = web.StreamResponse()
        if not arrived.is_set():
            await response.prepare(request)
            await response.write(b"data: {}\n\n")
        await arrived.wait()
        request.transport.close()
        return response

    async with (
        ClientSession() as client,
        http.listening(upstream) as url,
        serving(team, f"{url}/v1") as (proxy, _),
    ):
        reply = await client.post(f"{proxy}/chat/completions", json=chat(POET, "x", stream=True))
        assert await reply.content.readany() == b"data: {}\n\n"
        arrived.set()
        with pytest.raises(ClientPayloadError):
            await reply.read()
        assert (await client.get(f"{proxy}/models")).status == 502


@in_loop
async def test_shadow_changes_nothing_and_estimates_the_saving(team):
    model, totals, counted = Model(), {}, {}
    with LoopbackServer(model) as server:
        for shadow in (True, False):
            model.counted.clear()
            gate = keeping(team.without(["poet"]))
            async with serving(team, server.url, gate, shadow=shadow) as (proxy, _):
                assert await asyncio.to_thread(trio, question(3), proxy) == "Answer: 21"
                async with (
                    ClientSession() as client,
                    client.get(URL(proxy).with_path("/metrics")) as r,
                ):
                    lines = (await r.text()).splitlines()
            totals[shadow] = {x.split()[0]: float(x.split()[1]) for x in lines if x[0] != "#"}
            counted[shadow] = [model.counted[kind] for kind in ("input", "output", "cached")]
            assert totals[shadow]["e2cam_money_total"] == pytest.approx(PRICE.of(*counted[shadow]))
            assert totals[shadow]["e2cam_calls_total"] == model.counted["calls"] == 2 + shadow
        through_shadow = server.requests[:3]
        trio(question(3), server.url)
        assert server.requests[-3:] == through_shadow
    saved = sum(counted[True][:2]) - sum(counted[False][:2])
    assert totals[True]["e2cam_avoidable_tokens_total"] == pytest.approx(saved, rel=0.1)


@pytest.mark.parametrize("function", [trio, blind_trio])
@in_loop
async def test_200_runs_at_once_are_never_mixed(teams, function):
    """Every question is asked twice. The gate sees only replies that this very run was given."""
    team, replies, seen = teams[function], iter(range(10**6)), []

    async def upstream(request):
        text = f"Reply number {next(replies)} of the day, and so on and so forth."
        return web.json_response({"choices": [{"message": {"content": text}}]})

    async def gate(so_far, agent, heard):
        if agent == "reporter":
            seen.append([call.reply.text for call in so_far])
        return heard

    async def run(client, url, n):
        said = [await say(client, url, role, question(n // 2)) for role in (POET, SOLVER)]
        framed = f"Problem: {question(n // 2)}\nVerse: {said[0]}\nWork: {said[1]}"
        await say(client, url, REPORTER, framed if function is trio else " ".join(said))
        return said

    async with (
        http.listening(upstream) as url,
        serving(team, f"{url}/v1", gate) as (proxy, _),
        ClientSession() as client,
    ):
        assert sorted(await asyncio.gather(*(run(client, proxy, n) for n in range(200)))) == sorted(
            seen
        )


@pytest.mark.parametrize(("bound", "value"), [("_MOST_RUNS", 3), ("_MOST_CHARACTERS", 1500)])
@in_loop
async def test_old_runs_are_forgotten(team, monkeypatch, bound, value):
    monkeypatch.setattr(f"e2cam.proxy.service.{bound}", value)
    with LoopbackServer(Model()) as server:
        async with serving(team, server.url) as (proxy, _), ClientSession() as client:
            for n in range(1000, 1012):
                await say(client, proxy, POET, question(n))
            gc.collect()
            held = {t.question for t in gc.get_objects() if Transcript in type(t).__mro__}
    assert held & set(map(question, range(1000, 1012))) == set(map(question, range(1009, 1012)))


@in_loop
async def test_a_fault_in_judging_changes_nothing_and_logs_no_prompt(team, warnings):
    async def broken(so_far, agent, heard):
        raise ValueError(f"cannot read {question(3)}")

    with LoopbackServer(Model()) as server:
        async with serving(team, server.url, broken) as (proxy, service):
            assert await asyncio.to_thread(trio, question(3), proxy) == "Answer: 21"
    assert service.totals["unjudged_requests"] == 3
    assert warnings() == ["A request passed unchanged, after a ValueError."]


@in_loop
async def test_keys_browsers_paths_and_sizes_are_checked(team, monkeypatch):
    monkeypatch.setattr(http, "MOST_BYTES", 1000)
    monkeypatch.delenv("OPENAI_API_KEY")

    async def status(url, data=None, **headers):
        url = URL(url, encoded=True)
        async with client.request("POST" if data else "GET", url, data=data, headers=headers) as r:
            return r.status

    async def unsized():
        yield b" " * 2000

    with LoopbackServer(api_key="secret") as server:
        async with ClientSession() as client, serving(team, server.url) as (proxy, _):
            assert await status(f"{proxy}/models", Authorization="Bearer secret") == 200
            assert await status(f"{proxy}/models", Origin="https://example.org") == 403
            assert (
                await status(f"{proxy}/%2e%2e/health") == await status(f"{proxy}/../health") == 404
            )
            for data in (b" " * 2000, unsized()):
                assert await status(f"{proxy}/chat/completions", data) == 413
        async with ClientSession() as client, serving(team, server.url, key="secret") as (proxy, _):
            metrics = proxy.replace("v1", "metrics")
            assert await status(metrics) == await status(metrics, Authorization="Bearer x") == 401
            assert await status(metrics, Authorization="Bearer secret") == 200
            # Our own key is never passed on, so the server gets none.
            assert await status(f"{proxy}/models", Authorization="Bearer secret") == 401


def test_any_address_but_loopback_needs_a_key():
    llm = e2cam.Server("http://127.0.0.1:1/v1", MODEL)
    with pytest.raises(e2cam.E2camError, match="E2CAM_SERVE_KEY"):
        serve(ServeSettings(explainer="absent", llm=llm, host="0.0.0.0"), None)

"""Small programs for the proxy's tests, and an endpoint that needs no explainer."""

import asyncio
import json
from contextlib import asynccontextmanager
from functools import wraps
from urllib.request import Request, urlopen

from loopback import MODEL
from programs import POET, REPORTER, SOLVER, question

import e2cam
from e2cam.graph.function import Function
from e2cam.llm.client import LLM
from e2cam.llm.store import CallStore
from e2cam.proxy.http import listening
from e2cam.proxy.program import Program
from e2cam.proxy.running import surveyed
from e2cam.proxy.service import Service
from e2cam.proxy.transcript import keeping
from e2cam.runtime.runner import Runner

PRICE = e2cam.Price(2, 8, cached=0.5)
ONCE = {"repetitions": 1, "joint": False}
QUICK = {
    "encoder": {"_target_": "explaining.Words"},
    "model": {"width": 16},
    "trainer": {"max_epochs": 20},
    "data": {"cache_dir": None},
}


def tasks(count, first=10):
    return [e2cam.make_task(question(n), 7 * n, id=n) for n in range(first, first + count)]


def chat(system, *texts, **more):
    messages = [
        text if isinstance(text, dict) else {"role": "user", "content": text} for text in texts
    ]
    first = [{"role": "system", "content": system}] if system else []
    return {"model": MODEL, "messages": first + messages} | more


def ask(url, system, *texts, path="chat/completions", headers={}, timeout=None, **more):  # noqa: B006
    data = json.dumps(chat(system, *texts, **more)).encode()
    with urlopen(Request(f"{url}/{path}", data, headers), timeout=timeout) as reply:
        return json.load(reply)["choices"][0]["message"]["content"]


def trio(question, url):
    verse, work = ask(url, POET, question), ask(url, SOLVER, question)
    return ask(url, REPORTER, f"Problem: {question}\nVerse: {verse}\nWork: {work}")


def program(function, **settings):
    return Program(Function("program", "1", function), **settings)


@asynccontextmanager
async def runner_on(url):
    async with LLM(e2cam.Server(url, MODEL).backend(), CallStore(None)) as llm:
        yield Runner(llm, e2cam.Sampling(), None, model=MODEL, prices={None: PRICE, MODEL: PRICE})


async def team_of(function, server, count=3):
    async with runner_on(server.url) as runner:
        return await surveyed(program(function), tasks(count), 0, runner)


@asynccontextmanager
async def serving(team, url, gate=None, **settings):
    """Gives the base URL and the service. With no gate, nothing is pruned."""

    async def gate_of(question):
        return gate or keeping(team)

    async with runner_on(url) as runner:
        service = Service(team, gate_of, runner, **settings)
        async with listening(service.handle) as own:
            yield f"{own}/v1", service


def in_loop(test):
    """For an async test."""
    return wraps(test)(lambda *args, **fixtures: asyncio.run(test(*args, **fixtures)))

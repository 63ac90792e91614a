"""A stand-in for a model's server: so many slots behind a queue, which only sleep.

It runs in a process of its own, so that its work is not counted as the client's.
"""

import asyncio
import hashlib
import json
import socket
import subprocess
import sys
import time
from collections import Counter, OrderedDict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from random import Random
from urllib.parse import urlsplit

from aiohttp import web

from e2cam.errors import E2camError
from e2cam.llm.window import most_connections

MODEL = "paced"
_BACKLOG = 4096
_SENTENCE = "Each step follows from the one before it, so the sum is easy to check. "
_SENTENCES, _SPREAD = 8, 0.4  # in the median reply, and the deviation of their logarithm
_READING = 0.1  # the time to read a character, over the time to write one
_BLOCK, _BLOCKS_PER_SLOT = 64, 100  # of the prefix cache, in characters


@contextmanager
def paced_server(slots: int, latency: float, like_a_gpu: bool = False) -> Iterator[str]:
    """Yields its URL. It ends when its input closes, so it never outlives this process."""
    command = [sys.executable, "-m", __name__, json.dumps([slots, latency, like_a_gpu])]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        assert server.stdout is not None
        if not (url := server.stdout.readline().decode().strip()):
            raise E2camError("The benchmark's server did not start. Its error is above.")
        yield url


def tally(url: str) -> Counter[str]:
    """So far: `most_at_once`, the `busy_seconds` of all slots, and calls `answered_twice`."""
    with closing(HTTPConnection(urlsplit(url).netloc)) as connection:
        connection.request("GET", "/tally")
        return Counter(json.load(connection.getresponse()))


class _Paced:
    """Every reply takes `latency`, unless it is like a GPU.

    Then that is the time to write the median reply in a full batch. Replies vary in length, a
    lone one is written twice as fast, and reading takes time where the prefix cache misses.
    """

    def __init__(self, slots: int, latency: float, like_a_gpu: bool) -> None:
        self.slots, self.latency, self.like_a_gpu = slots, latency, like_a_gpu
        self.pool, self.held, self.running = asyncio.Semaphore(slots), 0, 0
        self.tally = {"most_at_once": 0, "busy_seconds": 0.0, "answered_twice": 0}
        self.answered: set[bytes] = set()
        self.blocks = OrderedDict[int, None]()  # the least recently used first

    async def chat(self, request: web.Request) -> web.Response:
        body = await request.read()
        prompt = "".join(message["content"] for message in json.loads(body)["messages"])
        mark = hashlib.sha256(body).digest()  # no two replies are equal, so no later calls merge
        length = Random(mark).lognormvariate(0, _SPREAD * self.like_a_gpu)
        prose = _SENTENCE * round(_SENTENCES * length)
        text = f"Attempt {mark.hex()[:16]}. {prose}\nAnswer: {'ABCD'[mark[-1] % 4]}"
        self.held += 1
        self.tally["most_at_once"] = max(self.tally["most_at_once"], self.held)
        try:
            async with self.pool:
                cached = await self._generate(prompt, length)
        finally:  # as in vLLM, a call ends if its client leaves
            self.held -= 1
        self.tally["answered_twice"] += mark in self.answered
        self.answered.add(mark)
        usage = {
            "prompt_tokens": len(prompt) // 4,
            "completion_tokens": len(text) // 4,
            "prompt_tokens_details": {"cached_tokens": cached // 4},
        }
        choice = {"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
        return web.json_response({"choices": [choice], "usage": usage})

    async def metrics(self, request: web.Request) -> web.Response:
        gauges = {"running": self.running, "waiting": self.held - self.running}
        return web.Response(text="".join(f"vllm:num_requests_{k} {n}\n" for k, n in gauges.items()))

    async def report(self, request: web.Request) -> web.Response:
        return web.json_response(self.tally)

    async def _generate(self, prompt: str, length: float) -> int:
        self.running += 1
        began, cached, work = time.monotonic(), 0, 1.0
        if self.like_a_gpu:
            cached = self._cached(prompt)
            reading = _READING * (len(prompt) - cached) / len(_SENTENCE * _SENTENCES)
            work = (length + reading) * (1 + self.running / self.slots) / 2
        try:
            await asyncio.sleep(self.latency * work)
        finally:
            self.running -= 1
        self.tally["busy_seconds"] += time.monotonic() - began
        return cached

    def _cached(self, prompt: str) -> int:
        """How many of its first characters are known. Afterwards all are."""
        keys = [hash(prompt[:end]) for end in range(_BLOCK, len(prompt), _BLOCK)]
        known = next((i for i, key in enumerate(keys) if key not in self.blocks), len(keys))
        for key in reversed(keys):  # so that a prompt's end is forgotten before its beginning
            self.blocks[key] = self.blocks.pop(key, None)
        while len(self.blocks) > _BLOCKS_PER_SLOT * self.slots:
            self.blocks.popitem(last=False)
        return known * _BLOCK


async def _serve(server: _Paced) -> None:
    app = web.Application()
    app.router.add_post("/v1/chat/completions", server.chat)
    app.router.add_get("/metrics", server.metrics)
    app.router.add_get("/tally", server.report)
    runner = web.AppRunner(app, access_log=None, handler_cancellation=True)
    await runner.setup()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        await web.SockSite(runner, listener, backlog=_BACKLOG).start()
        print(f"http://127.0.0.1:{listener.getsockname()[1]}/v1", flush=True)
        await asyncio.to_thread(sys.stdin.read)
        await runner.cleanup()


if __name__ == "__main__":
    most_connections()  # raises the limit on open files
    asyncio.run(_serve(_Paced(*json.loads(sys.argv[1]))))

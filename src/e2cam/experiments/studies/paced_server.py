"""A stand-in for a model's server: so many slots, each of which takes so long for a reply.

It runs in a process of its own, so that its work is not counted as the client's.
"""

import asyncio
import hashlib
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from urllib.parse import urlsplit

from aiohttp import web

from e2cam.errors import E2camError

MODEL = "paced"
_BACKLOG = 4096
_PROSE = "Each step follows from the one before it, so the sum is easy to check. " * 8


@contextmanager
def paced_server(slots: int, latency: float) -> Iterator[str]:
    """Yields its URL. It ends when its input closes, so it never outlives this process."""
    command = [sys.executable, "-m", __name__, str(slots), str(latency)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        assert server.stdout is not None
        if not (url := server.stdout.readline().decode().strip()):
            raise E2camError("The benchmark's server did not start. Its error is above.")
        yield url


def most_at_once(url: str) -> int:
    """The most calls that the server has held at one time."""
    with closing(HTTPConnection(urlsplit(url).netloc)) as connection:
        connection.request("GET", "/most")
        return int(connection.getresponse().read())


async def _serve(slots: int, latency: float) -> None:
    pool, held, most = asyncio.Semaphore(slots), 0, 0

    async def chat(request: web.Request) -> web.Response:
        nonlocal held, most
        most = max(most, held := held + 1)
        body = await request.read()
        async with pool:
            await asyncio.sleep(latency)
        held -= 1
        return web.json_response(_completion(body))

    async def report(request: web.Request) -> web.Response:
        return web.json_response(most)

    app = web.Application()
    app.router.add_post("/v1/chat/completions", chat)
    app.router.add_get("/most", report)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=latency)
    await runner.setup()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        await web.SockSite(runner, listener, backlog=_BACKLOG).start()
        print(f"http://127.0.0.1:{listener.getsockname()[1]}/v1", flush=True)
        await asyncio.to_thread(sys.stdin.read)
        await runner.cleanup()


def _completion(request: bytes) -> dict[str, object]:
    """No two requests get the same reply, so no later calls merge."""
    mark = hashlib.sha256(request).digest()
    text = f"Attempt {mark.hex()[:16]}. {_PROSE}\nAnswer: {'ABCD'[mark[-1] % 4]}"
    return {
        "choices": [{"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": len(request) // 4, "completion_tokens": len(text) // 4},
    }


if __name__ == "__main__":
    asyncio.run(_serve(int(sys.argv[1]), float(sys.argv[2])))

"""Listening as an OpenAI-style endpoint, and passing a request on as it is."""

import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress

from aiohttp import web

from e2cam.errors import E2camError
from e2cam.llm.backend import TransientError
from e2cam.llm.endpoint import Endpoint
from e2cam.proxy.chat import Chat, Json

LOOPBACK = "127.0.0.1"
_AGENT_HEADER = "X-E2cam-Agent"
MOST_BYTES = 32 << 20  # of a request, and of a reply that is read
# These describe one connection, or an encoding that aiohttp undoes.
_NOT_PASSED = {
    *("host", "connection", "keep-alive", "te", "trailer", "upgrade", "expect"),
    *("proxy-authorization", "transfer-encoding", "content-length", "content-encoding"),
    *("accept-encoding", _AGENT_HEADER.lower()),
}
_SILENT = logging.Logger("e2cam.proxy.http", logging.CRITICAL)  # aiohttp's errors quote requests


@asynccontextmanager
async def listening(
    handle: Callable[[web.Request], Awaitable[web.StreamResponse]],
    host: str = LOOPBACK,
    port: int = 0,
    grace: float = 0.01,
) -> AsyncIterator[str]:
    """Gives its URL. At the end, requests in flight get `grace` seconds."""
    app = web.Application(client_max_size=MOST_BYTES)
    app.router.add_route("*", "/{path:.*}", handle)
    server = web.AppRunner(
        app, access_log=None, logger=_SILENT, handler_cancellation=True, shutdown_timeout=grace
    )
    await server.setup()
    try:
        await web.TCPSite(server, host, port, backlog=1024).start()
    except OSError as error:
        raise E2camError(f"Cannot listen at host={host} port={port}: {error.strerror}.") from None
    try:
        yield f"http://{f'[{host}]' if ':' in host else host}:{server.addresses[0][1]}"
    finally:
        await server.cleanup()


def path_under(root: str, request: web.Request) -> str:
    """Refuses one that leads anywhere else on the server, which would get our key."""
    if not request.rel_url.raw_path.startswith(f"{root}/") or ".." in request.path:
        raise web.HTTPNotFound(text="Use the whole base URL, which ends in /v1.")
    return request.rel_url.raw_path.removeprefix(f"{root}/")


async def read(request: web.Request, path: str) -> tuple[bytes, Chat | None]:
    data, agent = await request.read(), request.headers.get(_AGENT_HEADER)
    with suppress(ValueError):
        return data, Chat(data, agent) if path == "chat/completions" else None
    return data, None


def refusal(status: int, message: str) -> web.Response:
    return web.json_response({"error": {"message": message}}, status=status)


def answer(chat: Chat, completion: Json) -> web.Response:
    body, content_type = chat.served(completion)
    return web.Response(body=body, content_type=content_type)


async def forward(
    request: web.Request,
    path: str,
    data: bytes,
    endpoint: Endpoint,
    on_reply: Callable[[bytes], None] | None = None,
    hides_key: bool = True,
) -> web.StreamResponse:
    """Each piece goes out as it comes. `on_reply` has the whole before the program can act."""
    headers = dict(_passed(request.headers, "authorization" * hides_key))
    path += request.rel_url.raw_query_string and f"?{request.rel_url.raw_query_string}"
    response, reply = web.StreamResponse(), bytearray()
    try:
        async with endpoint.relay(request.method, path, data, headers) as upstream:
            response.set_status(upstream.status, upstream.reason)
            response.headers.extend(_passed(upstream.headers))
            await response.prepare(request)
            async for piece in upstream.content.iter_any():
                if on_reply and upstream.status == 200 and len(reply) < MOST_BYTES:
                    reply += piece
                    if upstream.content.at_eof() or reply[-16:].rstrip().endswith(b"[DONE]"):
                        on_reply(bytes(reply))
                        on_reply = None
                await response.write(piece)
            if on_reply and upstream.status == 200:
                on_reply(bytes(reply))
    except TransientError as error:
        if not response.prepared:
            return refusal(502, str(error))
        if request.transport:  # so that half a reply does not pass for a whole one
            request.transport.close()
    return response


def _passed(headers: Mapping[str, str], *hidden: str) -> list[tuple[str, str]]:
    return [(k, v) for k, v in headers.items() if k.lower() not in (*_NOT_PASSED, *hidden)]

"""An OpenAI-compatible server on loopback, whose replies and faults a test chooses.

    with LoopbackServer(lambda body: "The answer is 4.") as server:
        ...  # call server.url, with the model server.model
    assert server.requests[0]["seed"] == 7

The callback gets the request's body, in the connection's own thread. It returns the reply's text,
a `Response` (see `completion` and `error`), `RESET` or `HANG`.
"""

import contextlib
import json
import socket
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

MODEL = "loopback-model"
RESET = object()  # closes the connection without an answer
HANG = object()  # says nothing until the server stops


@dataclass(frozen=True)
class Response:
    body: object  # bytes are sent as they are, and anything else as JSON
    status: int = 200
    headers: dict = field(default_factory=dict)


def completion(
    content, finish_reason="stop", *, prompt_tokens=10, completion_tokens=5, cached=0, **message
):
    choice = {
        "index": 0,
        "message": {"role": "assistant", "content": content, **message},
        "finish_reason": finish_reason,
    }
    usage = {
        "prompt_tokens": prompt_tokens,
        "completion_tokens": completion_tokens,
        "prompt_tokens_details": {"cached_tokens": cached},
    }
    return Response({"object": "chat.completion", "choices": [choice], "usage": usage})


def error(status, message="Something went wrong", *, retry_after=None, **fields):
    headers = {} if retry_after is None else {"Retry-After": str(retry_after)}
    return Response({"error": {"message": message, **fields}}, status, headers)


class LoopbackServer:
    """`requests` holds the chat bodies received. A text reply counts a token for each word."""

    def __init__(
        self, respond=lambda body: "Hello.", *, model=MODEL, others=(), api_key=None, port=0
    ):
        self.respond = respond
        self.model, self.models = model, [model, *others]
        self.api_key = api_key
        self.weights = {}  # by model, what else the list of models says of it
        self.requests = []
        self._http = _Http(("127.0.0.1", port), _Handler)
        self._http.owner = self
        self._stopped = threading.Event()
        self._connections = set()
        self.port = self._http.server_address[1]
        self.url = f"http://127.0.0.1:{self.port}/v1"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.stop()

    def stop(self):
        """Go down as a dead server does, with every open connection."""
        self._http.shutdown()
        self._http.server_close()
        self._stopped.set()  # only now, so that a call which hung finds the port closed
        for connection in list(self._connections):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def _route(self, path, authorization, body):
        path = path.partition("?")[0]
        if path == "/health":
            return Response(b"")
        if self.api_key and authorization != f"Bearer {self.api_key}":
            return error(401, f"Incorrect API key: {authorization}")
        if path == "/v1/models":
            listed = [{"id": name, **self.weights.get(name, {})} for name in self.models]
            return Response({"object": "list", "data": listed})
        if path != "/v1/chat/completions":
            return Response({"detail": "Not Found"}, 404)
        self.requests.append(body)
        if body["model"] not in self.models:
            return error(404, f"The model `{body['model']}` does not exist.")
        answer = self.respond(body)
        if isinstance(answer, str):
            words = sum(len(message["content"].split()) for message in body["messages"])
            return completion(
                answer, prompt_tokens=max(words, 1), completion_tokens=len(answer.split())
            )
        if answer is HANG:
            self._stopped.wait()
            return RESET
        return answer


class _Http(ThreadingHTTPServer):
    request_queue_size = 1024


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        connections = self.server.owner._connections
        connections.add(self.connection)
        with contextlib.suppress(ConnectionError):  # the client may have been killed
            super().handle()
        connections.discard(self.connection)

    def do_POST(self):
        length = int(self.headers.get("Content-Length", 0))
        sent = self.rfile.read(length)
        response = RESET
        if len(sent) == length:
            body = json.loads(sent or "null")
            response = self.server.owner._route(self.path, self.headers["Authorization"], body)
        if response is RESET:
            self.close_connection = True
            return
        data = response.body
        data = data if isinstance(data, bytes) else json.dumps(data).encode()
        self.send_response(response.status)
        headers = {"Content-Type": "application/json", "Content-Length": len(data)}
        for name, value in (headers | response.headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST

    def log_message(self, *args):
        pass

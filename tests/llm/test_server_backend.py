import asyncio
import json
import logging
import os
import socketserver
import ssl
import subprocess
import threading
import time
import traceback
from base64 import b64encode
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from http.client import parse_headers
from unittest.mock import patch

import pytest
from loopback import HANG, MODEL, RESET, LoopbackServer, Response, completion, error

from e2cam.errors import E2camError
from e2cam.llm.backend import CallFailedError, TransientError
from e2cam.llm.calls import ChatMessage, Completion, Request, Sampling
from e2cam.llm.client import LLM, RetryPolicy
from e2cam.llm.protocol import parse_retry_after
from e2cam.llm.server import Server
from e2cam.llm.store import CallStore

KEY = "sk-not-a-real-key"
SCHEMA = '{"type": "object", "properties": {"why": {}, "answer": {}}}'


def ask(seed=7, **sampling):
    return Request((ChatMessage("user", "6 × 7?"),), Sampling(**sampling), seed)


def connect(url, model=MODEL, api_key=None, **options):
    with patch.dict(os.environ, OWN_KEY=api_key or ""):
        backend = Server(url, model, api_key_env="OWN_KEY", **options).backend()
    return LLM(backend, CallStore(None), RetryPolicy(2, first_delay=0))


def call(url, request=None, **options):
    async def main():
        async with connect(url, **options) as llm:
            return await llm.complete(request or ask())

    return asyncio.run(main())


def reply_to(response, request=None, **options):
    with LoopbackServer(lambda body: response) as server:
        return call(server.url, request, **options)


def test_the_seed_and_every_setting_are_sent():
    with LoopbackServer() as server:
        call(server.url)
        call(server.url, extensions=False)
    standard = {
        "model": MODEL,
        "messages": [{"role": "user", "content": "6 × 7?"}],
        "seed": 7,
        "temperature": 0.7,
        "top_p": 0.8,
        "max_tokens": 1000,
    }
    extensions = {"top_k": 20, "min_p": 0.0, "chat_template_kwargs": {"enable_thinking": False}}
    assert server.requests == [standard | extensions, standard]


@pytest.mark.parametrize("extensions", [True, False])
def test_a_schema_is_sent_with_its_properties_in_order(extensions):
    with LoopbackServer() as server:
        call(server.url, replace(ask(), schema=SCHEMA), extensions=extensions)
    sent = server.requests[0]["response_format"]
    assert (sent["type"], sent["json_schema"]["strict"]) == ("json_schema", True)
    assert json.dumps(sent["json_schema"]["schema"]) == SCHEMA


@pytest.mark.parametrize(
    "refusal",
    [
        error(400, "This response_format type is unavailable now"),
        error(422, "The provided JSON schema contains features not supported"),
        error(501, "Structured outputs are not implemented"),
    ],
)
def test_a_server_that_refuses_schemas_stops_the_job(refusal):
    with pytest.raises(E2camError, match=r"follow a JSON Schema.*llm=vllm"):
        reply_to(refusal, replace(ask(), schema=SCHEMA))


def test_usage_is_the_servers():
    response = completion("    return 42", prompt_tokens=30, completion_tokens=4, cached=16)
    assert reply_to(response) == Completion("    return 42", "stop", 30, 4, 16)


@pytest.mark.parametrize(
    "response",
    [
        completion("\n\n42", reasoning="Hmm"),
        completion("42", reasoning_content="Hmm"),
        completion("<think>\nHmm\n</think>\n\n42"),
        completion("Hmm</think>42"),
        completion("<thinking>Hmm</thinking>42"),
        completion("<thought>Hmm</thought>42"),
        completion("<seed:think>Hmm</seed:think>42"),
        completion("[THINK]Hmm[/THINK]42"),
        completion("◁think▷Hmm◁/think▷42"),
        completion(
            "<|channel|>analysis<|message|>Hmm<|end|><|start|>assistant"
            "<|channel|>final<|message|>42"
        ),
    ],
)
def test_thinking_is_kept_apart_from_the_answer(response):
    reply = reply_to(response, ask(thinking=True))
    assert (reply.reasoning, reply.text) == ("Hmm", "42")


def test_a_null_error_is_none():
    assert reply_to(Response(completion("42").body | {"error": None})).text == "42"


def test_an_answer_may_mention_the_thinking_tags():
    text = "Strip <think> and </think> first."
    assert reply_to(text).text == text


@pytest.mark.parametrize("reason", ["length", "repetition"])
def test_an_unfinished_answer_is_marked(reason):
    assert reply_to(completion("It is", reason)).cut_off


@pytest.mark.parametrize(
    ("response", "kind"),
    [
        (completion(None, "length", reasoning="Hmm"), "cut_off"),
        (completion("<think>Hmm, 41", "length"), "cut_off"),
        (completion("Hmm, 41", "length"), "cut_off"),
        (completion("[THINK]Hmm, 41", "length"), "cut_off"),
        (completion(None, reasoning="Hmm"), "cut_off"),
        (completion("", reasoning_content="Hmm"), "cut_off"),
        (completion([{"type": "thinking", "thinking": "Hmm"}]), "cut_off"),
        (completion(None, refusal="I cannot help"), "rejected"),
        (completion(""), "empty"),
        (completion(None), "unavailable"),
        (completion(None, "content_filter"), "rejected"),
        (error(400, "Not on this topic"), "rejected"),
        (error(400, "This model's maximum context length is 9. Lower max_tokens"), "overflow"),
        (error(400, "The prompt is longer than the maximum model length of 9"), "overflow"),
        (Response({"message": "The model's context length is only 9"}, 400), "overflow"),
        (error(500, type="exceed_context_size_error"), "overflow"),
    ],
)
def test_a_fault_of_one_call_has_its_kind(response, kind):
    with pytest.raises(CallFailedError) as caught:
        reply_to(response, ask(thinking=True))
    assert caught.value.kind == kind


@pytest.mark.parametrize(
    "fault",
    [
        error(429, retry_after=0),
        error(500),
        error(503),
        RESET,
        Response(b"<html>Bad gateway</html>", headers={"Content-Type": "text/html"}),
        Response(b'{"choices": [{"mess'),
        Response(completion("41").body | {"choices": []}),
        completion(None),
        completion("41", "abort"),
        Response(completion("41").body | {"error": {"code": 502, "message": "Upstream died"}}),
        Response({"choices": [{"error": {"message": "Lost"}, "finish_reason": "error"}]}),
    ],
)
def test_a_passing_fault_is_retried(fault):
    answers = iter([fault, "42"])
    with LoopbackServer(lambda body: next(answers)) as server:
        assert call(server.url).text == "42"
    assert len(server.requests) == 2


def test_a_hang_names_the_timeout():
    with pytest.raises(CallFailedError, match=r"llm\.timeout"):
        reply_to(HANG, timeout=0.05)


def test_retry_after_reaches_the_client():
    with pytest.raises(CallFailedError) as caught:
        reply_to(error(429, retry_after=0.01))
    assert isinstance(caught.value.__cause__, TransientError)
    assert caught.value.__cause__.retry_after == 0.01


def test_retry_after_may_be_a_date_or_nonsense():
    assert parse_retry_after("Wed, 21 Oct 2015 07:28:00 GMT") == 0
    assert parse_retry_after("Fri, 01 Jan 2100 00:00:00 GMT") > 0
    assert parse_retry_after("soon") is parse_retry_after("nan") is None


@pytest.mark.parametrize(
    ("response", "fix"),
    [
        (error(400, "top_k must be at least 1"), "llm.omit.*llm.extensions=false"),
        (error(400, "max_tokens=9000 cannot be greater than max_model_len"), "llm.sampling"),
        (error(429, code="insufficient_quota"), "credit"),
    ],
)
def test_a_fault_of_the_set_up_names_its_fix(response, fix):
    with pytest.raises(E2camError, match=fix):
        reply_to(response)


def test_a_wrong_model_lists_the_served_ones():
    with LoopbackServer() as server, pytest.raises(E2camError, match=f"llm.model.*{MODEL}"):
        call(server.url, model="other")


def test_a_wrong_path_suggests_v1():
    with LoopbackServer() as server, pytest.raises(E2camError, match="ends in /v1"):
        call(server.url.removesuffix("/v1"))


@pytest.mark.parametrize("url", ["localhost:8000", "http://", "http://localhost:port/v1"])
def test_a_malformed_url_is_refused(url):
    with pytest.raises(E2camError, match=r"llm\.base_url"):
        connect(url)


def test_only_the_given_key_is_sent(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with LoopbackServer(api_key=KEY) as server:
        assert call(server.url, api_key=f"{KEY}\n").text
        with pytest.raises(E2camError, match=r"needs an API key.*llm\.api_key_env"):
            call(server.url)


@pytest.mark.parametrize("status", [400, 401, 404, 500])
def test_a_key_that_the_server_echoes_is_never_shown(status, caplog):
    caplog.set_level(logging.DEBUG)
    with pytest.raises((E2camError, CallFailedError)) as caught:
        reply_to(error(status, f"Bad key {KEY}"), api_key=KEY)
    assert KEY not in "".join(traceback.format_exception(caught.value)) + caplog.text


def test_a_server_that_was_never_up_is_not_retried():
    with LoopbackServer() as server:
        pass
    with pytest.raises(E2camError, match="Start the server"):
        call(server.url)


def test_a_server_that_stays_down_stops_the_job():
    async def main(server):
        async with connect(server.url) as llm:
            await llm.complete(ask(1))
            server.stop()
            await llm.complete(ask(2))

    with LoopbackServer() as server, pytest.raises(E2camError, match="seems to be down"):
        asyncio.run(main(server))


def test_a_server_that_dies_and_returns_loses_no_call():
    async def main(servers):
        first = servers.enter_context(LoopbackServer())
        backend = Server(first.url, MODEL).backend()
        async with LLM(backend, CallStore(None), RetryPolicy(1000, max_delay=0.01)) as llm:
            await llm.complete(ask(1))
            first.stop()
            waiting = asyncio.create_task(llm.complete(ask(2)))
            while llm.usage.retries < 2 and not waiting.done():
                await asyncio.sleep(0.01)
            servers.enter_context(LoopbackServer(lambda body: "Back.", port=first.port))
            return await waiting

    with ExitStack() as servers:
        assert asyncio.run(main(servers)).text == "Back."


@contextmanager
def raw_server(chunks, certificate=None):
    """Yields its port, and the first line and headers of each request. `chunks()` is the reply."""
    heard = []

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            line, headers = self.rfile.readline().decode(), parse_headers(self.rfile)
            self.rfile.read(int(headers.get("Content-Length", 0)))
            heard.append((line, headers))
            with suppress(OSError):
                self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")
                for chunk in chunks():
                    self.wfile.write(chunk)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server.server_address[1], heard
        finally:
            server.shutdown()


def forty_two():
    yield json.dumps(completion("42").body).encode()


def test_the_timeout_bounds_a_reply_that_trickles():
    def trickle():
        for _ in range(500):
            time.sleep(0.01)
            yield b" "
        yield from forty_two()

    with raw_server(trickle) as (port, _), pytest.raises(CallFailedError, match=r"llm\.timeout"):
        call(f"http://127.0.0.1:{port}/v1", timeout=0.1)


def test_a_huge_reply_is_refused_and_not_asked_for_again():
    with (
        raw_server(lambda: [b" " * 2**20] * 17) as (port, heard),
        pytest.raises(CallFailedError, match="more than 16 MB"),
    ):
        call(f"http://127.0.0.1:{port}/v1")
    assert len(heard) == 1


def test_credentials_in_the_url_are_sent_and_never_shown():
    with raw_server(forty_two) as (port, heard):
        url = f"http://ann:se%40cret@127.0.0.1:{port}/v1/?token=secret"
        call(url, api_key=KEY)
    ((line, headers),) = heard
    assert line.startswith("POST /v1/chat/completions?token=secret ")
    assert headers["Authorization"] == f"Basic {b64encode(b'ann:se@cret').decode()}"
    with pytest.raises(E2camError, match="Cannot connect") as caught:
        call(url)
    assert "cret" not in "".join(traceback.format_exception(caught.value))


def test_a_proxy_is_used_except_for_loopback(monkeypatch):
    with raw_server(forty_two) as (port, heard), LoopbackServer() as server:
        monkeypatch.setenv("http_proxy", f"http://ann:secret@127.0.0.1:{port}")
        monkeypatch.setenv("no_proxy", "")
        assert call(server.url).text == "Hello."
        monkeypatch.setattr("e2cam.llm.endpoint._LOOPBACK", ())
        assert call(server.url, api_key=KEY).text == "42"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        assert call(server.url).text == "Hello."
        monkeypatch.setenv("no_proxy", "")
        monkeypatch.setenv("http_proxy", f"socks5://ann:secret@127.0.0.1:{port}")
        with pytest.raises(E2camError, match=r"socks5://127.*HTTP_PROXY"):
            call(server.url)
    ((line, headers),) = heard
    assert line.startswith(f"POST {server.url}/chat/completions ")
    assert headers["Authorization"] == f"Bearer {KEY}"
    assert headers["Proxy-Authorization"] == f"Basic {b64encode(b'ann:secret').decode()}"


def test_a_certificate_is_checked_against_ssl_cert_file(tmp_path, monkeypatch):
    pem = tmp_path / "own.pem"
    request = "req -x509 -nodes -newkey rsa:2048 -subj /CN=own -addext subjectAltName=IP:127.0.0.1"
    command = ["openssl", *request.split(), "-keyout", "-"]
    pem.write_bytes(subprocess.run(command, capture_output=True, check=True).stdout)
    with raw_server(forty_two, pem) as (port, _):
        url = f"https://127.0.0.1:{port}/v1"
        with pytest.raises(E2camError, match="certificate verify failed"):
            call(url)
        monkeypatch.setenv("SSL_CERT_FILE", str(pem))
        assert call(url).text == "42"
        pem.unlink()
        with pytest.raises(E2camError, match="SSL_CERT_FILE"):
            call(url)

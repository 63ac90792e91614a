"""The endpoint that prunes live requests. Whatever it cannot judge, it forwards unchanged."""

import asyncio
import hmac
import json
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from aiohttp import web

from e2cam.graph.team import Team
from e2cam.llm.protocol import verbatim_reply
from e2cam.proxy import http
from e2cam.proxy.cast import recognised
from e2cam.proxy.chat import Chat, assembled
from e2cam.proxy.live_runs import LiveRun, LiveRuns
from e2cam.proxy.transcript import Exchange, Gate
from e2cam.runtime.runner import Runner

_BYTES_IN_FLIGHT = 16 * http.MOST_BYTES
_METRICS = {
    "requests": "Requests received",
    "unjudged_requests": "Requests forwarded unchanged, since their agent or run is not known",
    "skipped_calls": "Calls answered with the neutral line",
    "dropped_messages": "Messages taken out of requests",
    "calls": "Chat replies from the model",
    "uncounted_calls": "Those with no usage, as in a stream without include_usage",
    "unpriced_calls": "Those of a model with no price",
    "input_tokens": "Input tokens, the cached ones included",
    "cached_tokens": "Input tokens that the provider had cached",
    "output_tokens": "Output tokens",
    "money": "What those tokens cost",
    "avoidable_tokens": "With shadow=true, an estimate of the tokens that pruning would save",
    "avoidable_money": "What those tokens cost",
}
_log = logging.getLogger(__name__)


class Service:
    """`gate_of` judges a question once. With `shadow`, its verdicts are only counted."""

    def __init__(
        self,
        team: Team,
        gate_of: Callable[[str], Awaitable[Gate]],
        runner: Runner,
        key: str | None = None,
        shadow: bool = False,
    ) -> None:
        assert team.program
        self._team, self._frames = team, {frame.agent: frame for frame in team.program.frames}
        self._gate_of, self._runner, self._key, self._shadow = gate_of, runner, key, shadow
        self._runs, self._bytes, self._faults = LiveRuns(), 0, set[type]()
        self.totals = dict.fromkeys(_METRICS, 0.0)

    async def handle(self, request: web.Request) -> web.StreamResponse:
        sent = request.headers.get("Authorization", "").encode(errors="replace")
        if self._key and not hmac.compare_digest(sent, f"Bearer {self._key}".encode()):
            return http.refusal(401, "Give the key that `e2cam serve` was started with.")
        if not self._key and "Origin" in request.headers:  # any web page can call a loopback port
            return http.refusal(403, "A browser needs a key. Start `e2cam serve` with one.")
        if request.path == "/metrics":
            return web.Response(text=self.metrics())
        if (path := http.path_under("/v1/", request)) is None:
            return http.refusal(404, "Use a base URL that ends in /v1.")
        size = request.content_length or http.MOST_BYTES * request.can_read_body
        if size > http.MOST_BYTES:
            return http.refusal(413, f"A request may have {http.MOST_BYTES >> 20} MB at most.")
        if self._bytes + size > _BYTES_IN_FLIGHT:
            return http.refusal(503, "Too many large requests at once.", {"Retry-After": "1"})
        self._bytes += size
        try:
            data = await request.read()
            self._bytes, size = self._bytes - size + len(data), len(data)
            return await self._serve(request, path, data)
        finally:
            self._bytes -= size

    def metrics(self) -> str:
        """In the text format of Prometheus."""
        return "".join(
            f"# HELP {full} {_METRICS[name]}.\n# TYPE {full} counter\n{full} {total:.15g}\n"
            for name, total in self.totals.items()
            for full in [f"e2cam_{name}_total"]
        )

    async def _serve(self, request: web.Request, path: str, data: bytes) -> web.StreamResponse:
        chat, judged = None, None
        if path == http.CHAT:
            with suppress(ValueError):
                chat = Chat(data, request.headers.get(http.AGENT_HEADER))
        if chat and (judged := await self._judged(chat)):
            run, exchange = judged
            self._add(skipped_calls=exchange.is_skipped, dropped_messages=len(exchange.dropped))
            if exchange.is_skipped and not self._shadow:
                run.transcript.record(exchange, chat.neutral_reply())
                self._runs.update(run)
                self._add(requests=1)
                return http.answer(chat, chat.neutral_reply())
            if exchange.share_dropped and not self._shadow:
                data = json.dumps(chat.body).encode()
        self._add(requests=1, unjudged_requests=judged is None)
        host = self._runner.by_model.get(chat.model if chat else "", self._runner)
        endpoint = await host.llm.endpoint()
        on_reply = partial(self._note, chat, judged) if chat else None
        return await http.forward(request, path, data, endpoint, on_reply, bool(self._key))

    async def _judged(self, chat: Chat) -> tuple[LiveRun, Exchange] | None:
        try:
            agent = recognised(self._team, chat)
            if not (agent and (run := self._runs.run_of(chat, self._frames.get(agent.id)))):
                return None
            transcript = run.transcript
            run.gate = run.gate or asyncio.ensure_future(self._gate_of(transcript.question))
            gate = await asyncio.shield(run.gate)
            quotes = transcript.quotes(chat, agent.prompt != chat.system)
            exchange = transcript.begin(agent.id, quotes)
            await transcript.prune(exchange, chat, quotes, self._team, gate)
            return run, exchange
        except Exception as error:
            if type(error) not in self._faults:  # its message may quote the prompt
                self._faults.add(type(error))
                _log.warning("A request passed unchanged, after a %s.", type(error).__name__)
            return None

    def _note(self, chat: Chat, judged: tuple[LiveRun, Exchange] | None, body: bytes) -> None:
        try:
            completion = assembled(body) if chat.streams else json.loads(body)
            reply = verbatim_reply(json.dumps(completion).encode() if chat.streams else body)
            if judged:
                judged[0].transcript.record(judged[1], completion, reply)
                self._runs.update(judged[0])
        except Exception:  # the program may still make sense of it
            return self._add(calls=1, uncounted_calls=1)
        price = self._runner.prices.get(chat.model)
        read, written, cached = reply.prompt_tokens, reply.completion_tokens, reply.cached_tokens
        self._add(calls=1, uncounted_calls=not reply.is_counted, unpriced_calls=price is None)
        self._add(input_tokens=read, output_tokens=written, cached_tokens=cached)
        self._add(money=price.of(read, written, cached) if price else 0)
        if judged and self._shadow:
            is_skipped = judged[1].is_skipped
            share = is_skipped or judged[1].share_dropped
            saved = read * share, written * is_skipped, cached * share
            money = price.of(*saved) if price else 0
            self._add(avoidable_tokens=saved[0] + saved[1], avoidable_money=money)

    def _add(self, **amounts: float) -> None:
        for name, amount in amounts.items():
            self.totals[name] += amount

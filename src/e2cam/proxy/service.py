"""The endpoint that prunes live requests. Whatever it cannot judge, it forwards unchanged."""

import asyncio
import hmac
import json
import logging
from collections import Counter, OrderedDict
from collections.abc import Awaitable, Callable
from functools import cache, partial
from itertools import islice
from typing import Any

from aiohttp import web

from e2cam.graph.team import Team
from e2cam.llm.protocol import verbatim_reply
from e2cam.proxy import http
from e2cam.proxy.cast import question_in, recognised
from e2cam.proxy.chat import NEUTRAL, Chat, assembled
from e2cam.proxy.transcript import SHORT, Exchange, Gate, Transcript
from e2cam.runtime.runner import Runner

_MOST_RUNS, _MOST_CHARACTERS = 1000, 1 << 26  # past these, the run least recently used is forgotten
_MOST_CALLS = 500  # of one question, which may be asked all day
_BYTES_IN_FLIGHT = 16 * http.MOST_BYTES
_ANCHOR = 4  # words from the middle of a text, by which a request that quotes it is found
_warn_once = cache(logging.getLogger(__name__).warning)


class _LiveRun(Transcript):
    gate: asyncio.Future[Gate]
    anchors: list[tuple[str, ...]]  # the question's, and then each text's
    size = 0


class Service:
    """`gate_of` judges a question once. With `shadow`, its verdicts are only counted."""

    def __init__(
        self,
        team: Team,
        gate_of: Callable[[str], Awaitable[Gate]],
        runner: Runner,
        key: str = "",
        shadow: bool = False,
    ) -> None:
        assert team.program
        self._team, self._frames = team, {frame.agent: frame for frame in team.program.frames}
        self._gate_of, self._runner, self._key, self._shadow = gate_of, runner, key, shadow
        self._runs, self._characters, self._bytes = OrderedDict[str, _LiveRun](), 0, 0
        self._by_anchor: dict[tuple[str, ...], set[_LiveRun]] = {}
        self.totals: Any = Counter()  # money is no whole number

    async def handle(self, request: web.Request) -> web.StreamResponse:
        sent = request.headers.get("Authorization", "").encode(errors="replace")
        if self._key and not hmac.compare_digest(sent, f"Bearer {self._key}".encode()):
            return http.refusal(401, "Give the key that `e2cam serve` was started with.")
        if not self._key and "Origin" in request.headers:  # any web page can call a loopback port
            return http.refusal(403, "A browser needs a key. Start `e2cam serve` with one.")
        if request.path == "/metrics":
            lines = (f"e2cam_{name}_total {total:.15g}\n" for name, total in self.totals.items())
            return web.Response(text="".join(lines))
        size = min(request.content_length or 0, http.MOST_BYTES)
        if self._bytes > _BYTES_IN_FLIGHT:
            return http.refusal(503, "Too many large requests at once. Try again.")
        self._bytes += size
        try:
            data, chat = await http.read(request, path := http.path_under("/v1", request))
            self._bytes, size = self._bytes - size + len(data), len(data)
            return await self._serve(request, path, data, chat)
        finally:
            self._bytes -= size

    async def _serve(
        self, request: web.Request, path: str, data: bytes, chat: Chat | None
    ) -> web.StreamResponse:
        judged = await self._judged(chat) if chat else None
        self.totals.update(requests=1, unjudged_requests=judged is None)
        if chat and judged and not self._shadow:
            if judged[1].is_skipped:
                judged[0].record(judged[1], chat.neutral_reply())
                self._remember(judged[0])
                return http.answer(chat, chat.neutral_reply())
            data = json.dumps(chat.body).encode() if judged[1].dropped else data
        host = self._runner.by_model.get(chat.model if chat else "", self._runner)
        on_reply = partial(self._note, chat, judged) if chat else None
        endpoint = await host.llm.endpoint()
        return await http.forward(request, path, data, endpoint, on_reply, bool(self._key))

    async def _judged(self, chat: Chat) -> tuple[_LiveRun, Exchange] | None:
        try:
            if not (agent := recognised(self._team, chat)):
                return None
            question = question_in(chat, self._frames.get(agent.id))
            if not (run := self._runs.get(question or "") or self._quoted(chat, bool(question))):
                if not question:
                    return None
                run = self._runs[question] = _LiveRun(question, self._team)
                run.gate, run.anchors = asyncio.ensure_future(self._gate_of(question)), []
            self._remember(run)
            exchange = (await run.admit(chat, agent, await asyncio.shield(run.gate))).exchange
        except Exception as error:  # whose message may quote the prompt
            _warn_once("A request passed unchanged, after a %s.", type(error).__name__)
            return None
        self.totals.update(skipped_calls=exchange.is_skipped, dropped_texts=len(exchange.dropped))
        return run, exchange

    def _quoted(self, chat: Chat, is_framed: bool) -> _LiveRun | None:
        """The one run of which it holds most. Where two are level, it belongs to neither."""
        text, held = "\n".join(passage.text for passage in chat.passages), Counter[_LiveRun]()
        words = text.split()
        anchors = self._by_anchor.keys() & zip(*(words[n:] for n in range(_ANCHOR)), strict=False)
        for run in {run for anchor in anchors for run in self._by_anchor[anchor]}:
            asks = run.question in text
            said = sum(len(t) for t in run.said if len(t) >= SHORT and t != NEUTRAL and t in text)
            if (asks and said) if is_framed else (asks or said):  # a new question may hold an old
                held[run] = said + asks * len(run.question)
        (best, most), (_, next_most), *_ = *held.most_common(2), (None, 0), (None, 0)
        return best if most > next_most else None

    def _remember(self, run: _LiveRun) -> None:
        if self._runs.get(run.question) is not run:
            return
        self._runs.move_to_end(run.question, last=len(run.exchanges) <= _MOST_CALLS)
        for text in islice([run.question, *run.said], len(run.anchors), None):
            words = text.split()
            run.anchors.append(anchor := tuple(words[max(0, len(words) // 2 - 2) :][:_ANCHOR]))
            self._by_anchor.setdefault(anchor, set()).add(run)
            run.size += len(text)
            self._characters += len(text)
        is_full = len(run.exchanges) > _MOST_CALLS
        while is_full or len(self._runs) > _MOST_RUNS or self._characters > _MOST_CHARACTERS:
            (_, old), is_full = self._runs.popitem(last=False), False
            self._characters -= old.size
            for anchor in set(old.anchors):
                self._by_anchor[anchor].remove(old)
                if not self._by_anchor[anchor]:
                    del self._by_anchor[anchor]

    def _note(self, chat: Chat, judged: tuple[_LiveRun, Exchange] | None, body: bytes) -> None:
        try:
            completion = assembled(body) if chat.streams else json.loads(body)
            reply = verbatim_reply(json.dumps(completion).encode())
            if judged:
                judged[0].record(judged[1], completion, reply)
                self._remember(judged[0])
        except Exception:  # the program may still make sense of it
            self.totals.update(calls=1, uncounted_calls=1)
            return
        price = self._runner.prices.get(chat.model)
        read, written, cached = reply.prompt_tokens, reply.completion_tokens, reply.cached_tokens
        self.totals.update(calls=1, uncounted_calls=not reply.is_counted, unpriced_calls=not price)
        self.totals.update(input_tokens=read, output_tokens=written, cached_tokens=cached)
        self.totals.update(money=price.of(read, written, cached) if price else 0)
        if judged and self._shadow:
            share = judged[1].is_skipped or judged[1].share_dropped
            saved = read * share, written * judged[1].is_skipped, cached * share
            money = price.of(*saved) if price else 0
            self.totals.update(avoidable_tokens=saved[0] + saved[1], avoidable_money=money)

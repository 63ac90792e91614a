"""One run of a program, against an endpoint of its own that stores its calls and pairs them."""

import asyncio
import json
import secrets
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from typing import Any

from aiohttp import web

from e2cam.errors import E2camError
from e2cam.graph.team import Team
from e2cam.hashing import derive_seed
from e2cam.llm.calls import ChatMessage, Completion, Sampling, VerbatimRequest
from e2cam.proxy import http
from e2cam.proxy.cast import Sighting, recognised
from e2cam.proxy.chat import Chat
from e2cam.proxy.launch import ProgramError
from e2cam.proxy.transcript import Gate, Transcript
from e2cam.runtime.runner import Runner
from e2cam.tasks.task import Task

_LONG_WAIT = 5.0  # seconds; a client that leaves after so long may have timed out
_UNSEEN = {
    "responses": "the Responses API. In the Agents SDK, call "
    'set_default_openai_api("chat_completions"). In LangChain, give use_responses_api=False',
    "completions": "the older Completions API",
    "threads": "the Assistants API",
    "messages": "Anthropic's API",
}


class Attempt:
    """With no `team`, the program's agents are not known yet, and nothing is removed."""

    def __init__(
        self,
        timeout: float,
        call_limit: int,
        task: Task,
        stream: object,
        runner: Runner,
        team: Team | None = None,
        gate: Gate | None = None,
    ) -> None:
        self._timeout, self._call_limit = timeout, call_limit
        self._task, self._stream, self._runner = task, stream, runner
        self._team, self._gate = team, gate
        self._root = f"/{secrets.token_urlsafe()}/v1/"  # no other process gets to use our key
        self._sent, self._requests, self._in_flight = Counter[str](), 0, 0
        self.transcript = Transcript(task.statement)
        self.sightings: list[Sighting] = []
        self.is_pruned = self.stopped_waiting = False

    async def answer(self, launch: Callable[[str, str], Awaitable[str]]) -> str:
        """A call that fails ends the run, since the program might answer without it."""
        self._failure = asyncio.Future[Exception]()
        async with http.listening(self._handle) as url:
            program = asyncio.ensure_future(launch(self._task.statement, url + self._root[:-1]))
            self._await_a_call()
            try:
                endings: list[asyncio.Future[Any]] = [program, self._failure]
                await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
            finally:
                self._clock.cancel()
                program.cancel()
                await asyncio.gather(program, return_exceptions=True)
        self._clock.cancel()
        if self._failure.done():
            raise self._failure.result()
        return program.result()

    def _await_a_call(self) -> None:
        """Time that the model takes is not the program's."""
        seconds = self._timeout
        hang = ProgramError(f"made no call and did not end for {seconds:g} s (topology.timeout).")
        self._clock = asyncio.get_running_loop().call_later(seconds, self._fail, hang)

    def _fail(self, error: Exception) -> None:
        if not self._failure.done():
            self._failure.set_result(error)

    async def _handle(self, request: web.Request) -> web.StreamResponse:
        if (path := http.path_under(self._root, request)) is None:
            return http.refusal(404, "Use OPENAI_BASE_URL as it is.")
        self._clock.cancel()
        self._requests += 1
        self._in_flight += 1
        try:
            return await self._serve(request, path)
        except Exception as error:
            self._fail(error)
            return http.refusal(400, "e2cam has ended this run.")
        finally:
            self._in_flight -= 1
            if not self._in_flight:
                self._await_a_call()

    async def _serve(self, request: web.Request, path: str) -> web.StreamResponse:
        if self._requests > self._call_limit:
            raise ProgramError(f"made over {self._call_limit} calls (topology.call_limit).")
        if unseen := _UNSEEN.get(path.partition("/")[0]):
            raise E2camError(f"e2cam sees only Chat Completions, and the program uses {unseen}.")
        try:
            data = await request.read()
            chat = Chat(data, request.headers.get(http.AGENT_HEADER)) if path == http.CHAT else None
        except (ValueError, web.HTTPException):
            raise ProgramError("sent a chat request that is malformed or too large.") from None
        if chat:
            return await self._complete(chat)
        if request.method == "POST":  # as for embeddings, which are paid for and not stored
            self._runner.llm.cap.charge()
        return await http.forward(request, path, data, await self._runner.llm.endpoint())

    async def _complete(self, chat: Chat) -> web.Response:
        transcript, agent = self.transcript, recognised(self._team, chat) if self._team else None
        quotes = transcript.quotes(chat, agent is None or agent.prompt != chat.system)
        exchange = transcript.begin(agent.id if agent else None, quotes)
        if agent and self._team and self._gate:
            await transcript.prune(exchange, chat, quotes, self._team, self._gate)
            self.is_pruned |= exchange.is_skipped or bool(exchange.dropped)
        sighting = Sighting(chat, quotes, exchange)
        reply = None if exchange.is_skipped else await self._ask(chat, chat.name or sighting.prompt)
        completion = json.loads(reply.text) if reply else chat.neutral_reply()
        transcript.record(exchange, completion, reply)
        self.sightings.append(sighting)
        return http.answer(chat, completion)

    async def _ask(self, chat: Chat, speaker: str) -> Completion:
        """Only a request that repeats gets another seed, so the order of calls does not count."""
        body = json.dumps({k: v for k, v in chat.body.items() if not k.startswith("stream")})
        self._sent[body] += 1
        seed = derive_seed(self._stream, self._task.id, speaker, self._sent[body])
        messages = ChatMessage("system", "A program's request"), ChatMessage("user", body)
        host = self._runner.by_model.get(chat.model, self._runner)
        model = None if chat.model in ("", host.model) else chat.model
        request = VerbatimRequest(messages, Sampling(), seed, model=model, affinity=self._task.id)
        began = time.monotonic()
        try:
            return await host.llm.complete(request)
        except asyncio.CancelledError:
            self._sent[body] -= 1  # so that the client's next try is the same call
            self.stopped_waiting |= time.monotonic() - began > _LONG_WAIT
            raise

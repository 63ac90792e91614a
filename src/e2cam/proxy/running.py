"""Runs of a program, each against an endpoint of its own that stores its calls and pairs them."""

import asyncio
import json
import secrets
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from aiohttp import web

from e2cam.errors import E2camError
from e2cam.graph.team import Agent, Team
from e2cam.llm.backend import CallFailedError
from e2cam.llm.calls import ChatMessage, Completion, Sampling, VerbatimRequest
from e2cam.proxy import http
from e2cam.proxy.cast import prompt_of, recognised, team_seen
from e2cam.proxy.program import Program, crash
from e2cam.proxy.transcript import Gate, Reading, Transcript, as_calls, keeping
from e2cam.runtime.concurrency import for_each
from e2cam.runtime.run import Run, RunSpec
from e2cam.runtime.runner import Runner
from e2cam.tasks.task import Task

_UNSEEN = Team([Agent(" ", " ", " ")])  # no request is known as this agent's, so none is changed
_FIRST_TRIES = 3  # one at a time, since a program that ignores our endpoint may be paying another
_LONG_WAIT = 5.0  # seconds; a client that leaves after so long may have timed out


async def surveyed(program: Program, tasks: Sequence[Task], seed: int, runner: Runner) -> Team:
    """With the seeds of labelling's first repetition, which so reuses these calls."""
    runs, faults = dict[Task, tuple[list[Reading], str]](), list[CallFailedError]()

    async def watch(task: Task) -> None:
        attempt = _Attempt(program, RunSpec(_UNSEEN, task, ("label", seed, 0)), runner, _UNSEEN)
        try:
            answer = await attempt.answer()
            if not attempt.readings:
                raise crash("never called e2cam. Let its client use OPENAI_BASE_URL, or the url.")
            runs[task] = attempt.readings, answer
        except CallFailedError as error:
            faults.append(error)

    while not runs:
        if len(faults) == min(_FIRST_TRIES, len(tasks)):
            raise E2camError(str(faults[0]))
        await watch(tasks[len(faults)])
    await for_each(tasks[len(faults) + 1 :], watch, program.concurrency)
    return team_seen([runs[task] for task in tasks if task in runs], program.version)


def run_by(program: Program, whole: Team) -> Team:
    """That team, of which any part can now be run. It may have been seen in an older version."""
    assert whole.program
    places = asyncio.Semaphore(program.concurrency)

    async def run(spec: RunSpec, runner: Runner, gate: Gate | None = None) -> Run:
        attempt = _Attempt(program, spec, runner, whole.pinning(spec.team.keep), gate)
        try:
            async with places:
                answer = await attempt.answer()
        except CallFailedError as error:
            if error.kind != "crashed" or attempt.stopped_waiting or not attempt.is_pruned:
                raise
            answer = ""  # so what was removed counts as needed
        return Run(spec.team, tuple(as_calls(attempt.transcript.exchanges).values()), answer)

    return replace(whole, program=replace(whole.program, run=run))


class _Attempt:
    def __init__(
        self, program: Program, spec: RunSpec, runner: Runner, whole: Team, gate: Gate | None = None
    ) -> None:
        self._program, self._spec, self._runner = program, spec, runner
        self._gate = gate or keeping(spec.team)
        self._root = f"/{secrets.token_urlsafe()}/v1"  # no other process gets to use our key
        self._sent, self._requests, self._in_flight = Counter[str](), 0, 0
        self._clock, self._failures = asyncio.timeout(None), list[Exception]()
        self.transcript, self.readings = Transcript(spec.task.statement, whole), list[Reading]()
        self.is_pruned = self.stopped_waiting = False

    async def answer(self) -> str:
        """A call that fails ends the run, since the program might answer without it."""
        await self._runner.llm.endpoint(starts=False)  # refuses a back end that has none
        try:
            async with http.listening(self._handle) as url, self._clock:
                self._set_clock()
                answer = await self._program.launch(self._spec.task.statement, url + self._root)
        except TimeoutError:
            hang = f"made no call for {self._program.timeout:g} seconds (topology.timeout)."
            self._failures.append(crash(hang))
        except CallFailedError as error:
            self._failures.append(error)
        if self._failures:
            raise self._failures[0]
        return answer

    def _set_clock(self) -> None:
        """A failure ends the run at once. Time that the model takes is not the program's."""
        now = asyncio.get_running_loop().time()
        hangs_at = None if self._in_flight else now + self._program.timeout
        with suppress(RuntimeError):  # the run has ended
            self._clock.reschedule(now if self._failures else hangs_at)

    async def _handle(self, request: web.Request) -> web.StreamResponse:
        path = http.path_under(self._root, request)
        self._requests += 1
        self._in_flight += 1
        self._set_clock()
        try:
            return await self._serve(request, path)
        except Exception as error:
            is_too_large = isinstance(error, web.HTTPError)
            self._failures.append(crash("sent too large a request.") if is_too_large else error)
            return http.refusal(400, "e2cam has ended this run.")
        finally:
            self._in_flight -= 1
            self._set_clock()

    async def _serve(self, request: web.Request, path: str) -> web.StreamResponse:
        if self._requests > self._program.call_limit:
            raise crash(f"made over {self._program.call_limit} calls (topology.call_limit).")
        if path.startswith(("responses", "completions", "threads", "messages")):
            raise E2camError(
                f"e2cam sees only Chat Completions, and the program called /{path}. In the Agents "
                'SDK, call set_default_openai_api("chat_completions"). In LangChain, give '
                "use_responses_api=False."
            )
        data, chat = await http.read(request, path)
        if chat is None:
            if request.method == "POST":  # as for embeddings, which are paid for and not stored
                self._runner.llm.cap.charge()
            return await http.forward(request, path, data, await self._runner.llm.endpoint())
        agent = recognised(self.transcript.team, chat)
        self.readings.append(reading := await self.transcript.admit(chat, agent, self._gate))
        self.is_pruned |= reading.exchange.is_skipped or bool(reading.exchange.dropped)
        reply = None if reading.exchange.is_skipped else await self._ask(reading)
        completion = json.loads(reply.text) if reply else chat.neutral_reply()
        self.transcript.record(reading.exchange, completion, reply)
        return http.answer(chat, completion)

    async def _ask(self, reading: Reading) -> Completion:
        """Only a request that repeats gets another seed, so the order of calls does not count."""
        chat, began = reading.chat, time.monotonic()
        body = json.dumps({k: v for k, v in chat.body.items() if not k.startswith("stream")})
        self._sent[body] += 1
        seed = self._spec.seed(chat.name or prompt_of(reading), self._sent[body])
        messages = ChatMessage("system", "A program's request"), ChatMessage("user", body)
        host = self._runner.by_model.get(chat.model, self._runner)
        model = None if chat.model in ("", host.model) else chat.model
        request = VerbatimRequest(messages, Sampling(), seed, None, model, self._spec.task.id)
        try:
            return await host.llm.complete(request)
        except asyncio.CancelledError:
            self._sent[body] -= 1  # so that the client's next try is the same call
            self.stopped_waiting |= time.monotonic() - began > _LONG_WAIT
            raise

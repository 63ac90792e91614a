"""Measures a model's speed and the length of its replies, on the first calls of a job."""

import asyncio
from collections.abc import Awaitable, Collection, Sequence
from dataclasses import dataclass
from statistics import fmean

from e2cam.llm.calls import Completion, Request
from e2cam.llm.client import LLM
from e2cam.llm.window import FIRST_SIZE

# The time to read a token, over the time to write one. It is assumed, and matters only so far as
# the job's mix of prompts and replies differs from the probe's.
_READING = 0.2
_CHARACTERS_PER_TOKEN = 4  # where a server counts none


@dataclass(frozen=True)
class Speed:
    replies: Sequence[tuple[str, Completion]]  # each with its task's id
    tokens_per_character: float
    seconds_per_token: float  # of a reply, with the server full

    def typical_reply(self, tasks: Collection[str] = ()) -> Completion:
        """As long as the mean reply to these tasks, or to all where the probe met none of them."""
        replies = [r for task, r in self.replies if task in tasks] or [r for _, r in self.replies]
        text = "x" * round(fmean(len(reply.text) for reply in replies))
        return Completion(text, "stop", 0, round(fmean(map(_written, replies))))

    def prompt_tokens(self, request: Request) -> int:
        return round(self.tokens_per_character * _characters(request))

    def seconds(self, prompt_tokens: float, reply_tokens: float) -> float:
        return self.seconds_per_token * (_READING * prompt_tokens + reply_tokens)


async def probe(llm: LLM, job: Awaitable[object], seconds: float = 120) -> Speed | None:
    """Let a job use `llm` for so long after its first call is sent. None where no reply came.

    The replies are stored, so the job goes on from them later. It is stopped at three quarters of
    the time, so that long replies arrive too. It should take its runs one after another, as
    `for_each` does: a run's first calls have short prompts, and alone would mislead.
    """
    now = asyncio.get_running_loop().time
    answered: list[tuple[float, Request, Completion]] = []
    llm.on_reply = lambda request, reply: answered.append((now(), request, reply))
    running, sent_before = asyncio.ensure_future(job), llm.usage.sent
    try:
        while llm.usage.sent == sent_before and not running.done():  # vLLM takes minutes to start
            await asyncio.wait([running], timeout=0.02)
        began = now()
        await asyncio.wait([running], timeout=0.75 * seconds)
        if running.done():
            running.result()
        stopped = now()
    finally:
        running.cancel()
        await asyncio.wait([running])
    await llm.drain(began + seconds - now())
    llm.on_reply = None
    if not answered:
        return None

    per_character = sum(_read(request, reply) for _, request, reply in answered) / sum(
        _characters(request) for _, request, _ in answered
    )
    # Neither the time in which the server fills is counted, nor the burst of first calls.
    start = max(began + (stopped - began) / 3, answered[min(FIRST_SIZE, len(answered) // 2)][0])
    if not (timed := [call for call in answered if start < call[0] <= stopped]):
        start, stopped, timed = began, answered[-1][0], answered
    work = sum(_READING * _read(request, reply) + _written(reply) for _, request, reply in timed)
    replies = [(request.affinity, reply) for _, request, reply in answered]
    return Speed(replies, per_character, (stopped - start) / work)


def _characters(request: Request) -> int:
    return sum(len(message.content) for message in request.messages)


def _read(request: Request, reply: Completion) -> float:
    return reply.prompt_tokens or _characters(request) / _CHARACTERS_PER_TOKEN


def _written(reply: Completion) -> float:
    return reply.completion_tokens or len(reply.reasoning + reply.text) / _CHARACTERS_PER_TOKEN

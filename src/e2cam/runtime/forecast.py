"""What a job will cost: a probe of the model's speed, and a count on placeholder replies."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from e2cam.llm.calls import Completion, Request, Sampling
from e2cam.llm.client import LLM
from e2cam.llm.store import CallStore, call_key
from e2cam.llm.window import FIRST_SIZE
from e2cam.runtime.functions import FunctionBackend, FunctionRequest
from e2cam.runtime.run import RunSpec
from e2cam.runtime.runner import Executor, Runner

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


async def probe(llm: LLM, job: Awaitable[object], seconds: float = 90) -> Speed | None:
    """Let a job use `llm` for so long after its first call is sent. None where no reply came.

    The calls then in flight are waited for, and all are stored, so none is paid for twice. The job
    should take its runs one after another, as `for_each` does: a run's first calls have short
    prompts, and alone would mislead.
    """
    now = asyncio.get_running_loop().time
    answered: list[tuple[float, Request, Completion]] = []
    llm.on_reply = lambda request, reply: answered.append((now(), request, reply))
    running, sent_before = asyncio.ensure_future(job), llm.usage.sent
    try:
        while llm.usage.sent == sent_before and not running.done():  # vLLM takes minutes to start
            await asyncio.wait([running], timeout=0.02)
        began = now()
        await asyncio.wait([running], timeout=seconds)
        if running.done():
            running.result()
        stopped = now()
    finally:
        running.cancel()
        await asyncio.wait([running])
    await llm.drain()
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


class CallCounter:
    """Stands in for the LLM. It answers from the store, or with a text unique to the call.

    So `distinct` is a bound: where two real replies happen to be equal, later calls merge. Give a
    task's runs together. Tasks share no calls, so it remembers only the current one's.
    """

    def __init__(
        self,
        identity_of: Callable[[Request], str] = lambda request: request.model or "",
        store: CallStore | None = None,
        speed: Speed | None = None,  # with it, the tokens of the calls to send are counted too
        tasks: Collection[str] = (),  # those whose replies in the probe stand for ours
    ) -> None:
        self._identity_of, self._store, self._speed = identity_of, store, speed
        self._typical = speed.typical_reply(tasks) if speed else Completion("", "stop", 0, 0)
        self._task = ""
        self._replies: dict[str, Completion] = {}
        self.stored = self.distinct = self.prompt_tokens = self.reply_tokens = 0

    def runner(self, sampling: Sampling, model: str = "") -> Runner:
        """Good only for taking turns. With no grader, all code fails, which counts the worst."""
        return Runner(self, sampling, None, model=model)  # type: ignore[arg-type]

    async def add(
        self, runs: Iterable[RunSpec], sampling: Sampling, others: Mapping[str, Runner] = {}
    ) -> None:
        runner = replace(self.runner(sampling), others=others)
        for run in runs:
            if run.task.id != self._task:
                self._task, self._replies = run.task.id, {}
            await Executor(run, runner.speak).take_all()

    async def complete(self, request: Request) -> Completion:
        is_function = isinstance(request, FunctionRequest)
        identity = FunctionBackend.identity if is_function else self._identity_of(request)
        if (key := call_key(identity, request)) not in self._replies:
            stored = None if self._store is None else self._store.get(key)
            self._replies[key] = stored or self._placeholder(key, request)
            self.stored += stored is not None
            self.distinct += 1
        return self._replies[key]

    def _placeholder(self, key: str, request: Request) -> Completion:
        if self._speed is None or isinstance(request, FunctionRequest):
            return Completion(f"Reply {key}", "stop", 0, 0)
        self.prompt_tokens += self._speed.prompt_tokens(request)
        self.reply_tokens += self._typical.completion_tokens
        return replace(self._typical, text=key[:12].ljust(len(self._typical.text), "x"))

"""Calls of users' functions. They travel as requests, so they are stored and paired alike."""

import asyncio
import contextvars
import inspect
import json
import traceback
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any

from e2cam.errors import E2camError
from e2cam.graph.function import Function
from e2cam.graph.team import Team
from e2cam.llm import calls
from e2cam.llm.backend import Backend, CallFailedError
from e2cam.runtime.prompts import Message

_NO_SAMPLING = calls.Sampling()  # a function reads none, so a change must not repeat its calls


@dataclass(frozen=True)
class Turn:
    """All that an agent's function may know. The gold answer is not in it."""

    agent: str | None  # None for the decider
    question: str
    messages: tuple[Message, ...]
    seed: int  # equal with and without an edge, so that chance does not pass for its effect
    chat: list[dict[str, str]]  # what a model would be sent in the function's place


@dataclass(frozen=True)
class Reply:
    """What a function returns in place of plain text, to report the tokens that it spent.

    With no counts its cost is unknown. `Reply(text, 0, 0)` says that it was free.
    """

    text: str
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    cached_tokens: int = 0  # those of the prompt's that its provider had cached


@dataclass(frozen=True, kw_only=True)
class FunctionRequest(calls.Request):
    """`messages` give the call's key, and so must spell out the function and its arguments."""

    function: Function
    arguments: tuple[object, ...] = field(compare=False)
    read: Callable[[Function, object], calls.Completion]  # checks what the function returned

    async def answer(self, threads: Executor | None = None) -> calls.Completion:
        call = self.function.call
        assert call is not None
        try:
            if inspect.iscoroutinefunction(call):
                result = call(*self.arguments)
            else:  # it may block, and other calls must go on meanwhile
                result = await asyncio.get_running_loop().run_in_executor(
                    threads, contextvars.copy_context().run, _in_thread, call, self.arguments
                )
            if inspect.isawaitable(result):
                result = await result
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            if (task := asyncio.current_task()) and task.cancelling():
                raise  # the job is stopping, and the function is not at fault
            place = traceback.extract_tb(error.__traceback__)[-1]
            raise CallFailedError(
                "rejected",
                f"The function {self.function.name} raised {error!r:.300}, in {place.name} at "
                f"line {place.lineno} of {PurePath(place.filename).name}.",
            ) from error
        return self.read(self.function, result)


class FunctionBackend(Backend):
    identity = "functions"  # so that their stored calls serve every model

    def __init__(self, concurrency: int) -> None:
        self.concurrency = concurrency
        # The loop's own pool is as small as the machine, though tools mostly wait.
        self._threads = ThreadPoolExecutor(max(1, concurrency), thread_name_prefix="functions")

    async def close(self) -> None:
        await asyncio.to_thread(self._threads.shutdown)

    async def complete(self, request: calls.Request) -> calls.Completion:
        assert isinstance(request, FunctionRequest)
        return await request.answer(self._threads)


def function_request(
    function: Function,
    arguments: tuple[object, ...],
    read: Callable[[Function, object], calls.Completion],
    seed: int = 0,
) -> FunctionRequest:
    """The arguments are plain data or dataclasses. Stored calls depend on this spelling."""
    spelled = json.dumps(arguments, default=vars, sort_keys=True)
    key = calls.ChatMessage("system", f"Function {function}"), calls.ChatMessage("user", spelled)
    return FunctionRequest(
        key, _NO_SAMPLING, seed, function=function, arguments=arguments, read=read
    )


def require_code(team: Team) -> None:
    """For a team that we are to run ourselves."""
    if team.program:
        raise E2camError(
            "This team was seen in a program, which alone can run it. Use topology=program, or "
            "`e2cam serve`."
        )
    for function in team.functions:
        if function.call is None:
            raise E2camError(
                f"The team has the Python function {function}, and a file holds only its name. "
                f"Run it from Python, with e2cam.read_team(path, functions=[{function.name}])."
            )


def check_functions(team: Team) -> None:
    if not (team.program and team.program.run):
        require_code(team)
    for function in team.functions:
        check_function(function, "turn")


def check_function(function: Function | None, *arguments: str) -> None:
    if function is None or function.call is None:
        return
    function.refuse_if_changed()
    try:
        with suppress(ValueError):  # a built-in function may have no signature
            inspect.signature(function.call, follow_wrapped=False).bind(*arguments)
    except TypeError:
        raise E2camError(
            f"The function {function.name} must take the arguments ({', '.join(arguments)})."
        ) from None


def _in_thread(call: Callable[..., Any], arguments: tuple[object, ...]) -> object:
    try:
        return call(*arguments)
    except StopIteration as error:  # a future cannot carry it, and its waiter would hang
        raise RuntimeError("StopIteration") from error


def read_reply(function: Function, result: object) -> calls.Completion:
    match Reply(result) if isinstance(result, str) else result:
        case Reply(str(text), int() | None as read, int() | None as written, int(cached)) if (
            0 <= cached <= (read or 0) and (written or 0) >= 0
        ):
            if not text.strip():
                raise CallFailedError("empty", f"The function {function.name} returned no text.")
            is_free = read == written == 0
            return calls.Completion(text, "stop", read or 0, written or 0, cached, is_free=is_free)
    raise E2camError(
        f"The function {function.name} returned {result!r:.80}. Return its reply as a str, or as "
        "e2cam.Reply(text, prompt_tokens, completion_tokens)."
    )

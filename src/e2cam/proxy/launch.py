"""Starting a program on a question, and leaving nothing of it running."""

import asyncio
import inspect
import os
import subprocess
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, cast

_KEPT = {1: 1 << 20, 2: 600}  # bytes from the end of standard output and of standard error
# We hold its input open, and the kernel closes that however we end, even by kill -9.
_GUARD = ("/bin/sh", "-c", "read _; kill -s KILL 0")


class ProgramError(Exception):
    """The program gave no answer. The message continues "The program"."""


class _Output(asyncio.SubprocessProtocol):
    def __init__(self, end_group: Callable[[], None]) -> None:
        self.tails = dict.fromkeys(_KEPT, b"")
        self.closed = asyncio.Event()
        self._end_group = end_group

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self.tails[fd] = (self.tails[fd] + data)[-_KEPT[fd] :]

    def process_exited(self) -> None:
        self._end_group()  # its children may still hold the pipes

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set()


async def run_command(command: str, question: str, url: str) -> str:
    """In the process group of a guard, which ends the whole group."""
    with subprocess.Popen(_GUARD, stdin=subprocess.PIPE, process_group=0) as guard:
        assert guard.stdin
        end_group = guard.stdin.close
        process, output = await asyncio.get_running_loop().subprocess_shell(
            lambda: _Output(end_group), command, env=_environment(url), process_group=guard.pid
        )
        try:
            stdin = cast(asyncio.WriteTransport, process.get_pipe_transport(0))
            stdin.write(question.encode(errors="replace"))
            stdin.write_eof()
            await output.closed.wait()
        finally:
            process.close()
    answer, complaint = (tail.decode(errors="replace").strip() for tail in output.tails.values())
    if status := process.get_returncode():
        raise ProgramError(f"exited with status {status}. {complaint}".strip())
    return answer


def _environment(url: str) -> dict[str, str]:
    spared = ",".join(filter(None, [os.getenv("no_proxy") or os.getenv("NO_PROXY"), "127.0.0.1"]))
    return os.environ | {
        "OPENAI_BASE_URL": url,
        "OPENAI_API_BASE": url,  # LangChain and LiteLLM read this one too
        "OPENAI_API_KEY": os.getenv("OPENAI_API_KEY") or "none",  # clients insist on one
        "no_proxy": spared,
        "NO_PROXY": spared,
    }


async def run_function(function: Callable[..., Any], question: str, url: str) -> str:
    """In a thread of its own, even if it is async: one that blocks must not stop its endpoint.

    A thread cannot be ended. One that hangs is left behind, and its endpoint closes.
    """
    result = Future[object]()
    result.set_running_or_notify_cancel()

    def work() -> None:
        try:
            answer = function(question, url)
            result.set_result(asyncio.run(answer) if inspect.iscoroutine(answer) else answer)
        except BaseException as error:
            result.set_exception(ProgramError(f"raised {error!r:.600}"))

    threading.Thread(target=work, name="e2cam_program", daemon=True).start()
    if not isinstance(answer := await asyncio.wrap_future(result), str):
        raise ProgramError(f"returned {answer!r:.80}. Return its answer as a str.")
    return answer.strip()

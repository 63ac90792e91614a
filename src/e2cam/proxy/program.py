"""A user's program: starting it on a question, and leaving nothing of it running."""

import asyncio
import inspect
import os
import re
import threading
from collections.abc import Awaitable
from concurrent.futures import Future
from dataclasses import KW_ONLY
from pathlib import Path
from subprocess import PIPE, Popen
from tempfile import TemporaryFile
from typing import IO, Annotated, Any

from pydantic import Field, PlainSerializer, PlainValidator

from e2cam.designers.topology import Topology
from e2cam.errors import E2camError
from e2cam.graph.function import AnyFunction, Function, versioned
from e2cam.hashing import digest
from e2cam.llm.backend import CallFailedError
from e2cam.runtime.functions import check_function
from e2cam.settings import Count, checked

# We hold its input open, and the kernel closes that however we end, even by kill -9.
_GUARD = ("/bin/sh", "-c", "read _; kill -s KILL 0")


def _command(value: Any) -> str | Function:
    if isinstance(value, str):
        return value
    check_function(function := versioned(value), "question", "url")
    return function


@checked
class Program(Topology):
    """A command that reads the question and prints the answer, or `function(question, url)`."""

    name = "program"

    command: Annotated[str | AnyFunction, PlainValidator(_command), PlainSerializer(str)]
    _: KW_ONLY
    survey: Count = 20  # tasks on which its agents and messages are found
    call_limit: Count = 100  # in one run; with more, it counts as looping
    timeout: Annotated[float, Field(gt=0, exclude=True)] = 120.0  # seconds with no call: it hangs
    concurrency: Annotated[Count, Field(exclude=True)] = 8  # runs at once

    def cases(self, tasks: object) -> Any:
        raise E2camError("This command runs no program. Give labels= in place of topology=.")

    @property
    def version(self) -> str:
        """A command's follows the files that it names, but not those that they import."""
        if not isinstance(self.command, str):
            return str(self.command)
        files = filter(os.path.isfile, re.findall(r"[^\s'\";&|]+", self.command))
        return f"command@{digest(self.command, [Path(f).read_bytes().hex() for f in files])[:12]}"

    def launch(self, question: str, url: str) -> Awaitable[str]:
        if isinstance(self.command, str):
            return run_command(self.command, question, url)
        return run_function(versioned(self.command).call, question, url)


def crash(what: str) -> CallFailedError:
    return CallFailedError("crashed", f"The program {what}")


async def run_command(command: str, question: str, url: str) -> str:
    """In the process group of a guard, which ends it. A pipe would wait for its children."""
    env = os.environ | {
        "OPENAI_BASE_URL": url,
        "OPENAI_API_BASE": url,  # LangChain and LiteLLM read this one too
        "OPENAI_API_KEY": os.getenv("OPENAI_API_KEY") or "none",  # clients insist on one
        "no_proxy": f"127.0.0.1,{os.getenv('no_proxy') or os.getenv('NO_PROXY', '')}".strip(","),
    }
    with TemporaryFile() as out, TemporaryFile() as errors:
        with Popen(_GUARD, stdin=PIPE, process_group=0) as guard:
            process = await asyncio.create_subprocess_shell(
                command, PIPE, out, errors, env=env, process_group=guard.pid
            )
            await process.communicate(question.encode(errors="replace"))
        if process.returncode:
            raise crash(f"exited with status {process.returncode}. {_tail(errors, 600)}")
        return _tail(out, 1 << 20)


def _tail(file: IO[bytes], size: int) -> str:
    file.seek(max(0, file.seek(0, os.SEEK_END) - size))
    return file.read().decode(errors="replace").strip()


async def run_function(function: Any, question: str, url: str) -> str:
    """In a thread, even if it is async, so that it cannot block its own endpoint or our exit."""
    result = Future[object]()
    result.set_running_or_notify_cancel()

    def work() -> None:
        try:
            answer = function(question, url)
            result.set_result(asyncio.run(answer) if inspect.iscoroutine(answer) else answer)
        except BaseException as error:
            result.set_exception(crash(f"raised {error!r:.600}"))

    threading.Thread(target=work, name="e2cam_program", daemon=True).start()
    if not isinstance(answer := await asyncio.wrap_future(result), str):
        raise crash(f"returned {answer!r:.80}. Return its answer as a str.")
    return answer.strip()

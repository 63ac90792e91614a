"""Starting a program on a question, and leaving nothing of it running."""

import asyncio
import inspect
import os
import threading
from concurrent.futures import Future
from subprocess import PIPE, Popen
from tempfile import TemporaryFile
from typing import IO, Any

from e2cam.llm.backend import CallFailedError

# We hold its input open, and the kernel closes that however we end, even by kill -9.
_GUARD = ("/bin/sh", "-c", "read _; kill -s KILL 0")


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

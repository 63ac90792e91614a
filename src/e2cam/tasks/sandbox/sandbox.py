"""Running untrusted Python programs under limits. What they should do is the caller's concern."""

import errno
import os
import selectors
import shutil
import signal
import socket
import subprocess
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO, Literal, get_args

from e2cam.errors import E2camError, suggest
from e2cam.tasks.sandbox import bubblewrap
from e2cam.tasks.sandbox.idle_clock import IdleClock

Isolation = Literal["bubblewrap", "process"]
Ending = Literal["exited", "timeout", "too much output"]

# Written before the program starts, so that no program can look like a broken sandbox.
_STARTED = b"started\n"
_LAUNCHER = f"""
import _signal, os, resource, sys
_signal.signal(_signal.SIGINT, _signal.SIG_DFL)  # or Ctrl-C would look like the program's error
source, cpu, memory, file_size = map(int, sys.argv[1:])
del sys.argv[1:]
def cap(limit, soft, hard):
    ceiling = resource.getrlimit(limit)[1]
    if ceiling != resource.RLIM_INFINITY:
        soft, hard = min(soft, ceiling), min(hard, ceiling)
    resource.setrlimit(limit, (soft, hard))
cap(resource.RLIMIT_CPU, cpu, cpu + 1)
cap(resource.RLIMIT_FSIZE, file_size, file_size)
cap(resource.RLIMIT_CORE, 0, 0)
if sys.platform == "linux":
    cap(resource.RLIMIT_AS, memory, memory)
with open(source, "rb") as file:
    source = file.read()
import site
site.setquit()
os.write(1, {_STARTED!r})
sys.modules["__main__"] = main = type(sys)("__main__")
exec(compile(source, "<program>", "exec"), vars(main))
"""
# What a terminal, a cluster's scheduler or a machine short of memory sends.
_OUTSIDE_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL)
_KILLED = {code for number in _OUTSIDE_SIGNALS for code in (-number, 128 + number)}
_SHORTAGES = (errno.ENOSPC, errno.EDQUOT, errno.ENOMEM, errno.EAGAIN, errno.EMFILE, errno.ENFILE)
_ENVIRONMENT = {
    "PYTHONHASHSEED": "0",  # the order of a set must not decide a grade
    "PYTHONUTF8": "1",
    "OPENBLAS_NUM_THREADS": "1",  # these three keep threads from using up the address space
    "OMP_NUM_THREADS": "1",
    "MALLOC_ARENA_MAX": "1",
}


@dataclass(frozen=True)
class Limits:
    cpu_seconds: int = 10
    wall_seconds: float = 120  # of sleep: waiting for a busy machine's CPU does not count
    memory_bytes: int = 1 << 30
    output_bytes: int = 4 << 20
    scratch_bytes: int = 64 << 20


@dataclass(frozen=True)
class ProgramRun:
    ending: Ending
    exit_code: int
    stdout: str
    stderr: str


@dataclass(frozen=True)
class Sandbox:
    isolation: Isolation = "bubblewrap"
    limits: Limits = Limits()

    def __post_init__(self) -> None:
        if self.isolation not in get_args(Isolation):
            hint = suggest(str(self.isolation), get_args(Isolation))
            raise E2camError(f"There is no sandbox {self.isolation!r}. {hint}")

    def check(self) -> None:
        """Raise unless a trivial program runs."""
        run = self.run("import json, random; print('ready')")
        if run.stdout != "ready\n":
            raise self._broken(run.stderr)

    def run(self, source: str, stdin: str = "") -> ProgramRun:
        """Blocks until the program ends. Raises only if the sandbox itself fails."""
        return self._run([source], lambda: [_holding(stdin.encode(errors="replace"))])[0]

    def run_linked(self, first: str, second: str) -> list[ProgramRun]:
        """Each in a sandbox of its own. Their standard inputs are the two ends of one socket.

        The second's output is read only once the first has ended, so it must be short.
        """
        return self._run([first, second], lambda: [end.detach() for end in socket.socketpair()])

    def _run(self, sources: list[str], open_inputs: Callable[[], list[int]]) -> list[ProgramRun]:
        runs = self._run_once(sources, open_inputs)
        if any(run.ending == "exited" and run.exit_code in _KILLED for run in runs):
            return self._run_once(sources, open_inputs)  # only one that kills itself ends so again
        return runs

    def _run_once(
        self, sources: list[str], open_inputs: Callable[[], list[int]]
    ) -> list[ProgramRun]:
        with ExitStack() as stack:
            processes = []
            try:
                with ExitStack() as ours:  # closed at once, so that each sees the other end
                    for descriptor in (inputs := open_inputs()):
                        ours.callback(os.close, descriptor)
                    for source, stdin in zip(sources, inputs, strict=True):
                        processes.append(stack.enter_context(self._start(source, stdin, stack)))
                        stack.callback(_kill, processes[-1])
            except OSError as error:
                if error.errno in _SHORTAGES:
                    raise _exhausted(error.strerror) from error
                raise self._broken(str(error)) from error
            pids, is_wrapped = {p.pid for p in processes}, self.isolation == "bubblewrap"
            limit = self.limits.wall_seconds
            return [self._finish(p, IdleClock(pids, limit, is_wrapped)) for p in processes]

    def _finish(self, process: subprocess.Popen[bytes], clock: IdleClock) -> ProgramRun:
        ending, stdout, stderr = self._watch(process, clock)
        _kill(process)
        if not stdout.startswith(_STARTED):
            raise self._broken(_decode(stderr))
        if process.wait() in (-signal.SIGXCPU, 128 + signal.SIGXCPU):
            ending = "timeout"
        return ProgramRun(
            ending, process.returncode, _decode(stdout[len(_STARTED) :]), _decode(stderr)
        )

    def _start(self, source: str, stdin: int, stack: ExitStack) -> subprocess.Popen[bytes]:
        def holding(content: bytes) -> int:
            stack.callback(os.close, descriptor := _holding(content))
            return descriptor

        limits = self.limits
        passed = [holding(source.encode(errors="replace"))]
        numbers = (passed[0], limits.cpu_seconds, limits.memory_bytes, limits.scratch_bytes)
        words = [str(bubblewrap.PYTHON), "-BPS", "-c", _LAUNCHER, *map(str, numbers)]
        environment, folder = dict(_ENVIRONMENT), None
        if numpy := bubblewrap.numpy_folder():
            environment["PYTHONPATH"] = str(numpy.parent)
        if libraries := os.environ.get("LD_LIBRARY_PATH"):  # a cluster's Python may need it
            environment["LD_LIBRARY_PATH"] = libraries
        if self.isolation == "bubblewrap":
            passed.append(holding(bubblewrap.no_fork_filter()))
            words = bubblewrap.command(limits.scratch_bytes, passed[1]) + words
        else:
            folder = stack.enter_context(TemporaryDirectory(ignore_cleanup_errors=True))
            if shutil.disk_usage(folder).free < limits.scratch_bytes:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))  # before the program does
            environment |= {"HOME": folder, "TMPDIR": folder}
        return subprocess.Popen(
            words,
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            pass_fds=passed,
            cwd=folder,
            env=environment,
            start_new_session=True,  # one group to kill, and Ctrl-C cannot fail the program
        )

    def _watch(
        self, process: subprocess.Popen[bytes], clock: IdleClock
    ) -> tuple[Ending, bytes, bytes]:
        """Like communicate(), but it stops at the output cap and does not wait for children."""
        pipes: list[IO[bytes]] = [pipe for pipe in (process.stdout, process.stderr) if pipe]
        stdout, stderr = bytearray(), bytearray()
        ending: Ending | None = None
        with selectors.DefaultSelector() as selector:
            for pipe, buffer in zip(pipes, (stdout, stderr), strict=True):
                selector.register(pipe, selectors.EVENT_READ, buffer)
            while ending is None:
                exited = process.poll() is not None
                ready = selector.select(0 if exited else 0.1 if selector.get_map() else 0.002)
                for key, _ in ready:
                    if chunk := os.read(key.fd, 1 << 16):
                        key.data.extend(chunk)
                    else:
                        selector.unregister(key.fileobj)
                if len(stdout) + len(stderr) > self.limits.output_bytes:
                    ending = "too much output"
                elif exited and not ready:
                    ending = "exited"
                elif not exited and clock.has_run_out():
                    ending = "timeout"
        return ending, bytes(stdout), bytes(stderr)

    def _broken(self, detail: str) -> E2camError:
        cause = detail.strip().rpartition("\n")[2] or "it gave no reason"
        if self.isolation == "process":
            return E2camError(f"Cannot start {bubblewrap.PYTHON} to test a program: {cause}.")
        return E2camError(
            f"Model-written code runs under bubblewrap, which does not work here: {cause}. "
            f"{bubblewrap.remedy(cause)} Or pass sandbox=process, to run that code with access to "
            "your files and network."
        )


def _holding(content: bytes) -> int:
    with TemporaryFile() as file:
        file.write(content)
        file.seek(0)
        return os.dup(file.fileno())


def _kill(process: subprocess.Popen[bytes]) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)


def _exhausted(cause: str | None) -> E2camError:
    return E2camError(
        f"Cannot start a program to test it: {cause}. Free some memory, or some space in the "
        "temporary folder (TMPDIR), and repeat the command."
    )


def _decode(output: bytes) -> str:
    return output.decode(errors="replace")

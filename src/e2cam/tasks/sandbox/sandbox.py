"""Running untrusted Python programs under limits. What they should do is the caller's concern."""

import errno
import os
import selectors
import shutil
import signal
import subprocess
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from socket import socketpair
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO, Any, Literal, cast

from e2cam.errors import E2camError
from e2cam.tasks.sandbox import bubblewrap

Isolation = Literal["bubblewrap", "process"]
Ending = Literal["exited", "timeout", "too much output"]

# Written before the program starts, so that no program can look like a broken sandbox.
_STARTED = "started\n"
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
os.write(1, {_STARTED.encode()!r})
sys.modules["__main__"] = main = type(sys)("__main__")
exec(compile(source, "<program>", "exec"), vars(main))
"""
# What a terminal, a cluster's scheduler or a machine short of memory sends.
_OUTSIDE_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL)
_KILLED = {code for number in _OUTSIDE_SIGNALS for code in (-number, 128 + number)}
_SHORTAGES = (errno.ENOSPC, errno.EDQUOT, errno.ENOMEM, errno.EAGAIN, errno.EMFILE, errno.ENFILE)
_PROC = Path("/proc")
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

    def check(self) -> None:
        """Raise unless a trivial program runs."""
        run = self.run("import json, random; print('ready')")
        if run.stdout != "ready\n":
            raise self._broken(run.stderr)

    def run(self, source: str, stdin: str = "") -> ProgramRun:
        """Blocks until the program ends. Raises only if the sandbox itself fails."""
        return self._run([source], stdin)[0]

    def run_linked(self, first: str, second: str) -> list[ProgramRun]:
        """Each in a sandbox of its own. Their standard inputs are the two ends of one socket.

        The second's output is read only once the first has ended, so it must be short.
        """
        return self._run([first, second], None)

    def _run(self, sources: list[str], stdin: str | None, again: bool = False) -> list[ProgramRun]:
        with ExitStack() as stack:
            try:
                with ExitStack() as ours:  # closed at once, so that each sees the other end
                    inputs: Iterable[Any] = socketpair() if stdin is None else [_holding(stdin)]
                    pairs = list(zip(sources, map(ours.enter_context, inputs), strict=True))
                    processes = [self._start(source, end, stack) for source, end in pairs]
            except OSError as error:
                if error.errno not in _SHORTAGES:
                    raise self._broken(str(error)) from error
                raise E2camError(
                    f"Cannot start a program to test it: {error.strerror}. Free some memory, or "
                    "some space in the temporary folder (TMPDIR), and repeat the command."
                ) from error
            runs = [self._finish(process, {p.pid for p in processes}) for process in processes]
        if not again and any(run.ending == "exited" and run.exit_code in _KILLED for run in runs):
            return self._run(sources, stdin, again=True)  # only one that kills itself ends so again
        return runs

    def _start(self, source: str, stdin: IO[bytes], stack: ExitStack) -> subprocess.Popen[bytes]:
        limits, environment, folder = self.limits, dict(_ENVIRONMENT), None
        if numpy := bubblewrap.numpy_folder():
            environment["PYTHONPATH"] = str(numpy.parent)
        if libraries := os.environ.get("LD_LIBRARY_PATH"):  # a cluster's Python may need it
            environment["LD_LIBRARY_PATH"] = libraries
        with ExitStack() as files:
            passed = [files.enter_context(_holding(source)).fileno()]
            numbers = (passed[0], limits.cpu_seconds, limits.memory_bytes, limits.scratch_bytes)
            words = [str(bubblewrap.PYTHON), "-BPS", "-c", _LAUNCHER, *map(str, numbers)]
            if self.isolation != "process":  # so that a slip can only be on the safe side
                passed.append(files.enter_context(_holding(bubblewrap.no_fork_filter())).fileno())
                words = bubblewrap.command(limits.scratch_bytes, passed[1]) + words
            else:
                folder = stack.enter_context(TemporaryDirectory(ignore_cleanup_errors=True))
                if shutil.disk_usage(folder).free < limits.scratch_bytes:
                    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))  # before a program does
                environment |= {"HOME": folder, "TMPDIR": folder}
            process = subprocess.Popen(
                words,
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                pass_fds=passed,
                cwd=folder,
                env=environment,
                start_new_session=True,  # one group to kill, and Ctrl-C cannot fail the program
            )
        stack.callback(_kill, stack.enter_context(process))
        return process

    def _finish(self, process: subprocess.Popen[bytes], pids: set[int]) -> ProgramRun:
        """Like communicate(), but it stops at the limits and does not wait for children."""
        output = bytearray(), bytearray()
        ending: Ending | None = None
        sleep_left, looked = self.limits.wall_seconds, time.monotonic()
        tick = min(1.0, sleep_left / 4)
        with selectors.DefaultSelector() as selector:
            for pipe, buffer in zip((process.stdout, process.stderr), output, strict=True):
                selector.register(cast(IO[bytes], pipe), selectors.EVENT_READ, buffer)
            while ending is None:
                exited = process.poll() is not None
                ready = selector.select(0 if exited else 0.1 if selector.get_map() else 0.002)
                for key, _ in ready:
                    if chunk := os.read(key.fd, 1 << 16):
                        key.data.extend(chunk)
                    else:
                        selector.unregister(key.fileobj)
                if sum(map(len, output)) > self.limits.output_bytes:
                    ending = "too much output"
                elif exited and not ready:
                    ending = "exited"
                elif not exited and time.monotonic() - looked >= tick:
                    # A tick at a time, so that a loaded or suspended machine cannot time it out.
                    looked = time.monotonic()
                    sleep_left -= 0 if self._is_busy(pids) else tick
                    ending = "timeout" if sleep_left <= 0 else None
        _kill(process)
        stdout, stderr = (buffer.decode(errors="replace") for buffer in output)
        if not stdout.startswith(_STARTED):
            raise self._broken(stderr)
        if process.wait() in (-signal.SIGXCPU, 128 + signal.SIGXCPU):
            ending = "timeout"
        return ProgramRun(ending, process.returncode, stdout.removeprefix(_STARTED), stderr)

    def _is_busy(self, pids: set[int]) -> bool:
        """Whether a thread is running, or waits for a core or the disk. Never, without /proc."""
        # Under bubblewrap the program is a child. A program's own children could work for ever.
        is_wrapped = self.isolation != "process"
        for process in _PROC.glob("[0-9]*") if is_wrapped else (_PROC / str(pid) for pid in pids):
            with suppress(OSError, IndexError):  # it may end at any moment
                threads = (process / "task").iterdir() if int(_status(process)[3]) in pids else ()
                if any(_status(thread)[0] in (b"R", b"D") for thread in threads):
                    return True
        return False

    def _broken(self, detail: str) -> E2camError:
        cause = detail.strip().rpartition("\n")[2] or "it gave no reason"
        if self.isolation == "process":
            return E2camError(f"Cannot start {bubblewrap.PYTHON} to test a program: {cause}.")
        return E2camError(
            f"Model-written code runs under bubblewrap, which does not work here: {cause}. "
            f"{bubblewrap.remedy(cause)} Or pass sandbox=process, to run that code with access to "
            "your files and network."
        )


@contextmanager
def _holding(content: str | bytes) -> Iterator[IO[bytes]]:
    with TemporaryFile() as file:
        file.write(content.encode(errors="replace") if isinstance(content, str) else content)
        file.seek(0)
        yield file


def _kill(process: subprocess.Popen[bytes]) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)


def _status(folder: Path) -> list[bytes]:
    """Of a process or a thread: the state, the parent, the group, the session and more."""
    return (folder / "stat").read_bytes().rpartition(b")")[2].split()

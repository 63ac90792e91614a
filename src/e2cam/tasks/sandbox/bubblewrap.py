"""What a program sees inside bubblewrap: the interpreter, NumPy and a scratch folder."""

import errno
import platform
import shutil
import struct
import subprocess
import sys
from functools import cache
from importlib.util import find_spec
from pathlib import Path

PYTHON = Path(getattr(sys, "_base_executable", sys.executable)).resolve()  # not the venv's link

_SYSTEM = ("/usr", "/lib", "/lib64", "/etc/ld.so.cache", "/etc/alternatives", "/nix/store")
# Per machine: the kernel's tag for it, the number of clone(), and those of fork() and vfork().
_SYSTEM_CALLS = {"x86_64": (0xC000003E, 56, (57, 58)), "aarch64": (0xC00000B7, 220, ())}
_CLONE3, _CLONE_THREAD, _X32_CALLS = 435, 0x10000, 0x40000000


def numpy_folder() -> Path | None:
    spec = find_spec("numpy")
    return Path(spec.origin).resolve().parent if spec and spec.origin else None


def command(scratch_bytes: int, filter_fd: int) -> list[str]:
    """The words that go before the interpreter's. `filter_fd` holds `no_fork_filter()`."""
    bwrap = shutil.which("bwrap")
    if bwrap is None:
        raise FileNotFoundError("bwrap is not installed")
    words = [bwrap, "--unshare-all", "--die-with-parent", "--cap-drop", "ALL"]
    words += ["--size", str(scratch_bytes)] if _can_size_tmpfs(bwrap) else []
    words += ["--tmpfs", "/tmp", "--chdir", "/tmp", "--dev", "/dev", "--proc", "/proc"]
    for path in _readable():
        words += ["--ro-bind-try", path, path]
    for path in ("/dev", "/proc", "/"):
        words += ["--remount-ro", path]
    return [*words, "--seccomp", str(filter_fd)] if no_fork_filter() else words


def remedy(cause: str) -> str:
    """For the last line that bubblewrap printed."""
    if "not installed" in cause:
        return "Install it: apt install bubblewrap."
    if "mount proc" in cause:
        return (
            "This container masks parts of /proc, so it cannot be mounted again. Start it with "
            "--security-opt systempaths=unconfined (Docker) or --security-opt unmask=ALL (Podman)."
        )
    return (
        "It needs user namespaces. On Ubuntu 24.04, AppArmor forbids them: add a profile for "
        "/usr/bin/bwrap with the rule `userns,`, or run `sudo sysctl "
        "kernel.apparmor_restrict_unprivileged_userns=0`. Start a container with --security-opt "
        "seccomp=unconfined --security-opt apparmor=unconfined."
    )


@cache
def no_fork_filter() -> bytes:
    """A seccomp program that allows threads but no new process; empty on an unknown machine.

    RLIMIT_NPROC would not do: it does not bind root, and each child would get its own
    allowance of CPU time and memory.
    """
    if platform.machine() not in _SYSTEM_CALLS:
        return b""
    architecture, clone, forks = _SYSTEM_CALLS[platform.machine()]
    load, if_equal, if_at_least, if_any_bit, verdict = 0x20, 0x15, 0x35, 0x45, 0x06
    allow = (verdict, 0, 0, 0x7FFF0000)
    refuse = (verdict, 0, 0, 0x50000 | errno.EPERM)
    unknown = (verdict, 0, 0, 0x50000 | errno.ENOSYS)
    # Each step is (operation, steps to skip if true, steps to skip if false, operand).
    steps = [(load, 0, 0, 4), (if_equal, 1, 0, architecture), refuse]
    steps += [(load, 0, 0, 0), (if_at_least, 0, 1, _X32_CALLS), refuse]
    steps += [(if_equal, 0, 1, _CLONE3), unknown]  # libc then uses clone(), whose flags show
    for number in forks:
        steps += [(if_equal, 0, 1, number), refuse]
    steps += [(if_equal, 0, 3, clone), (load, 0, 0, 16), (if_any_bit, 1, 0, _CLONE_THREAD)]
    return b"".join(struct.pack("HBBI", *step) for step in [*steps, refuse, allow])


@cache
def _readable() -> list[str]:
    # Only the libraries of the prefix: the prefix itself may be the home folder.
    prefixes = {Path(sys.base_prefix), Path(sys.base_prefix).resolve()}
    paths = [PYTHON, *(prefix / name for prefix in prefixes for name in ("lib", sys.platlibdir))]
    if numpy := numpy_folder():
        paths += [numpy, numpy.with_name("numpy.libs")]
    own = {str(path) for path in paths if not any(map(path.is_relative_to, _SYSTEM))}
    return [*_SYSTEM, *sorted(own)]


@cache
def _can_size_tmpfs(bwrap: str) -> bool:
    """Ubuntu 22.04's bubblewrap cannot."""
    return b"--size" in subprocess.run([bwrap, "--help"], capture_output=True).stdout

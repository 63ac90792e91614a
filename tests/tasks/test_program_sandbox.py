import fcntl
import os
import shutil
import signal
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest

import e2cam
from e2cam.errors import E2camError
from e2cam.tasks.grading.harness import run_tests
from e2cam.tasks.grading.stdio import pack_tests, run_stdio_tests
from e2cam.tasks.sandbox import sandbox as sandbox_module
from e2cam.tasks.sandbox.sandbox import Limits, Sandbox
from e2cam.tasks.task import Task

both = pytest.mark.parametrize("isolation", ["bubblewrap", "process"])
FUNCTION = Task("f", "code", "code", "", test="assert f() == 1", entry_point="f")
SCRIPT = Task("s", "code", "code", "", test=pack_tests([("", "1")]))
RIGHT = "def f(): return 1\nprint(1)"


@both
def test_a_program_gets_its_input_and_a_scratch_folder(isolation):
    program = "open('f', 'w').write(input())\nprint(__name__, open('f').read())\nexit(3)"
    run = Sandbox(isolation).run(program, stdin="é\n")
    assert (run.ending, run.exit_code, run.stdout) == ("exited", 3, "__main__ é\n")


@both
def test_the_environment_is_not_passed_on(isolation, monkeypatch):
    monkeypatch.setenv("EXAMPLE_KEY", "example")
    assert "EXAMPLE_KEY" not in Sandbox(isolation).run("import os; print(os.environ)").stdout


@both
def test_a_sleeper_is_stopped_by_the_wall_clock(isolation):
    sandbox = Sandbox(isolation, Limits(wall_seconds=0.4))
    assert sandbox.run("import time; time.sleep(600)").ending == "timeout"
    chatty = "import time\nwhile True: print(flush=True); time.sleep(0.03)"
    assert sandbox.run(chatty).ending == "timeout"


@both
def test_time_on_or_waiting_for_a_core_is_not_on_the_wall_clock(isolation):
    program = (
        "import threading, time\n"
        "def work(end=time.monotonic() + 0.5):\n"
        "    while time.monotonic() < end: pass\n"
        "threading.Thread(target=work).start()"
    )
    assert Sandbox(isolation, Limits(wall_seconds=0.2)).run(program).ending == "exited"


def test_waiting_does_not_use_up_cpu_time():
    run = Sandbox(limits=Limits(cpu_seconds=1)).run("import time; time.sleep(1.2); print('ok')")
    assert (run.ending, run.stdout) == ("exited", "ok\n")


def test_files_outside_are_out_of_reach(tmp_path):
    private = tmp_path / "private.txt"
    private.write_text("before")
    for path in (private, Path(__file__)):
        assert "FileNotFoundError" in Sandbox().run(f"open({str(path)!r})").stderr
    assert Sandbox().run(f"open({str(private)!r}, 'w').write('after')").exit_code != 0
    assert private.read_text() == "before"


def test_only_the_scratch_folder_is_writable():
    program = (
        "import os, numpy\n"
        "folders = ['/', '/usr', '/dev/shm', os.path.dirname(os.__file__), *numpy.__path__, '.']\n"
        "print([folder for folder in folders if os.access(folder, os.W_OK)])"
    )
    assert Sandbox().run(program).stdout == "['.']\n"


@both
def test_a_file_cannot_outgrow_the_scratch_folder(isolation):
    sandbox = Sandbox(isolation, Limits(scratch_bytes=1 << 20))
    assert "OSError" in sandbox.run("open('f', 'wb').write(bytes(2 << 20))").stderr


def test_there_is_no_network():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        run = Sandbox().run(f"import socket; socket.create_connection({listener.getsockname()})")
    assert "ConnectionRefusedError" in run.stderr


def test_threads_are_allowed_and_processes_are_not():
    thread = "import threading; threading.Thread(target=print, args=['ok']).start()"
    assert Sandbox().run(thread).stdout == "ok\n"
    for program in ("os.fork()", "subprocess.run([sys.executable, '-V'])"):
        assert "PermissionError" in Sandbox().run(f"import os, subprocess, sys; {program}").stderr


def test_a_plain_process_leaves_no_children(tmp_path):
    lock = tmp_path / "lock"
    program = (
        "import fcntl, os, time\n"
        f"file = open({str(lock)!r}, 'w'); fcntl.flock(file, fcntl.LOCK_EX)\n"
        "if os.fork() == 0:\n"
        "    time.sleep(30); file.write('survived'); file.close()"
    )
    assert Sandbox("process").run(program).ending == "exited"
    with lock.open() as file:
        fcntl.flock(file, fcntl.LOCK_EX)  # free once the child is gone
        assert file.read() == ""


@pytest.mark.parametrize(
    ("cause", "fix"),
    [
        ("No permissions to create a namespace", "seccomp=unconfined"),
        ("setting up uid map: Permission denied", "Ubuntu 24.04, AppArmor"),
        ("loopback: Failed RTM_NEWADDR: Operation not permitted", "Ubuntu 24.04, AppArmor"),
        ("Can't mount proc on /newroot/proc: Operation not permitted", "systempaths=unconfined"),
    ],
)
def test_a_broken_bubblewrap_is_an_error_that_names_the_fix(tmp_path, monkeypatch, cause, fix):
    fake = tmp_path / "bwrap"
    fake.write_text(f'#!/bin/sh\necho "bwrap: {cause}" >&2\nexit 1\n')
    fake.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(E2camError, match=rf"{cause}.*{fix}.*sandbox=process"):
        Sandbox().run("pass")


def test_a_misspelt_sandbox_is_refused_and_never_the_plain_process(tmp_path):
    team, tasks = e2cam.Team([e2cam.Agent("a", "Critic")], []), [FUNCTION]
    with pytest.raises(E2camError, match="'bubblewrap'"):
        e2cam.label(team, tasks, e2cam.Simulated(), out=tmp_path, sandbox="bublewrap")
    assert "FileNotFoundError" in Sandbox("bublewrap").run(f"open({__file__!r})").stderr


@pytest.mark.parametrize(
    ("misdeed", "outcome"),
    [
        ("while True: pass", "timeout"),
        ("hoard = [bytes(1 << 24) for _ in range(999)]", "raised MemoryError"),
        ("import os; os.fork()", "raised PermissionError"),
        ("import sys\nwhile True: sys.stderr.write('x' * 9999)", "too much output"),
        ("open({outside!r}, 'w')", "raised FileNotFoundError"),
        ("import socket; socket.create_connection({address})", "raised ConnectionRefusedError"),
    ],
)
def test_a_right_program_that_misbehaves_is_contained_and_fails(misdeed, outcome, tmp_path):
    sandbox = Sandbox(limits=Limits(cpu_seconds=1))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        misdeed = misdeed.format(outside=str(tmp_path / "f"), address=listener.getsockname())
        assert run_tests(sandbox, FUNCTION, f"{RIGHT}\n{misdeed}") == outcome
        assert run_stdio_tests(sandbox, SCRIPT, f"{RIGHT}\n{misdeed}") == f"{outcome} on test 1"
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert not any(tmp_path.iterdir())


def threaded_process_under(pid):
    """The process itself or its descendant, once the program has started its second thread."""
    while True:
        family = [pid]
        for member in family:
            if len(list(Path(f"/proc/{member}/task").iterdir())) > 1:
                return member
            family += map(int, Path(f"/proc/{member}/task/{member}/children").read_text().split())
        time.sleep(0.005)


@both
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_from_outside_does_not_fail_a_program(isolation, number, monkeypatch):
    started, start = [], subprocess.Popen
    sandbox = Sandbox(isolation)
    sandbox.check()
    monkeypatch.setattr(
        subprocess, "Popen", lambda *a, **k: started.append(start(*a, **k)) or started[-1]
    )
    pause = "import threading as t; (timer := t.Timer(0.6, id, [0])).start(); timer.join()"
    with ThreadPoolExecutor(1) as pool:
        outcome = pool.submit(run_tests, sandbox, FUNCTION, f"{pause}\n{RIGHT}")
        while not (started or outcome.done()):
            time.sleep(0.005)
        os.kill(threaded_process_under(started[0].pid), number)
    assert (outcome.result(), len(started)) == ("passed", 2 * 2)


def test_a_program_that_kills_itself_fails():
    assert run_tests(Sandbox(), FUNCTION, "import os; os.kill(os.getpid(), 15)") == "exited early"


@both
def test_a_full_temporary_disk_is_an_error(isolation, monkeypatch):
    monkeypatch.setattr(sandbox_module, "TemporaryFile", partial(open, "/dev/full", "r+b"))
    with pytest.raises(E2camError, match=r"No space left.*TMPDIR"):
        run_tests(Sandbox(isolation), FUNCTION, RIGHT)


def test_a_plain_process_needs_room_for_its_scratch_files(tmp_path):
    limits = Limits(scratch_bytes=2 * shutil.disk_usage(tmp_path).total)
    with pytest.raises(E2camError, match="No space left"):
        run_tests(Sandbox("process", limits), FUNCTION, RIGHT)


def test_tests_that_cannot_start_are_an_error():
    with pytest.raises(E2camError, match=r"could not start.*(Memory|Import)Error"):
        run_tests(Sandbox(limits=Limits(memory_bytes=1 << 20)), FUNCTION, RIGHT)

import fcntl
import socket
from pathlib import Path

import pytest

from e2cam.errors import E2camError
from e2cam.tasks.sandbox import Limits, Sandbox

both = pytest.mark.parametrize("isolation", ["bubblewrap", "process"])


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
    sandbox = Sandbox(isolation, Limits(wall_seconds=2))
    assert sandbox.run("import time; time.sleep(600)").ending == "timeout"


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


def test_a_broken_bubblewrap_is_an_error(tmp_path, monkeypatch):
    fake = tmp_path / "bwrap"
    fake.write_text("#!/bin/sh\necho 'bwrap: No permissions to create a namespace' >&2\nexit 1\n")
    fake.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(E2camError, match=r"No permissions.*sandbox=process"):
        Sandbox().run("pass")


def test_a_misspelt_sandbox_is_refused():
    with pytest.raises(E2camError, match="Did you mean 'bubblewrap'"):
        Sandbox("bublewrap")

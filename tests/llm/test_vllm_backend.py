import asyncio
import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock
from loopback import LoopbackServer

from e2cam.errors import E2camError
from e2cam.llm.calls import ChatMessage, Request, Sampling
from e2cam.llm.client import LLM, RetryPolicy
from e2cam.llm.redaction import hide_keys
from e2cam.llm.store import CallStore
from e2cam.llm.vllm import Vllm

FAKE = [sys.executable, str(Path(__file__).with_name("fake_vllm.py"))]
JOB = """
import asyncio, pathlib, signal, sys
from e2cam.llm.calls import ChatMessage, Request, Sampling
from e2cam.llm.client import LLM
from e2cam.llm.store import CallStore
from e2cam.llm.vllm import Vllm

async def main():
    backend = Vllm(command=sys.argv[2:]).backend(log_dir=pathlib.Path(sys.argv[1]))
    async with LLM(backend, CallStore(None)) as llm:
        await llm.complete(Request((ChatMessage("user", "Hi"),), Sampling(), 0))
        print("serving", flush=True)
        await asyncio.sleep(300)

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background shell ignores it
asyncio.run(main())
"""


@pytest.fixture(autouse=True)
def no_process_is_left(tmp_path, monkeypatch):
    lock = tmp_path / "alive"
    lock.touch()
    monkeypatch.setenv("FAKE_VLLM_LOCK", str(lock))
    yield
    with FileLock(lock, timeout=60):
        pass


@pytest.fixture
def launch(tmp_path):
    """Make one call, and return the arguments that the server was started with."""

    async def main(*model, command=FAKE, **options):
        backend = Vllm(*model, command=command, **options).backend(log_dir=tmp_path)
        async with LLM(backend, CallStore(None), RetryPolicy(1000, max_delay=0.05)) as llm:
            reply = await llm.complete(Request((ChatMessage("user", "Hi"),), Sampling(), 0))
        return json.loads(reply.text)

    return lambda *model, **options: asyncio.run(main(*model, **options))


def test_qwen3_is_served_on_loopback_with_its_parser(launch):
    arguments = launch(tensor_parallel=2, data_parallel=4, extra_args=["--max-model-len", "9"])
    assert " ".join(arguments) == (
        f"Qwen/Qwen3-8B --host 127.0.0.1 --port {arguments[4]} --enable-prompt-tokens-details "
        "--disable-uvicorn-access-log --reasoning-parser qwen3 --tensor-parallel-size 2 "
        "--data-parallel-size 4 --max-model-len 9"
    )


def test_vllm_finds_its_own_programs_and_needs_no_cuda_compiler(launch, monkeypatch):
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    variables = launch(extra_args=["--reply-with-variables"], startup_timeout=900)
    assert variables["PATH"] == f"{Path(sys.executable).parent}:/usr/bin:/bin"
    assert variables["VLLM_USE_FLASHINFER_SAMPLER"] == "0"
    assert variables["VLLM_ENGINE_READY_TIMEOUT_S"] == "900"


@pytest.mark.parametrize(("length", "flag"), [(None, "-1"), (8192, "8192")])
def test_the_context_is_fitted_to_the_gpu_unless_it_is_given(launch, length, flag):
    assert launch(max_model_len=length)[-2:] == ["--max-model-len", flag]


def test_other_models_get_no_reasoning_parser(launch):
    assert "--reasoning-parser" not in launch("Qwen/Qwen2.5-7B-Instruct")


def test_a_command_with_placeholders_gets_only_the_users_flags(launch):
    arguments = launch("m", command=[*FAKE, "{model}", "--port", "{port}"], extra_args=["--x"])
    assert arguments == ["m", "--port", arguments[2], "--x"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"extra_args": ["--die-at-start"]}, r"ready. Cause: torch.Out.*of memory\nThe end of"),
        ({"extra_args": ["--bad-setting"]}, "Cause: Value error, Too long"),
        ({"extra_args": ["--die-on-call"]}, r"(?s)status 4 during the job.*EngineDeadError"),
        ({"extra_args": ["--never-ready"], "startup_timeout": 0.5}, r"llm\.startup_timeout"),
        ({"command": ["no-such-program"]}, "no-such-program, which is not a program"),
        ({"command": [*FAKE, "{model}"]}, r"Put \{port\} in llm\.command"),
    ],
)
def test_a_server_that_fails_is_explained(launch, options, message):
    with pytest.raises(E2camError, match=message):
        launch(**options)


def test_keys_on_the_command_line_are_used_and_stay_out_of_the_log(launch, tmp_path):
    flags = ["--api-key", "secret-1", "secret-2", "--hf-token=secret-3", "--enforce-eager"]
    assert launch(extra_args=flags)[-5:] == flags
    log = (tmp_path / "vllm.log").read_text()
    assert "'--api-key', '[key]', '[key]', '--hf-token=[key]', '--enforce-eager'" in log


def test_the_record_of_a_run_holds_no_key():
    llm = {
        "command": ["sh", "-c", "serve {port} --api-key 'secret-1' secret-2"],
        "extra_args": ["--hf-token=secret-3"],
        "extra_body": {"max_tokens": 9, "sources": [{"auth": {"key": "secret-4"}}]},
    }
    hide_keys(llm)
    assert "secret" not in str(llm)
    assert (llm["extra_args"], llm["extra_body"]["max_tokens"]) == (["--hf-token=***"], 9)


def test_a_port_in_use_is_refused(launch):
    with LoopbackServer() as other, pytest.raises(E2camError, match="is not free"):
        launch(port=other.port)


@pytest.mark.parametrize(
    ("programs", "problem"),
    [(["nvidia-smi"], "vLLM is not installed"), (["vllm"], "no GPU"), ([], "not installed and no")],
)
def test_missing_vllm_or_gpu_names_the_other_back_ends(
    launch, tmp_path, monkeypatch, programs, problem
):
    for name in programs:
        (tmp_path / name).write_text("#!/bin/sh\necho 'GPU 0: Fake'\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0" if "nvidia-smi" in programs else "")
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    with pytest.raises(E2camError, match=f"{problem}.*llm=server.*llm=local.*llm=simulated"):
        launch(command=None)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_the_server_ends_with_a_job_that_is_signalled(tmp_path, number):
    command = [sys.executable, "-c", JOB, tmp_path, *FAKE]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as job:
        assert job.stdout.readline() == b"serving\n"
        job.send_signal(number)
    assert job.returncode == -number

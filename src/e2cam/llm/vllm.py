"""`llm=vllm`: starts a vLLM server, calls it, and stops it."""

import asyncio
import math
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, field
from pathlib import Path
from typing import Any

from e2cam.errors import E2camError
from e2cam.llm import watchdog
from e2cam.llm.backend import Backend, TransientError
from e2cam.llm.calls import Completion, Request
from e2cam.llm.dialect import Dialect
from e2cam.llm.endpoint import Endpoint
from e2cam.llm.origins import Origin, fingerprint
from e2cam.llm.redaction import without_credentials
from e2cam.llm.server import Seconds, Served, ServerBackend, Words
from e2cam.settings import Count, checked

_HOST = "127.0.0.1"
_POLL = 0.2
_TAIL_LINES = 10
_ERROR = re.compile(r"(\b[\w.]*(Error|Exception)|\berror): .{1,1000}|Value error, .{1,1000}")
_NO_CAUSE = re.compile(r"\b(DEBUG|INFO|WARNING)\b|root cause")
_ON_WEIGHTS = re.compile(
    r"(?<!\S)(?:serve|-m|-q|-hf|--(?:model(?:-path)?|revision|quantization|dtype|lora(?:-modules)?))"
    r"(?:[= ][^-\s]\S*)+"
)
_INSTALL = 'pip install -e ".[vllm]" -c constraints-vllm.txt'
_OTHER_BACK_ENDS = (
    "Or choose another back end: llm=server for a running OpenAI-compatible server, llm=local for "
    "a small model in this process, or llm=simulated for no model at all."
)


@checked
class Vllm(Served):
    """Starts `vllm serve` for each job that has a call to send, and stops it afterwards."""

    name = "vllm"

    model: str = "Qwen/Qwen3-8B"
    _: KW_ONLY
    # In place of `vllm serve`. It may hold {model} and {port}.
    command: Words | None = field(default=None, repr=False)
    tensor_parallel: Count = 1  # GPUs for each replica
    data_parallel: Count = 1  # replicas
    max_model_len: Count | None = None  # tokens of context; null: as many as fit the GPU
    extra_args: Words = field(default=(), repr=False)  # more flags for vLLM
    port: int | None = None  # null: any free one
    startup_timeout: Seconds = 1800.0  # seconds, download included

    @property
    def gpus(self) -> int:
        return self.tensor_parallel * self.data_parallel

    def _backend(self, tasks: Sequence[Any], log_dir: Path) -> Backend:
        return VllmBackend(self, log_dir / "vllm.log")


class VllmBackend(ServerBackend):
    _options: Vllm

    def __init__(self, options: Vllm, log_file: Path) -> None:
        endpoint = Endpoint(f"http://{_HOST}/v1", None)  # `start` gives it a port
        super().__init__(options, options.model, endpoint, Dialect(options))
        self._command = list(options.command or ())
        self._is_template = any("{model}" in word or "{port}" in word for word in self._command)
        if self._is_template and not (options.port or "{port}" in " ".join(self._command)):
            raise E2camError("Put {port} in llm.command, or set llm.port to the port that it uses.")
        self._flags: list[str] = []
        for kind, size in (("tensor", options.tensor_parallel), ("data", options.data_parallel)):
            if size > 1:
                self._flags += [f"--{kind}-parallel-size", str(size)]
        # Left alone, vLLM refuses to start where the model's whole context does not fit the GPU.
        given = re.search("--max[-_]model[-_]len", " ".join([*self._command, *options.extra_args]))
        if options.max_model_len or not (given or self._is_template):
            self._flags += ["--max-model-len", str(options.max_model_len or -1)]  # -1: what fits
        self._flags += options.extra_args
        self._log_file = log_file
        self._log_start = 0
        self._watchdog: subprocess.Popen[bytes] | None = None

    async def origins(self, model: str | None) -> list[Origin]:
        """From the command, since the port changes and a stored job starts no server."""
        try:
            await self._program()
        except E2camError:
            return [Origin("llm=vllm", None)]
        words = [word for word in (*self._command, *self._flags) if word != "{model}"]
        flags = _ON_WEIGHTS.findall(" ".join(words))
        weights = {"flags": " ".join(without_credentials(flag) for flag in sorted(flags))}
        paths = [self.model, *re.split("[= ]", " ".join(flags))]
        if files := "".join(await asyncio.to_thread(lambda: [fingerprint(p) for p in paths if p])):
            weights["files"] = files
        return [Origin("llm=vllm", weights)]

    async def start(self) -> None:
        program, port = await self._program(), _free_port(self._options.port)
        command = self._command_line(program, port)
        given = re.search(r"(?i)api[-_]key[= ](\S+)", " ".join(command))
        key = given[1] if given else os.environ.get("VLLM_API_KEY")
        self.endpoint = Endpoint(f"http://{_HOST}:{port}/v1", key)
        await super().start()
        self._launch(command)
        deadline = time.monotonic() + (seconds := self._options.startup_timeout)
        while True:
            with suppress(TransientError):
                if (await self.endpoint.get("../health")).status == 200:
                    return
            self._check_alive("before it was ready")
            if time.monotonic() > deadline:
                raise E2camError(
                    f"vLLM was not ready after {seconds:g} seconds. If it was still "
                    f"loading, raise llm.startup_timeout. {self._log_tail()}"
                )
            await asyncio.sleep(_POLL)

    async def close(self) -> None:
        try:
            await super().close()
        finally:
            if self._watchdog is not None:
                self._watchdog.terminate()
                await asyncio.to_thread(self._watchdog.communicate)

    async def complete(self, request: Request) -> Completion:
        try:
            return await super().complete(request)
        except (TransientError, E2camError):
            self._check_alive("during the job")  # nothing restarts it, so retries would be futile
            raise

    async def _program(self) -> list[str]:
        return self._command or [await asyncio.to_thread(_find_usable_vllm), "serve"]

    def _command_line(self, program: list[str], port: int) -> list[str]:
        if self._is_template:
            words = [word.replace("{port}", str(port)) for word in program]
            return [word.replace("{model}", self.model) for word in words] + self._flags
        line = [*program, self.model, "--host", _HOST, "--port", str(port)]
        line += ["--enable-prompt-tokens-details", "--disable-uvicorn-access-log"]
        if "qwen3" in self.model.lower():
            line += ["--reasoning-parser", "qwen3"]
        return line + self._flags

    def _launch(self, command: list[str]) -> None:
        if (program := shutil.which(command[0])) is None:
            raise E2camError(
                f"llm.command starts with {shlex.quote(command[0])}, which is not a program here."
            )
        defaults = {
            # It would be compiled at the start, with nvcc, though no seeded call uses it.
            "VLLM_USE_FLASHINFER_SAMPLER": "0",
            "VLLM_ENGINE_READY_TIMEOUT_S": str(math.ceil(self._options.startup_timeout)),
        }
        # vLLM runs programs of its own environment, such as ninja, which need not be activated.
        path = os.pathsep.join([str(Path(program).absolute().parent), *os.get_exec_path()])
        own = {"PATH": path, "VLLM_NO_USAGE_STATS": "1", "DO_NOT_TRACK": "1"}
        try:
            self._log_file.parent.mkdir(parents=True, exist_ok=True)
            with self._log_file.open("ab") as log:
                self._log_start = log.tell()
                self._watchdog = subprocess.Popen(
                    [sys.executable, "-I", watchdog.__file__, *command],
                    stdin=subprocess.PIPE,
                    stdout=log,
                    stderr=log,
                    env=defaults | dict(os.environ) | own,
                    start_new_session=True,  # so that it outlives a kill of our process group
                )
        except OSError as error:
            raise E2camError(f"Cannot start vLLM with its log: {error}.") from error

    def _check_alive(self, when: str) -> None:
        if self._watchdog is not None and (status := self._watchdog.poll()) is not None:
            raise E2camError(f"vLLM exited with status {status} {when}. {self._log_tail()}")

    def _log_tail(self) -> str:
        try:
            with self._log_file.open(errors="replace") as log:
                log.seek(self._log_start)
                lines = log.read().splitlines()
        except OSError:
            lines = []
        if not lines:
            return f"It wrote nothing to {self._log_file}."
        # The cause is often hundreds of lines up, above the errors of the processes that it ends.
        errors = (_ERROR.search(line) for line in lines if not _NO_CAUSE.search(line))
        causes = [*dict.fromkeys(error[0] for error in errors if error)][-3:]
        heading = f"The end of {self._log_file}:"
        return "\n".join([*(f"Cause: {cause}" for cause in causes), heading, *lines[-_TAIL_LINES:]])


def _find_usable_vllm() -> str:
    # Beside the interpreter first, since its virtual environment need not be activated.
    program = shutil.which("vllm", path=Path(sys.executable).parent) or shutil.which("vllm")
    has_gpu = visible_gpus() or Path("/dev/kfd").exists()  # the latter is AMD's
    if program and has_gpu:
        return program
    if program:
        problem = "no GPU was found. For other hardware, give the launch command in llm.command"
    elif has_gpu:
        problem = f"vLLM is not installed. In e2cam's folder, run: {_INSTALL}"
    else:
        problem = "vLLM is not installed and no GPU was found. Use a machine that has both"
    raise E2camError(f"llm=vllm cannot start: {problem}. {_OTHER_BACK_ENDS}")


def visible_gpus() -> list[str]:
    """Asks NVIDIA's driver, since vLLM may live in another environment than our torch."""
    try:
        listing = subprocess.check_output(["nvidia-smi", "-L"], text=True, timeout=300)
    except (OSError, subprocess.SubprocessError):
        return []
    present = re.findall(r"(?m)^GPU (\d+):", listing)
    chosen = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(present))
    return [gpu for gpu in chosen.split(",") if present and gpu not in ("", "-1")]


def _free_port(wanted: int | None) -> int:
    """Refuses a taken port, where another server would answer in our server's place."""
    try:
        with socket.create_server((_HOST, wanted or 0)) as probe:
            return int(probe.getsockname()[1])
    except (OSError, OverflowError) as error:
        raise E2camError(
            f"llm.port={wanted} is not free. Leave it unset, or use llm=server to call a server "
            "that is already running."
        ) from error

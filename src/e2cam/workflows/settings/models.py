"""The back ends that code can choose. Each only describes one: a job starts and stops it."""

import os
import shlex
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import get_type_hints

from pydantic import PositiveInt, TypeAdapter, ValidationError

from e2cam.errors import E2camError
from e2cam.graph.price import Price
from e2cam.io.downloads import data_dir
from e2cam.llm.backend import Backend
from e2cam.llm.calls import Sampling
from e2cam.llm.dialect import Dialect
from e2cam.llm.local import LocalBackend
from e2cam.llm.server import ServerBackend
from e2cam.llm.server_group import ServerGroup
from e2cam.llm.vllm import VllmBackend
from e2cam.runtime.functions import FunctionBackend
from e2cam.runtime.replay import RecordedBackend
from e2cam.simulation.backend import SimulatedBackend
from e2cam.simulation.readers import MarkedBackend
from e2cam.simulation.world import World
from e2cam.tasks.task import Task

NEEDS_A_MODEL = (
    "Give llm= an e2cam.Server, Vllm, Local, Recorded or Simulated. Only a team that is all "
    "functions needs none."
)
_FUNCTIONS_AT_ONCE = 16  # with no model, whose concurrency they otherwise match


@dataclass(frozen=True, kw_only=True)
class Model(ABC):
    sampling: Sampling = Sampling()
    attempts: int = 8
    tag: str | None = None  # keeps apart the stored calls of models that share a name
    same_model: bool = False  # as the one whose replies are stored under its name
    price: Price | None = None

    def __post_init__(self) -> None:
        for name, expected in get_type_hints(type(self), include_extras=True).items():
            try:
                TypeAdapter(expected).validate_python(getattr(self, name), strict=True)
            except ValidationError as error:  # which would show the value, and so perhaps a key
                kind, problem = type(self).__name__, error.errors()[0]["msg"].removeprefix("Input ")
                raise E2camError(f"The {name} of {kind} {problem}.") from None

    @abstractmethod
    def _backend(self, tasks: Sequence[Task], log_dir: Path) -> Backend: ...


@dataclass(frozen=True)
class Server(Model):
    """Any OpenAI-compatible endpoint, or several that serve one model."""

    base_url: str | Sequence[str] = field(repr=False)  # it may hold a key
    model: str
    api_key_env: str = field(default="OPENAI_API_KEY", kw_only=True)
    extensions: bool = field(default=True, kw_only=True)
    concurrency: int = field(default=64, kw_only=True)
    timeout: float = field(default=600.0, kw_only=True)
    omit: str | Sequence[str] = field(default=(), kw_only=True)
    extra_body: Mapping[str, object] | None = field(default=None, kw_only=True, repr=False)
    logprobs: bool = field(default=False, kw_only=True)

    def _backend(self, tasks: Sequence[Task], log_dir: Path) -> Backend:
        if self.sampling.thinking and not self.extensions:
            raise E2camError("The thinking switch is an extension. Set llm.extensions=true.")
        dialect = _dialect(self, self.extensions)  # shared, so what one server refuses is said once
        servers = [
            ServerBackend(
                url,
                self.model,
                api_key=os.environ.get(self.api_key_env),
                concurrency=self.concurrency,
                timeout=self.timeout,
                dialect=dialect,
            )
            for url in (
                [self.base_url] if isinstance(self.base_url, str) else self.base_url or [""]
            )
        ]
        return servers[0] if len(servers) == 1 else ServerGroup(servers)


@dataclass(frozen=True)
class Vllm(Model):
    """Starts `vllm serve` for each job that has a call to send, and stops it afterwards."""

    model: str = "Qwen/Qwen3-8B"
    command: str | Sequence[str] | None = field(default=None, kw_only=True, repr=False)
    tensor_parallel: int = field(default=1, kw_only=True)
    data_parallel: int = field(default=1, kw_only=True)
    extra_args: str | Sequence[str] = field(default=(), kw_only=True, repr=False)
    port: int | None = field(default=None, kw_only=True)
    startup_timeout: float = field(default=1800.0, kw_only=True)
    concurrency: int = field(default=64, kw_only=True)
    timeout: float = field(default=600.0, kw_only=True)
    omit: str | Sequence[str] = field(default=(), kw_only=True)
    extra_body: Mapping[str, object] | None = field(default=None, kw_only=True, repr=False)
    logprobs: bool = field(default=False, kw_only=True)
    max_model_len: PositiveInt | None = field(default=None, kw_only=True)

    def _backend(self, tasks: Sequence[Task], log_dir: Path) -> Backend:
        return VllmBackend(
            self.model,
            command=_words(self.command or ()),
            tensor_parallel=self.tensor_parallel,
            data_parallel=self.data_parallel,
            max_model_len=self.max_model_len,
            extra_args=_words(self.extra_args),
            port=self.port,
            startup_timeout=self.startup_timeout,
            concurrency=self.concurrency,
            timeout=self.timeout,
            dialect=_dialect(self),
            log_file=log_dir / "vllm.log",
        )


@dataclass(frozen=True)
class Local(Model):
    """A small model in this process."""

    model: str = "HuggingFaceTB/SmolLM2-360M-Instruct"
    device: str = field(default="auto", kw_only=True)
    batch_size: int = field(default=32, kw_only=True)
    logprobs: bool = field(default=False, kw_only=True)

    def _backend(self, tasks: Sequence[Task], log_dir: Path) -> Backend:
        return LocalBackend(
            self.model, device=self.device, batch_size=self.batch_size, logprobs=self.logprobs
        )


@dataclass(frozen=True)
class Recorded(Model):
    """Published replies of real models, for a voting team with no edges."""

    model: str | None = None  # for agents that name none

    def _backend(self, tasks: Sequence[Task], log_dir: Path) -> Backend:
        return RecordedBackend(self.model, tasks, data_dir())


@dataclass(frozen=True)
class Simulated(Model):
    """No model: a planted world that knows the answers, for trying code out."""

    world: int = 0

    def _backend(self, tasks: Sequence[Task], log_dir: Path) -> Backend:
        kind = MarkedBackend if any(task.has_marks for task in tasks) else SimulatedBackend
        return kind(World(self.world), tasks)


@dataclass(frozen=True)
class NoModel(Model):
    """For a team that is all functions."""

    def _backend(self, tasks: Sequence[Task], log_dir: Path) -> Backend:
        return FunctionBackend(_FUNCTIONS_AT_ONCE)


def backend_of(model: Model, tasks: Sequence[Task] = (), log_dir: Path = Path()) -> Backend:
    backend = model._backend(tasks, log_dir)
    backend.same_model = model.same_model
    if model.tag:
        backend.identity += f"@{model.tag}"
    return backend


def _dialect(model: Server | Vllm, extensions: bool = True) -> Dialect:
    return Dialect(
        extensions=extensions,
        omit=_words(model.omit),
        extra_body=model.extra_body,
        logprobs=model.logprobs,
    )


def _words(line: str | Sequence[str]) -> Sequence[str]:
    return shlex.split(line) if isinstance(line, str) else line

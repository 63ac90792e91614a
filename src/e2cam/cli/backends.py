"""The `llm` config group."""

import os
import shlex
from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PlainSerializer

from e2cam.cli.settings import Count, OneOrMany, Section
from e2cam.errors import E2camError
from e2cam.llm.backend import Backend
from e2cam.llm.calls import Sampling
from e2cam.llm.local import LocalBackend
from e2cam.llm.server import ServerBackend
from e2cam.llm.server_group import ServerGroup
from e2cam.llm.vllm import VllmBackend
from e2cam.simulation.backend import SimulatedBackend
from e2cam.simulation.world import World
from e2cam.tasks.task import Task

_WHEN_THINKING = {"temperature": 0.6, "top_p": 0.95, "max_tokens": 16384}
_Seconds = Annotated[float, Field(gt=0)]
_Words = Annotated[
    tuple[str, ...], BeforeValidator(lambda v: shlex.split(v) if isinstance(v, str) else v)
]
_Urls = Annotated[
    tuple[str, ...],
    Field(min_length=1),
    OneOrMany,
    PlainSerializer(lambda urls: urls[0] if len(urls) == 1 else list(urls)),
]


class SamplingSettings(Section):
    thinking: bool
    temperature: Annotated[float, Field(ge=0)] | None
    top_p: Annotated[float, Field(gt=0, le=1)] | None
    top_k: Annotated[int, Field(ge=-1)]
    min_p: Annotated[float, Field(ge=0, le=1)]
    max_tokens: Count | None

    def resolve(self) -> Sampling:
        advice: dict[str, Any] = _WHEN_THINKING if self.thinking else {}
        return Sampling(**advice | self.model_dump(exclude_none=True))


class _Llm(Section):
    sampling: SamplingSettings
    attempts: Count
    tag: str | None

    def backend(self, tasks: Sequence[Task], log_dir: Path) -> Backend:
        backend = self._backend(tasks, log_dir)
        if self.tag:
            backend.identity += f"@{self.tag}"
        return backend

    @abstractmethod
    def _backend(self, tasks: Sequence[Task], log_dir: Path) -> Backend: ...

    def _arguments(self, *but: str) -> dict[str, Any]:
        return self.model_dump(exclude={"name", "sampling", "attempts", "tag", *but})


class _Vllm(_Llm):
    name: Literal["vllm"]
    model: str
    command: _Words | None
    tensor_parallel: Count
    data_parallel: Count
    extra_args: _Words
    port: int | None
    startup_timeout: _Seconds
    concurrency: Count
    timeout: _Seconds

    def _backend(self, tasks: Sequence[Task], log_dir: Path) -> Backend:
        return VllmBackend(**self._arguments(), log_file=log_dir / "vllm.log")


class _Server(_Llm):
    name: Literal["server"]
    base_url: _Urls
    model: str
    api_key_env: str
    extensions: bool
    concurrency: Count
    timeout: _Seconds

    def _backend(self, tasks: Sequence[Task], log_dir: Path) -> Backend:
        if self.sampling.thinking and not self.extensions:
            raise E2camError("The thinking switch is an extension. Set llm.extensions=true.")
        key = os.environ.get(self.api_key_env)
        arguments = self._arguments("api_key_env", "base_url")
        servers = [ServerBackend(url, **arguments, api_key=key) for url in self.base_url]
        return servers[0] if len(servers) == 1 else ServerGroup(servers)


class _Local(_Llm):
    name: Literal["local"]
    model: str
    device: str
    batch_size: Count

    def _backend(self, tasks: Sequence[Task], log_dir: Path) -> Backend:
        return LocalBackend(**self._arguments())


class _Simulated(_Llm):
    name: Literal["simulated"]
    world: int

    def _backend(self, tasks: Sequence[Task], log_dir: Path) -> Backend:
        return SimulatedBackend(World(self.world), tasks)


LlmSettings = Annotated[_Vllm | _Server | _Local | _Simulated, Field(discriminator="name")]

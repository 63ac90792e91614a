"""The `llm` config group."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PlainSerializer

from e2cam.graph.price import Price
from e2cam.llm.backend import Backend
from e2cam.llm.calls import Sampling
from e2cam.tasks.task import Task
from e2cam.workflows.settings.common import IF_SET, Count, OneOrMany, Section
from e2cam.workflows.settings.models import (
    Local,
    Model,
    NoModel,
    Recorded,
    Server,
    Simulated,
    Vllm,
    backend_of,
)

_MODELS = {
    "vllm": Vllm,
    "server": Server,
    "local": Local,
    "recorded": Recorded,
    "simulated": Simulated,
    "functions": NoModel,
}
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
    same_model: bool = Field(False, exclude=True)  # said once, so it must not rename a folder
    price: Annotated[Price | None, IF_SET] = None

    def backend(self, tasks: Sequence[Task], log_dir: Path) -> Backend:
        """The keys are the arguments of the Python API's class."""
        settings: dict[str, Any] = dict(self) | {"sampling": self.sampling.resolve()}
        return backend_of(_MODELS[settings.pop("name")](**settings), tasks, log_dir)


class _Served(_Llm):
    concurrency: Count
    timeout: _Seconds
    omit: Annotated[_Words, IF_SET] = ()
    extra_body: Annotated[dict[str, Any] | None, IF_SET] = None
    logprobs: Annotated[bool, IF_SET] = False


class _Vllm(_Served):
    name: Literal["vllm"]
    model: str
    command: _Words | None
    tensor_parallel: Count
    data_parallel: Count
    max_model_len: Annotated[Count | None, IF_SET] = None
    extra_args: _Words
    port: int | None
    startup_timeout: _Seconds


class _Server(_Served):
    name: Literal["server"]
    base_url: _Urls
    model: str
    api_key_env: str
    extensions: bool


class _Local(_Llm):
    name: Literal["local"]
    model: str
    device: str
    batch_size: Count
    logprobs: Annotated[bool, IF_SET] = False


class _Recorded(_Llm):
    name: Literal["recorded"]
    model: str | None


class _Simulated(_Llm):
    name: Literal["simulated"]
    world: int


class _Functions(_Llm):
    name: Literal["functions"]


def _as_config(value: object) -> object:
    for name, kind in _MODELS.items():
        if isinstance(value, Model) and isinstance(value, kind):
            return vars(value) | {"name": name, "sampling": vars(value.sampling)}
    return value


LlmSettings = Annotated[
    _Vllm | _Server | _Local | _Recorded | _Simulated | _Functions,
    Field(discriminator="name"),
    BeforeValidator(_as_config),
]

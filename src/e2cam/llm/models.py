"""What `llm=` chooses. Each only describes a model: a job starts and stops its back end."""

import os
import shlex
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, field
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import BeforeValidator, Field, PlainSerializer, PlainValidator

from e2cam.errors import E2camError
from e2cam.llm.backend import Backend
from e2cam.llm.calls import Price, Sampling
from e2cam.llm.dialect import Dialect
from e2cam.llm.endpoint import Endpoint
from e2cam.llm.local import LocalBackend
from e2cam.llm.server import ServerBackend
from e2cam.llm.server_group import ServerGroup
from e2cam.llm.vllm import VllmBackend
from e2cam.settings import Count, adapter, checked

_WHEN_THINKING = {"temperature": 0.6, "top_p": 0.95, "max_tokens": 16384}  # Qwen3's advice
_Seconds = Annotated[float, Field(gt=0)]
_Words = Annotated[
    Sequence[str], BeforeValidator(lambda v: shlex.split(v) if isinstance(v, str) else v or ())
]


def _sampling(value: Any) -> Sampling | dict[str, Any]:
    """A config's keys stay a dict, since what they leave open depends on where they are used."""
    if not isinstance(value, Sampling | Mapping):
        raise ValueError("give an e2cam.Sampling")
    keys = vars(value) if isinstance(value, Sampling) else value
    given = {key: item for key, item in keys.items() if item is not None}
    whole: Sampling = adapter(Sampling).validate_python(given, extra="forbid")
    left_open = _WHEN_THINKING.keys() - given.keys()
    return vars(whole) | dict.fromkeys(left_open) if left_open else whole


@checked
class Model(ABC):
    name: ClassVar[str]

    _: KW_ONLY
    sampling: Annotated[
        Sampling | Mapping[str, Any],
        PlainValidator(_sampling),
        PlainSerializer(lambda value: value if isinstance(value, dict) else vars(value)),
    ] = Sampling()
    attempts: Count = 8
    tag: str | None = None  # keeps apart the stored calls of models that share a name
    # True: the replies stored under its name are this model's, though it has moved.
    same_model: Annotated[bool, Field(exclude=True)] = False
    price: Price | None = None  # for a million tokens, as in {input:0.1,output:0.4,cached:0.05}

    @property
    def gpus(self) -> int:
        """How many it takes on this machine."""
        return 0

    def sampling_beside(self, main: Sampling | None = None) -> Sampling:
        """What a config leaves open follows the job's main model, or else Qwen3's advice."""
        if isinstance(self.sampling, Sampling):
            return self.sampling
        usual: dict[str, Any] = _WHEN_THINKING if self.sampling["thinking"] else {}
        usual = {key: getattr(main, key) for key in _WHEN_THINKING} if main else usual
        return Sampling(**usual | {k: v for k, v in self.sampling.items() if v is not None})

    def backend(self, tasks: Sequence[Any] = (), log_dir: Path = Path()) -> Backend:
        """A recorded or simulated one must know the tasks that it will be asked."""
        backend = self._backend(tasks, log_dir)
        backend.same_model = self.same_model
        if self.tag:
            backend.identity += f"@{self.tag}"
        return backend

    @abstractmethod
    def _backend(self, tasks: Sequence[Any], log_dir: Path) -> Backend: ...


@checked
class Served(Model):
    """A model behind OpenAI's API."""

    _: KW_ONLY
    concurrency: Count | None = None  # the most calls at once, for each server; null: as it reports
    timeout: _Seconds = 600.0  # seconds for one whole reply, once the calls ahead are answered
    omit: _Words = ()  # parameters not to send, as in [seed,top_p]
    # More to send, as in {reasoning_effort:none}.
    extra_body: Mapping[str, object] | None = field(default=None, repr=False)
    logprobs: bool = False  # true: keep each new reply's mean token log-probability


@checked
class Server(Served):
    """Any OpenAI-compatible endpoint, or several that serve one model."""

    name = "server"

    base_url: str | Sequence[str] = field(repr=False)  # or several, as in [URL,URL]
    model: str
    _: KW_ONLY
    api_key_env: str = "OPENAI_API_KEY"  # the variable that holds the key
    extensions: bool = True  # false: send no top_k, min_p or thinking switch

    def _backend(self, tasks: Sequence[Any], log_dir: Path) -> Backend:
        if self.sampling_beside().thinking and not self.extensions:
            raise E2camError("The thinking switch is an extension. Set llm.extensions=true.")
        dialect = Dialect(self, self.extensions)  # shared, so what one server refuses is said once
        urls = [self.base_url] if isinstance(self.base_url, str) else self.base_url or [""]
        key = os.environ.get(self.api_key_env)
        servers = [ServerBackend(self, Endpoint(url, key), dialect) for url in urls]
        return servers[0] if len(servers) == 1 else ServerGroup(servers)


@checked
class Vllm(Served):
    """Starts `vllm serve` for each job that has a call to send, and stops it afterwards."""

    name = "vllm"

    model: str = "Qwen/Qwen3-8B"
    _: KW_ONLY
    # In place of `vllm serve`. It may hold {model} and {port}.
    command: _Words | None = field(default=None, repr=False)
    tensor_parallel: Count = 1  # GPUs for each replica
    data_parallel: Count = 1  # replicas
    max_model_len: Count | None = None  # tokens of context; null: as many as fit the GPU
    extra_args: _Words = field(default=(), repr=False)  # more flags for vLLM
    port: int | None = None  # null: any free one
    startup_timeout: _Seconds = 1800.0  # seconds, download included

    @property
    def gpus(self) -> int:
        return self.tensor_parallel * self.data_parallel

    def _backend(self, tasks: Sequence[Any], log_dir: Path) -> Backend:
        return VllmBackend(self, log_dir / "vllm.log")


@checked
class Local(Model):
    """A small model in this process."""

    name = "local"

    model: str = "HuggingFaceTB/SmolLM2-360M-Instruct"  # a chat model on Hugging Face, or a folder
    _: KW_ONLY
    device: str = "auto"  # CUDA if there is one, or else the CPU in float32
    batch_size: Count = 32  # replies generated at once
    logprobs: bool = False  # true: keep each new reply's mean token log-probability

    @property
    def gpus(self) -> int:
        return int(self.device != "cpu")

    def _backend(self, tasks: Sequence[Any], log_dir: Path) -> Backend:
        return LocalBackend(self)

"""The models of a job, by name, and what `llm=` takes where no model runs."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Annotated

from tokenizers import Tokenizer

from e2cam.errors import E2camError, suggest
from e2cam.graph.team import Team
from e2cam.hashing import digest, question_digest
from e2cam.llm.backend import Backend, CallFailedError, Model
from e2cam.llm.calls import Completion, Request, Sampling
from e2cam.runtime.functions import FunctionBackend, check_functions
from e2cam.runtime.prompts import MESSAGE_PREFIX, ROLE_PREFIX, TASK_PREFIX
from e2cam.runtime.runner import DEFAULT_BACKEND, Prices
from e2cam.settings import checked, part
from e2cam.tasks.datasets.recorded import RECORDED_MODELS, recorded_replies
from e2cam.tasks.task import Task

NEEDS_A_MODEL = (
    "Give llm= an e2cam.Server, Vllm, Local, Recorded or Simulated. Only a team that is all "
    "functions needs none."
)
_FUNCTIONS_AT_ONCE = 16  # with no model, whose concurrency they otherwise match
TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"  # the files hold no counts
_WHY = (
    "Recorded replies were written to the question alone, so nobody can read anybody. Use a team "
    'with no edges and "decider": "vote", such as topology=even, or a live model.'
)


@checked
class Recorded(Model):
    """Published replies of real models, for a voting team with no edges."""

    name = "recorded"

    model: str | None = None  # for agents that name none

    def _backend(self, tasks: Sequence[Task], log_dir: Path) -> Backend:
        return RecordedBackend(self.model, tasks)


@checked
class NoModel(Model):
    """For a team that is all functions."""

    name = "functions"

    def _backend(self, tasks: Sequence[Task], log_dir: Path) -> Backend:
        return FunctionBackend(_FUNCTIONS_AT_ONCE)


def _only_none(value: object) -> Model:
    if isinstance(value, dict):
        raise ValueError("choose its kind first, as in llm=server or +llm@backends.NAME=server")
    if value is not None:
        raise E2camError(NEEDS_A_MODEL)
    return NoModel()


AnyModel = Annotated[Model, part(Model, _only_none)]


class RecordedBackend(Backend):
    """A reply depends on the model and the question, and never on the prompt or the seed."""

    concurrency = 64

    def __init__(self, model: str | None, tasks: Iterable[Task]) -> None:
        self.identity = f"recorded/{model}" if model else "recorded"
        self._own_model = model
        self._tasks = {task.id: task for task in tasks}

    async def start(self) -> None:
        tokenizer = await asyncio.to_thread(_load_tokenizer)
        self._count = lru_cache(4096)(
            lambda text: len(tokenizer.encode(text, add_special_tokens=False))
        )

    async def complete(self, request: Request) -> Completion:
        system, user = (message.content for message in request.messages)
        task = self._tasks.get(request.affinity)
        if task is None or not system.startswith(ROLE_PREFIX):
            raise E2camError(f"This job needs a reply that was never recorded. {_WHY}")
        if MESSAGE_PREFIX in user.removeprefix(TASK_PREFIX + task.statement):
            raise E2camError(f"The team has edges. {_WHY}")
        text = self._reply(request.model or self._own_model, task)
        return Completion(text, "stop", self._count(system) + self._count(user), self._count(text))

    def _reply(self, model: str | None, task: Task) -> str:
        if model is None:
            raise E2camError(f'Give each agent a "model", or set llm.model. {_WHY}')
        names = ("mmlu_pro",) if task.choices else ("gsm8k", "math")
        if not (benchmarks := [name for name in names if model in RECORDED_MODELS[name]]):
            known = dict.fromkeys(known for name in names for known in RECORDED_MODELS[name])
            raise E2camError(
                f"No replies of {model!r} to such tasks are recorded. {suggest(model, known)}"
            )
        for benchmark in benchmarks:
            replies = recorded_replies(benchmark, model)
            if (reply := replies.get(question_digest(task.statement))) is not None:
                return reply.strip() or "(no reply)"  # the model's own failure, and not ours
        raise CallFailedError(
            "rejected",
            f"{model} has no recorded reply to {task.id}. Use dataset=gsm8k, math or mmlu_pro, "
            "with dataset.split=train or rest.",
        )


def _load_tokenizer() -> Tokenizer:
    try:
        return Tokenizer.from_pretrained(TOKENIZER)
    except OSError as error:
        raise E2camError(
            f"Cannot download the tokenizer of {TOKENIZER}, which counts the recorded replies' "
            "tokens. Check the connection to the model hub."
        ) from error


def key_of(backend: str) -> str:
    """Its key in a command."""
    return "llm" if backend == DEFAULT_BACKEND else f"backends.{backend}"


class Backends:
    """What the models are called and what they cost, before any starts."""

    def __init__(
        self, llm: Model, named: Mapping[str, Model], tasks: Sequence[Task], log_dir: Path
    ) -> None:
        if DEFAULT_BACKEND in named:
            raise E2camError(f"backends.{DEFAULT_BACKEND} is the one that llm= sets. Rename it.")
        self._named, self._options = named, {DEFAULT_BACKEND: llm, **named}
        self._backends = {name: m.backend(tasks, log_dir) for name, m in self._options.items()}
        self.sampling = llm.sampling_beside()
        self.identity = self._backends[DEFAULT_BACKEND].identity

    def check_teams(self, teams: Iterable[Team]) -> set[str]:
        """Gives the models that agents ask of the main back end, beside its own."""
        name, models = self._options[DEFAULT_BACKEND].name, set[str]()
        for team in teams:
            check_functions(team)
            if name == "functions" and team.needs_model:
                raise E2camError(NEEDS_A_MODEL)
            if name == "simulated" and team.needs_model and any(a.function for a in team.agents):
                raise E2camError(
                    "Simulated agents cannot read a function's reply. Use a real model."
                )
            models |= {agent.model for agent in team.agents if agent.model}
        return models - {key for n, b in self._backends.items() for key in (n, b.model)}

    def describe(self, backends: Iterable[str]) -> str:
        return " + ".join(dict.fromkeys(self._backends[name].identity for name in backends))

    @property
    def team_llm(self) -> str:
        """With the named back ends, since an agent's `model` may stand for any of them."""
        names = [self.identity]
        for name in sorted(self._named):
            own = self.sampling_of(name, self.sampling)
            suffix = "" if own == self.sampling else f"#{digest(vars(own))[:6]}"
            names.append(f"{name}={self._backends[name].identity}{suffix}")
        return " + ".join(names)

    @property
    def prices(self) -> Prices:
        by_model = {self._backends[name].model: own.price for name, own in self._options.items()}
        by_name = {name: own.price for name, own in self._named.items()}
        return {None: self._options[DEFAULT_BACKEND].price} | by_model | by_name

    def sampling_of(self, backend: str, sampling: Sampling) -> Sampling:
        """A named back end has its own settings, and takes the stage's where they are null."""
        if backend == DEFAULT_BACKEND:
            return sampling
        return self._options[backend].sampling_beside(sampling)

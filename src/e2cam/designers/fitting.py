"""One fit: its tasks, its seeds, its LLM calls and what it records."""

import random
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Annotated, Any, TypeVar

import torch
from pydantic import BaseModel, PlainSerializer, ValidationInfo, field_validator
from torch import Tensor

from e2cam.designers.options import OPTIONS, DesignerOptions, QueryOptions
from e2cam.designers.roster import Blueprint, Roster
from e2cam.encoder import TextEncoder, load_encoder
from e2cam.errors import E2camError, suggest
from e2cam.hashing import derive_seed
from e2cam.llm.backend import CallFailedError
from e2cam.llm.calls import ChatMessage, Request
from e2cam.runtime.concurrency import for_each, width_to_fill
from e2cam.runtime.roles import dealt
from e2cam.runtime.run import RunSpec
from e2cam.runtime.runner import Runner
from e2cam.settings import Whole, adapter
from e2cam.tasks.task import Task

FORMAT = "e2cam-designer/1"
Attempt = tuple[Task, Blueprint]
_T = TypeVar("_T")
_MAY_PASS = ("unavailable", "empty")
_encoder_for_single_texts = cache(TextEncoder)


class FailedRuns(BaseModel):
    runs: int = 0
    reason: str  # the first one's


class DesignerCard(BaseModel):
    """What designer.json says about a fitted designer."""

    format: str = FORMAT
    name: str
    options: Annotated[DesignerOptions, PlainSerializer(lambda own: own.hyperparameters)]
    llm: str  # whose runs it learned from
    runs: int = 0
    failed: int = 0  # runs, and requests for a written pair, left out because a call failed
    failures: dict[str, FailedRuns] = {}  # the same, by kind
    cut_off: int = 0  # replies, counted in every run that used them
    unparsable: int = 0  # written pairs left out because they held no valid team
    weights_sha256: str
    embedding_size: Whole
    roster: Roster
    questions: tuple[str, ...]  # digests of those that it was fitted on
    history: list[dict[str, float]]

    @field_validator("options", mode="before")
    @classmethod
    def _options_of_the_named_designer(cls, value: Any, info: ValidationInfo) -> Any:
        name = info.data.get("name", "")
        if name not in OPTIONS:
            raise ValueError(f"no designer is named {name!r}. {suggest(name, OPTIONS)}")
        return adapter(OPTIONS[name]).validate_python(value)


@contextmanager
def repeatable(*seed: object) -> Iterator[None]:
    """Torch work that gives the same bits each time, whatever the number of cores.

    It borrows process-wide state, so nothing may be awaited inside it.
    """
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(derive_seed(*seed))
            yield
    finally:
        torch.set_num_threads(threads)


def embed(options: DesignerOptions, texts: Sequence[str], for_training: bool = False) -> Tensor:
    """A row for each text. It is empty, and no encoder is loaded, where the designer reads none.

    For training each text is embedded alone, since the last bits of a vector depend on the rest of
    its batch. Training magnifies them, and a repeated fit would ask for runs that are not stored.
    """
    if not isinstance(options, QueryOptions) or not texts:
        return torch.zeros(len(texts), 0)
    if not for_training:
        return load_encoder(options.encoder).embed(texts)
    with repeatable():  # loading the encoder may draw random numbers
        encoder = _encoder_for_single_texts(options.encoder)
        return torch.cat([encoder.embed([text]) for text in texts])


class Fit:
    """Counts its runs and failures on the card."""

    def __init__(self, card: DesignerCard, tasks: Sequence[Task], runner: Runner) -> None:
        self.card, self.tasks = card, tasks
        self._options, self._runner = card.options, runner

    def record(self, **figures: float) -> None:
        self.card.history.append({name: float(value) for name, value in figures.items()})

    def stream(self, *part: str | int) -> tuple[str | int, ...]:
        return ("design", self._options.name, self._options.seed, *part)

    def rng(self, *part: str | int) -> random.Random:
        return random.Random(derive_seed(self.stream(*part)))

    def embed(self, texts: Sequence[str]) -> Tensor:
        return embed(self._options, texts, for_training=True)

    async def rewards(
        self, attempts: Sequence[Attempt], *part: str | int, paired: bool
    ) -> list[bool | None]:
        """Whether each team answers its task rightly, or None where a call failed.

        Paired teams share their seeds on a task, so they differ by their edges and not by luck.
        """

        async def reward(index: int) -> bool:
            task, blueprint = attempts[index]
            stream = self.stream(*part) if paired else self.stream(*part, index)
            team = dealt(self.card.roster.team(blueprint, self._options), task)
            outcome, _ = await self._runner.measure(RunSpec(team, task, stream))
            self.card.cut_off += outcome.cut_off
            return outcome.correct

        self.card.runs += len(attempts)
        return await self._each(len(attempts), reward)

    async def replies(
        self, prompts: Sequence[tuple[ChatMessage, ...]], *part: str | int
    ) -> list[str | None]:
        """The LLM's reply to each prompt, or None where the call failed."""

        async def reply(index: int) -> str:
            seed = derive_seed(self.stream(*part, index))
            request = Request(prompts[index], self._runner.sampling, seed)
            written = await self._runner.llm.complete(request)
            self.card.cut_off += written.cut_off
            return written.text

        return await self._each(len(prompts), reply)

    async def _each(self, count: int, job: Callable[[int], Awaitable[_T]]) -> list[_T | None]:
        results: list[_T | None] = [None] * count
        errors: dict[int, CallFailedError] = {}

        async def work(index: int) -> None:
            try:
                results[index] = await job(index)
            except CallFailedError as error:
                errors[index] = error

        await for_each(range(count), work, width_to_fill(self._runner.llm, 1))
        if passing := [error for error in errors.values() if error.kind in _MAY_PASS]:
            # Going on would train on other data than a rerun does, and waste every later call.
            raise E2camError(
                f"Fitting {self._options.name} stopped at a call that may succeed next time. "
                f"{passing[0]} The same command resumes: finished calls are stored. If it stops "
                "here every time, choose another topology.seed."
            )
        self.card.failed += len(errors)
        for _, error in sorted(errors.items()):
            self.card.failures.setdefault(error.kind, FailedRuns(reason=str(error))).runs += 1
        return results


def descend(optimiser: torch.optim.Optimizer, loss: Tensor) -> None:
    optimiser.zero_grad()
    loss.backward()
    weights = [weight for group in optimiser.param_groups for weight in group["params"]]
    if not torch.nn.utils.clip_grad_norm_(weights, 1.0, foreach=True).isfinite():
        raise E2camError("The designer's loss is not a number. Lower its learning rate.")
    optimiser.step()

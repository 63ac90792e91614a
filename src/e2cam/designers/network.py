"""What every learned designer is: a network, its card, and the runs that it learns from."""

import random
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Annotated, Any, TypeVar

import torch
from pydantic import BaseModel, PlainSerializer, ValidationInfo, field_validator
from torch import Tensor, nn

from e2cam.designers.options import CARD_FILE, OPTIONS, WEIGHTS_FILE, DesignerOptions, QueryOptions
from e2cam.designers.roster import Blueprint, Roster
from e2cam.encoder import TextEncoder, load_encoder
from e2cam.errors import E2camError, suggest
from e2cam.graph.team import Team
from e2cam.hashing import derive_seed
from e2cam.io.weights import save_network
from e2cam.llm.backend import CallFailedError
from e2cam.runtime.concurrency import for_each, width_to_fill
from e2cam.runtime.roles import dealt
from e2cam.runtime.run import RunSpec
from e2cam.runtime.runner import Runner
from e2cam.settings import Whole, adapter
from e2cam.tasks.task import Domain, Task

FORMAT = "e2cam-designer/1"
Attempt = tuple[Task, Blueprint]
_T = TypeVar("_T")
_NO_SPREAD = 1e-4  # of unit vectors along an axis: any less is rounding error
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


class LearnedDesigner(nn.Module, ABC):
    def __init__(self, card: DesignerCard) -> None:
        super().__init__()
        self.card, self.options, self.roster = card, card.options, card.roster
        self.stream = ("design", card.name, card.options.seed)  # begins every seed of its fit

    def adapt_to(self, queries: Tensor, profiles: Tensor) -> None:
        """Take in the embeddings of the training questions and of the roster, before training."""

    @abstractmethod
    async def learn(self, tasks: Sequence[Task], runner: Runner) -> None: ...

    @abstractmethod
    def draw(self, query: Tensor, domain: Domain, rng: random.Random) -> Blueprint:
        """A team for one embedded question. In evaluation mode, all chance comes from `rng`."""

    def prepare(self, tasks: Sequence[Task]) -> None:
        """Embed the tasks in one batch, which is quicker than one for each proposal."""
        embed(self.options, [task.statement for task in tasks])

    def propose(self, task: Task, draw: int = 0) -> Team:
        options = self.options
        rng = random.Random(derive_seed("propose", options.name, options.seed, task.id, draw))
        (query,) = embed(options, [task.statement])
        with torch.inference_mode():
            return self.roster.team(self.draw(query, task.domain, rng), options)

    def save(self, folder: Path) -> None:
        save_network(self, folder / WEIGHTS_FILE, self.card, folder / CARD_FILE)

    def record(self, **figures: float) -> None:
        self.card.history.append({name: float(value) for name, value in figures.items()})

    def rng(self, purpose: str) -> random.Random:
        return random.Random(derive_seed((*self.stream, purpose)))

    def training_queries(self, tasks: Sequence[Task]) -> Tensor:
        return embed(self.options, [task.statement for task in tasks], for_training=True)

    def descend(self, optimiser: torch.optim.Optimizer, loss: Tensor) -> None:
        optimiser.zero_grad()
        loss.backward()
        if not nn.utils.clip_grad_norm_(self.parameters(), 1.0, foreach=True).isfinite():
            raise E2camError("The designer's loss is not a number. Lower its learning rate.")
        optimiser.step()

    async def rewards(
        self, runner: Runner, attempts: Sequence[Attempt], step: int, paired: bool
    ) -> list[bool | None]:
        """Whether each team answers its task rightly, or None where a call failed.

        Paired teams share their seeds on a task, so they differ by their edges and not by luck.
        """

        async def reward(index: int) -> bool:
            task, blueprint = attempts[index]
            stream = (*self.stream, step) if paired else (*self.stream, step, index)
            team = dealt(self.roster.team(blueprint, self.options), task)
            outcome, _ = await runner.measure(RunSpec(team, task, stream))
            self.card.cut_off += outcome.cut_off
            return outcome.correct

        self.card.runs += len(attempts)
        return await self.each(runner, len(attempts), reward)

    async def each(
        self, runner: Runner, count: int, job: Callable[[int], Awaitable[_T]]
    ) -> list[_T | None]:
        """The results of jobs that call the LLM. One that fails gives None, and is counted."""

        async def attempt(index: int) -> _T | CallFailedError:
            try:
                return await job(index)
            except CallFailedError as error:
                return error

        results = await for_each(range(count), attempt, width_to_fill(runner.llm, 1))
        for error in (result for result in results if isinstance(result, CallFailedError)):
            # Going on would train on other data than a rerun does, and waste every later call.
            if error.kind in ("unavailable", "empty"):
                raise E2camError(
                    f"Fitting {self.card.name} stopped at a call that may succeed next time. "
                    f"{error} The same command resumes: finished calls are stored. If it stops "
                    "here every time, choose another topology.seed."
                )
            self.card.failed += 1
            self.card.failures.setdefault(error.kind, FailedRuns(reason=str(error))).runs += 1
        return [None if isinstance(result, CallFailedError) else result for result in results]


class ReadingNetwork(LearnedDesigner):
    """Reads questions and roles along their principal axes."""

    options: QueryOptions

    def __init__(self, card: DesignerCard) -> None:
        super().__init__(card)
        axes, noise = self.options.query_axes, self.options.query_noise
        self.query_features = PrincipalAxes(card.embedding_size, axes, noise)
        self.role_features = nn.Buffer(torch.eye(len(self.roster.roles)))

    def adapt_to(self, queries: Tensor, profiles: Tensor) -> None:
        self.query_features.adapt_to(queries)
        # With an axis for each role, the coordinates lose nothing.
        axes = PrincipalAxes(profiles.size(1), len(profiles))
        axes.adapt_to(profiles)
        self.role_features.copy_(axes(profiles))


class PrincipalAxes(nn.Module):
    """Coordinates of about 1 along the axes in which some embeddings differ most.

    Sentence embeddings share a large common part, and a few hundred rewards cannot fit all their
    other directions. Noise in training stops a network from knowing a question by its detail.
    """

    def __init__(self, embedding_size: int, count: int, noise: float = 0.0) -> None:
        super().__init__()
        self.centre = nn.Buffer(torch.zeros(embedding_size))
        self.axes = nn.Buffer(torch.zeros(count, embedding_size))
        self._noise = noise

    def adapt_to(self, embeddings: Tensor) -> None:
        self.centre.copy_(embeddings.mean(0))
        _, lengths, axes = torch.linalg.svd(embeddings - self.centre, full_matrices=False)
        spreads = lengths[: len(self.axes)] / len(embeddings) ** 0.5
        if live := int((spreads > _NO_SPREAD).sum()):
            self.axes[:live] = axes[:live] / spreads[:live].square().mean().sqrt()

    def forward(self, embeddings: Tensor) -> Tensor:
        coordinates = (embeddings - self.centre) @ self.axes.T
        if self.training and self._noise:
            return coordinates + self._noise * torch.randn_like(coordinates)
        return coordinates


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


def mlp(features: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(features, hidden), nn.ReLU(), nn.Linear(hidden, outputs))

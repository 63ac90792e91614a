"""What every learned designer is: a network, and the card that describes it."""

import random
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from e2cam.designers.fitting import DesignerCard, Fit, embed
from e2cam.designers.options import CARD_FILE, WEIGHTS_FILE, QueryOptions
from e2cam.designers.roster import Blueprint
from e2cam.graph.team import Team
from e2cam.hashing import derive_seed
from e2cam.io.weights import save_network
from e2cam.tasks.task import Domain, Task

_NO_SPREAD = 1e-4  # of unit vectors along an axis: any less is rounding error


class LearnedDesigner(nn.Module, ABC):
    def __init__(self, card: DesignerCard) -> None:
        super().__init__()
        self.card, self.options, self.roster = card, card.options, card.roster

    def adapt_to(self, queries: Tensor, profiles: Tensor) -> None:
        """Take in the embeddings of the training questions and of the roster, before training."""

    @abstractmethod
    async def learn(self, fit: Fit) -> None: ...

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


class ReadingNetwork(LearnedDesigner):
    """Reads questions and roles along their principal axes."""

    options: QueryOptions
    role_features: Tensor

    def __init__(self, card: DesignerCard) -> None:
        super().__init__(card)
        options, roles = self.options, len(self.roster.roles)
        self.query_features = PrincipalAxes(
            card.embedding_size, options.query_axes, options.query_noise
        )
        self.register_buffer("role_features", torch.zeros(roles, roles))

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

    centre: Tensor
    axes: Tensor

    def __init__(self, embedding_size: int, count: int, noise: float = 0.0) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(embedding_size))
        self.register_buffer("axes", torch.zeros(count, embedding_size))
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


def mlp(features: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(features, hidden), nn.ReLU(), nn.Linear(hidden, outputs))

"""What every designer's network can do."""

import random
from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn

from e2cam.designers.blueprint import Blueprint
from e2cam.designers.fitting import Fit
from e2cam.designers.options import QueryOptions
from e2cam.designers.roster import Roster
from e2cam.designers.texts import PrincipalAxes
from e2cam.tasks.task import Domain


class DesignerNetwork(nn.Module, ABC):
    def __init__(self, roster: Roster) -> None:
        super().__init__()
        self.roster = roster

    def adapt_to(self, queries: Tensor, profiles: Tensor) -> None:
        """Take in the embeddings of the training questions and of the roster, before training."""

    @abstractmethod
    async def learn(self, fit: Fit) -> None: ...

    @abstractmethod
    def draw(self, query: Tensor, domain: Domain, rng: random.Random) -> Blueprint:
        """A team for one embedded question. In evaluation mode, all chance comes from `rng`."""


class ReadingNetwork(DesignerNetwork):
    """Reads questions and roles along their principal axes."""

    role_features: Tensor

    def __init__(self, options: QueryOptions, roster: Roster, embedding_size: int) -> None:
        super().__init__(roster)
        self.query_features = PrincipalAxes(embedding_size, options.query_axes, options.query_noise)
        self.register_buffer("role_features", torch.zeros(len(roster.roles), len(roster.roles)))

    def adapt_to(self, queries: Tensor, profiles: Tensor) -> None:
        self.query_features.adapt_to(queries)
        # With an axis for each role, the coordinates lose nothing.
        axes = PrincipalAxes(profiles.size(1), len(profiles))
        axes.adapt_to(profiles)
        self.role_features.copy_(axes(profiles))


def mlp(features: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(features, hidden), nn.ReLU(), nn.Linear(hidden, outputs))

"""Training a generator to make given teams likely, for ARG-Designer and OFA-MAS."""

import random
from abc import abstractmethod
from bisect import bisect
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from statistics import fmean
from typing import Literal

import torch
from torch import Tensor

from e2cam.designers.fitting import Attempt, DesignerCard, Fit, descend, repeatable
from e2cam.designers.network import ReadingNetwork
from e2cam.designers.options import GeneratorOptions
from e2cam.designers.roster import Blueprint
from e2cam.designers.shapes import ShapeName, forward_links
from e2cam.tasks.task import Task

Pattern = Literal[ShapeName, "mesh"]


@dataclass(frozen=True)
class Demonstration:
    query: Tensor | None  # its embedding, or None for a team that answers no question
    blueprint: Blueprint  # its links run forward
    pool: tuple[int, ...]  # the roles that it was chosen from


@dataclass(frozen=True)
class Batch:
    """Teams padded to the largest size. A generator takes a step for each place."""

    queries: Tensor  # [teams, embedding]
    has_query: Tensor  # [teams]
    roles: Tensor  # [teams, places]; END beyond the last agent
    senders: Tensor  # [teams, receiver, sender]
    pools: Tensor  # [teams, roles]
    sizes: Tensor  # [teams]

    def __getitem__(self, rows: Tensor) -> "Batch":
        return Batch(**{name: values[rows] for name, values in vars(self).items()})


class Generator(ReadingNetwork):
    """Writes a team agent by agent: a role or END, then the earlier agents that it hears."""

    options: GeneratorOptions

    def __init__(self, card: DesignerCard) -> None:
        super().__init__(card)
        self.end, self.places = len(self.roster.roles), self.options.agents
        # END is barred until the team has its least size.
        self._barred = torch.zeros(self.places, self.end + 1, dtype=torch.bool)
        self._barred[: self.options.sizes.start, self.end] = True
        self._earlier = torch.ones(self.places, self.places, dtype=torch.bool).tril(-1)

    @abstractmethod
    def loss(self, batch: Batch) -> Tensor:
        """With each step given the true steps before it."""

    def batch(self, examples: Sequence[Demonstration]) -> Batch:
        places, blank = range(self.places), torch.zeros_like(self.query_features.centre)
        teams = [example.blueprint for example in examples]
        return Batch(
            torch.stack([blank if e.query is None else e.query for e in examples]),
            torch.tensor([e.query is not None for e in examples]),
            torch.tensor([[*t.roles, *[self.end] * self.places][: self.places] for t in teams]),
            torch.tensor(
                [[[float((i, j) in t.links) for i in places] for j in places] for t in teams]
            ),
            torch.tensor([[role in e.pool for role in range(self.end)] for e in examples]),
            torch.tensor([len(team.roles) for team in teams]),
        )

    def likelihood_losses(
        self, batch: Batch, roles: Tensor, edges: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The mean cross-entropies of logits [teams, places, roles + END] and of edge logits."""
        place = torch.arange(self.places)
        is_step = place <= batch.sizes[:, None]  # the agents, and one END if there is room
        is_pair = (place < batch.sizes[:, None])[:, :, None] & self._earlier
        roles = roles.masked_fill(self._barred, -torch.inf)
        role_loss = torch.nn.functional.cross_entropy(roles[is_step], batch.roles[is_step])
        edge_losses = torch.nn.functional.binary_cross_entropy_with_logits(
            edges[is_pair], batch.senders[is_pair], reduction="sum"
        )
        return role_loss, edge_losses / is_pair.sum().clamp(min=1)

    def draw_role(self, logits: Tensor, place: int, rng: random.Random) -> int:
        """Uses `random()` alone, the one method whose values Python keeps between its versions."""
        chances = logits.masked_fill(self._barred[place], -torch.inf).softmax(-1)
        totals = list(accumulate(chances.tolist()))
        return bisect(totals, rng.random() * totals[-1])

    def random_teams(
        self, patterns: Sequence[Pattern], tasks: Iterable[Task], rng: random.Random
    ) -> list[Attempt]:
        pools, sizes = self.roster.pools, self.options.sizes
        return [(t, random_blueprint(patterns, sizes, pools[t.domain], rng)) for t in tasks]

    def own_teams(self, fit: Fit, tasks: Sequence[Task], rng: random.Random) -> list[Attempt]:
        """One team for each task, as the generator would now propose it."""
        queries = fit.embed([task.statement for task in tasks])
        self.eval()
        with repeatable(), torch.no_grad():
            pairs = zip(tasks, queries, strict=True)
            return [(task, self.draw(query, task.domain, rng)) for task, query in pairs]

    def imitate(
        self, fit: Fit, examples: Sequence[Demonstration], stage: int, epochs: int, rate: float
    ) -> None:
        """A stage with no examples changes nothing."""
        if not examples:
            return
        data = self.batch(examples)
        optimiser = torch.optim.Adam(self.parameters(), rate, fused=True)
        schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1.0, 0.0, epochs)
        self.train()
        with repeatable(fit.stream("imitate", stage)):
            for epoch in range(epochs):
                losses = []
                for rows in torch.randperm(len(examples)).split(self.options.batch_size):
                    descend(optimiser, loss := self.loss(data[rows]))
                    losses.append(loss.item())
                schedule.step()
                fit.record(stage=stage, epoch=epoch + 1, graphs=len(examples), loss=fmean(losses))


async def successes(fit: Fit, attempts: Sequence[Attempt], stage: int) -> list[Demonstration]:
    """Run the teams, and keep those that answer rightly."""
    rewards = await fit.rewards(attempts, stage, paired=False)
    won = [attempt for attempt, reward in zip(attempts, rewards, strict=True) if reward]
    known = len(rewards) - rewards.count(None)
    mean = {"reward": len(won) / known} if known else {}
    fit.record(stage=stage, runs=known, **mean)
    queries = fit.embed([task.statement for task, _ in won])
    return [
        Demonstration(query, blueprint, fit.card.roster.pools[task.domain])
        for (task, blueprint), query in zip(won, queries, strict=True)
    ]


def random_blueprint(
    patterns: Sequence[Pattern], sizes: Sequence[int], pool: Sequence[int], rng: random.Random
) -> Blueprint:
    """Roles drawn from the pool, in one of the patterns. Every link runs forward."""
    pattern, places = rng.choice(patterns), range(rng.choice(sizes))
    if pattern == "mesh":
        links = {*forward_links("chain", places, rng), *forward_links("random", places, rng)}
    else:
        links = set(forward_links(pattern, places, rng))
    return Blueprint(tuple(rng.choice(pool) for _ in places), tuple(sorted(links)))

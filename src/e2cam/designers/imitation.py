"""Training a generator to make given teams likely, for ARG-Designer and OFA-MAS."""

import random
from abc import abstractmethod
from bisect import bisect
from collections.abc import Sequence
from itertools import accumulate
from statistics import fmean
from typing import Literal, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, pad
from torch.utils.data import default_collate

from e2cam.designers.network import Attempt, DesignerCard, ReadingNetwork, repeatable
from e2cam.designers.options import GeneratorOptions
from e2cam.designers.roster import Blueprint
from e2cam.designers.shapes import ShapeName, forward_links
from e2cam.runtime.runner import Runner
from e2cam.tasks.task import Domain, Task

Pattern = Literal[ShapeName, "mesh"]


class Demonstration(NamedTuple):
    """A team, padded to the largest size. In a batch, every field has a row for each team."""

    query: Tensor  # its embedding
    has_query: Tensor  # a synthetic team answers no question
    roles: Tensor  # [places]; END beyond the last agent
    senders: Tensor  # [receiver, sender]; its links run forward
    allowed: Tensor  # [roles + END]: those that it was chosen from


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
    def loss(self, batch: Demonstration) -> Tensor:
        """With each step given the true steps before it."""

    def demonstration(self, query: Tensor | None, domain: Domain, team: Blueprint) -> Demonstration:
        places, allowed = range(self.places), {*self.roster.pools[domain], self.end}
        return Demonstration(
            torch.zeros(self.card.embedding_size) if query is None else query,
            torch.tensor(query is not None),
            torch.tensor([*team.roles, *[self.end] * (self.places - len(team.roles))]),
            torch.tensor([[float((i, j) in team.links) for i in places] for j in places]),
            torch.tensor([role in allowed for role in range(self.end + 1)]),
        )

    def likelihood_losses(
        self, batch: Demonstration, roles: Tensor, edges: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The mean cross-entropies of logits [teams, places, roles + END] and of edge logits."""
        is_agent = batch.roles != self.end
        is_step = pad(is_agent[:, :-1], (1, 0), value=True)  # the agents, and END if there is room
        is_pair = is_agent[:, :, None] & self._earlier
        roles = roles.masked_fill(self._barred, -torch.inf)
        role_loss = cross_entropy(roles[is_step], batch.roles[is_step])
        truth = batch.senders[is_pair]
        edge_losses = binary_cross_entropy_with_logits(edges[is_pair], truth, reduction="sum")
        return role_loss, edge_losses / is_pair.sum().clamp(min=1)

    def draw_role(self, logits: Tensor, place: int, rng: random.Random) -> int:
        """Uses `random()` alone, the one method whose values Python keeps between its versions."""
        chances = logits.masked_fill(self._barred[place], -torch.inf).softmax(-1)
        totals = list(accumulate(chances.tolist()))
        return bisect(totals, rng.random() * totals[-1])

    def random_team(
        self, patterns: Sequence[Pattern], domain: Domain, rng: random.Random
    ) -> Blueprint:
        """Roles of the domain, in one of the patterns. A mesh is a chain and some random links."""
        pattern, places = rng.choice(patterns), range(rng.choice(self.options.sizes))
        shapes: list[ShapeName] = ["chain", "random"] if pattern == "mesh" else [pattern]
        links = {link for shape in shapes for link in forward_links(shape, places, rng)}
        roles = tuple(rng.choice(self.roster.pools[domain]) for _ in places)
        return Blueprint(roles, tuple(sorted(links)))

    def own_teams(self, tasks: Sequence[Task], rng: random.Random) -> list[Attempt]:
        """One team for each task, as the generator would now propose it."""
        pairs = zip(tasks, self.training_queries(tasks), strict=True)
        self.eval()
        with repeatable(), torch.no_grad():
            return [(task, self.draw(query, task.domain, rng)) for task, query in pairs]

    async def successes(
        self, runner: Runner, attempts: Sequence[Attempt], stage: int
    ) -> list[Demonstration]:
        """Run the teams, and keep those that answer rightly."""
        rewards = await self.rewards(runner, attempts, stage, paired=False)
        won = [attempt for attempt, reward in zip(attempts, rewards, strict=True) if reward]
        known = len(rewards) - rewards.count(None)
        self.record(stage=stage, runs=known, **({"reward": len(won) / known} if known else {}))
        pairs = zip(self.training_queries([task for task, _ in won]), won, strict=True)
        return [self.demonstration(query, task.domain, team) for query, (task, team) in pairs]

    def imitate(self, teams: Sequence[Demonstration], stage: int, epochs: int, rate: float) -> None:
        """A stage with no teams changes nothing."""
        if not teams:
            return
        optimiser = torch.optim.Adam(self.parameters(), rate, fused=True)
        schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1.0, 0.0, epochs)
        self.train()
        with repeatable((*self.stream, "imitate", stage)):
            for epoch in range(epochs):
                losses = []
                for rows in torch.randperm(len(teams)).split(self.options.batch_size):
                    loss = self.loss(default_collate([teams[row] for row in rows.tolist()]))
                    self.descend(optimiser, loss)
                    losses.append(loss.item())
                schedule.step()
                self.record(stage=stage, epoch=epoch + 1, graphs=len(teams), loss=fmean(losses))

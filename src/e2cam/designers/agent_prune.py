"""AgentPrune: a spatial and a temporal mask, the same for every question, pruned by magnitude."""

import random
from collections.abc import Sequence
from itertools import permutations, product

import torch
from torch import Tensor, nn

from e2cam.designers.fitting import DesignerCard, Fit
from e2cam.designers.options import AgentPruneOptions
from e2cam.designers.reinforce import EdgePolicy, Rollout, perturb, strongest_first
from e2cam.designers.roster import Blueprint, Link
from e2cam.tasks.task import Domain

_Scores = list[list[float]]


class AgentPrune(EdgePolicy):
    """Masks are indexed by kind (spatial, then temporal), sender and receiver."""

    options: AgentPruneOptions

    def __init__(self, card: DesignerCard) -> None:
        super().__init__(card)
        size = self.options.agents
        self._candidates = [list(permutations(range(size), 2))]
        full = [1 - torch.eye(size)]
        if self.options.rounds > 1:
            self._candidates.append(list(product(range(size), range(size))))
            full.append(torch.ones(size, size))
        self._full = torch.stack(full)
        # Not quite zero, so that where nothing is learned the seed breaks ties, and not position.
        self.logits = nn.Parameter(0.01 * torch.randn_like(self._full))

    async def learn(self, fit: Fit) -> None:
        await self.reinforce(fit, self.options.samples, self.options.learning_rate)

    def draw(self, query: Tensor, domain: Domain, rng: random.Random) -> Blueprint:
        """The one pruned graph: the strongest edges of each mask."""
        masks, kept = self.logits.tolist(), []
        for mask, links in zip(masks, self._candidates, strict=True):
            ranked = sorted((-mask[i][j], (i, j)) for i, j in links)
            count = len(links) - round(self.options.prune_share * len(links))
            kept.append([link for _, link in ranked[:count]])
        return self._blueprint(domain, kept, masks[0])

    def roll_out(
        self, queries: Tensor, domains: Sequence[Domain], samples: int, rng: random.Random
    ) -> Rollout:
        scores, log_density = perturb(self.logits.repeat(len(domains), samples, 1, 1, 1), rng)
        blueprints = [
            [self._sampled(domain, masks) for masks in group]
            for domain, group in zip(domains, scores.tolist(), strict=True)
        ]
        return Rollout(blueprints, (log_density * self._full).sum((-3, -2, -1)), self._penalty())

    def _penalty(self) -> Tensor:
        """Low rank, without straying further than δ from the full graph."""
        masks = self.logits.sigmoid() * self._full
        excess = (torch.linalg.matrix_norm(self._full - masks) - self.options.delta).relu()
        total: Tensor = (torch.linalg.matrix_norm(masks, "nuc") + excess).sum()
        return self.options.lambda_rank * total

    def _sampled(self, domain: Domain, masks: list[_Scores]) -> Blueprint:
        drawn = [
            [(i, j) for i, j in links if mask[i][j] > 0]
            for mask, links in zip(masks, self._candidates, strict=True)
        ]
        return self._blueprint(domain, drawn, masks[0])

    def _blueprint(self, domain: Domain, links: list[list[Link]], scores: _Scores) -> Blueprint:
        spatial, *temporal = links
        return Blueprint(
            self.roster.deal(domain, self.options.agents),
            strongest_first(spatial, scores),
            tuple(temporal[0]) if temporal else (),
        )

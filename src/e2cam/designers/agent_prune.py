"""AgentPrune: a spatial and a temporal mask, the same for every question, pruned by magnitude."""

import random
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from e2cam.designers.network import DesignerCard
from e2cam.designers.options import AgentPruneOptions
from e2cam.designers.reinforce import EdgePolicy, Rollout, acyclic, perturb, strongest_first
from e2cam.designers.roster import Blueprint
from e2cam.tasks.task import Domain


class AgentPrune(EdgePolicy):
    """Masks are indexed by kind (spatial, then any temporal one), sender and receiver."""

    options: AgentPruneOptions

    def __init__(self, card: DesignerCard) -> None:
        super().__init__(card)
        self.samples, self.rate = self.options.samples, self.options.learning_rate
        size, kinds = self.options.agents, min(self.options.rounds, 2)
        self._full = torch.stack([1 - torch.eye(size), torch.ones(size, size)][:kinds])
        # Not quite zero, so that where nothing is learned the seed breaks ties, and not position.
        self.logits = nn.Parameter(0.01 * torch.randn_like(self._full))

    def draw(self, query: Tensor, domain: Domain, rng: random.Random) -> Blueprint:
        """The one pruned graph."""
        return self._blueprint(domain, self._full, self.logits, self.options.prune_share)

    def roll_out(
        self, queries: Tensor, domains: Sequence[Domain], samples: int, rng: random.Random
    ) -> Rollout:
        scores, log_density = perturb(self.logits.repeat(len(domains), samples, 1, 1, 1), rng)
        teams = [
            self._blueprint(domain, self._full * (own > 0), own)
            for domain, group in zip(domains, scores, strict=True)
            for own in group
        ]
        log_chances = (log_density * self._full).sum((-3, -2, -1))
        # Low rank, without straying further than δ from the full graph.
        masks = self.logits.sigmoid() * self._full
        excess = (torch.linalg.matrix_norm(self._full - masks) - self.options.delta).relu()
        penalty = (torch.linalg.matrix_norm(masks, "nuc") + excess).sum()
        return teams, log_chances, self.options.lambda_rank * penalty

    def _blueprint(
        self, domain: Domain, masks: Tensor, scores: Tensor, prune_share: float = 0.0
    ) -> Blueprint:
        """With the edges of each mask, less the weakest share of them."""
        ranked = map(strongest_first, [mask.nonzero().tolist() for mask in masks], scores)
        spatial, *temporal = (own[: len(own) - round(prune_share * len(own))] for own in ranked)
        roles = self.roster.deal(domain, self.options.agents)
        return Blueprint(roles, acyclic(spatial), tuple(temporal[0]) if temporal else ())

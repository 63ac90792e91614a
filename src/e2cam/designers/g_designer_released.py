"""G-Designer in the simpler form of its authors' code: a GCN over a fixed graph of roles."""

import random
from collections.abc import Sequence
from itertools import permutations

import networkx as nx
import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from e2cam.designers.blueprint import Blueprint
from e2cam.designers.fitting import Fit
from e2cam.designers.g_designer import gcn_weights
from e2cam.designers.network import mlp
from e2cam.designers.options import GDesignerOptions
from e2cam.designers.reinforce import EdgePolicy, Rollout
from e2cam.designers.roster import Roster
from e2cam.tasks.task import Domain

# Whom each role informs, by place in the domain's pool. Later knowledge roles inform nobody.
_ROLE_GRAPHS: dict[Domain, tuple[tuple[int, ...], ...]] = {
    "maths": ((2,), (0, 2, 3), (0, 3), (0, 1, 2)),
    "code": ((1,), (0, 2, 3), (3, 4), (2, 4), (2,)),
    "knowledge": ((1, 2, 3, 4, 5), (3, 4), (1, 5), (0, 1, 5), (0, 2), (3, 4)),
}


class ReleasedGDesigner(EdgePolicy):
    profiles: Tensor

    def __init__(self, options: GDesignerOptions, roster: Roster, embedding_size: int) -> None:
        super().__init__(roster)
        self._options, self._size, width = options, options.agents, options.hidden
        self._spread = {domain: self._role_graph(domain) for domain in _ROLE_GRAPHS}
        self.register_buffer("profiles", torch.zeros(len(roster.roles), embedding_size))
        self.first = nn.Linear(2 * embedding_size, width)
        self.dropout = nn.Dropout(0.5)
        self.second = nn.Linear(width, embedding_size)
        self.head = mlp(embedding_size, width, width).requires_grad_(False)

    def adapt_to(self, queries: Tensor, profiles: Tensor) -> None:
        self.profiles.copy_(profiles)

    async def learn(self, fit: Fit) -> None:
        plan, samples = self._options, self._options.teams_per_task
        await self.reinforce(fit, plan.steps, plan.batch_size, samples, plan.rate, plain=True)

    def roll_out(
        self, queries: Tensor, domains: Sequence[Domain], samples: int, rng: random.Random
    ) -> Rollout:
        blueprints, log_chances = [], []
        for query, domain in zip(queries, domains, strict=True):
            logits = self._logits(query, domain)
            drawn = [self._sample(logits, domain, rng) for _ in range(samples)]
            blueprints.append([blueprint for blueprint, _ in drawn])
            log_chances.append(torch.stack([log_chance for _, log_chance in drawn]))
        return Rollout(blueprints, torch.stack(log_chances), torch.zeros(()))

    def _role_graph(self, domain: Domain) -> Tensor:
        informs = dict(enumerate(_ROLE_GRAPHS[domain]))
        places = [place % len(self.roster.pools[domain]) for place in range(self._size)]
        links = [[float(j in informs.get(i, ())) for j in places] for i in places]
        return gcn_weights(torch.tensor(links))

    def _logits(self, query: Tensor, domain: Domain) -> Tensor:
        """From -1 to 1, and equal in both directions."""
        profiles = self.profiles[list(self.roster.deal(domain, self._size))]
        nodes, spread = torch.cat([profiles, query.expand_as(profiles)], 1), self._spread[domain]
        hidden = self.dropout(self.first(spread @ nodes).relu())
        # The agents' vectors are nearly equal, and scaling would magnify single-precision error.
        states = self.second(spread @ hidden).double().log_softmax(-1)
        weights = {name: weight.double() for name, weight in self.head.named_parameters()}
        vectors: Tensor = torch.func.functional_call(self.head, weights, states)
        products = vectors @ vectors.T
        span = (products.max() - products.min()).clamp(min=1e-12)
        return 2 * (products - products.min()) / span - 1

    def _sample(
        self, logits: Tensor, domain: Domain, rng: random.Random
    ) -> tuple[Blueprint, Tensor]:
        """Decide row by row on each edge that would close no cycle."""
        dag, chances = nx.empty_graph(self._size, nx.DiGraph), logits.sigmoid().tolist()
        signs = [[0.0] * self._size for _ in range(self._size)]
        for i, j in permutations(range(self._size), 2):
            is_drawn = rng.random() < chances[i][j]
            if not nx.has_path(dag, j, i):
                signs[i][j] = 1.0 if is_drawn else -1.0
                if is_drawn:
                    dag.add_edge(i, j)
        decided = torch.tensor(signs)
        log_chance = (decided.abs() * logsigmoid(decided * logits)).sum()
        return Blueprint(self.roster.deal(domain, self._size), tuple(dag.edges)), log_chance

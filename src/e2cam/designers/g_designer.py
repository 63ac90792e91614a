"""G-Designer, as its paper has it and as its authors released it."""

import random
from collections.abc import Sequence
from itertools import permutations, product

import networkx as nx
import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from e2cam.designers.network import DesignerCard, ReadingNetwork, mlp
from e2cam.designers.options import GDesignerOptions
from e2cam.designers.reinforce import EdgePolicy, Rollout, acyclic, perturb, strongest_first
from e2cam.designers.roster import Blueprint
from e2cam.tasks.task import Domain

_FIRST_LOG_STD = -3.0  # noise of 1 would drown the means before they are learned
# Adam moves all weights alike. These let the last layer learn faster than the features under it.
_SHARED_GAIN, _QUERY_GAIN = 20.0, 3.0
_TIED = 1e-6
# Whom each role informs, by place in the domain's pool. Later knowledge roles inform nobody.
_ROLE_GRAPHS: dict[Domain, tuple[tuple[int, ...], ...]] = {
    "maths": ((2,), (0, 2, 3), (0, 3), (0, 1, 2)),
    "code": ((1,), (0, 2, 3), (3, 4), (2, 4), (2,)),
    "knowledge": ((1, 2, 3, 4, 5), (3, 4), (1, 5), (0, 1, 5), (0, 2), (3, 4)),
}


class GDesigner(ReadingNetwork, EdgePolicy):
    """A variational graph auto-encoder and a low-rank refinement."""

    options: GDesignerOptions

    def __init__(self, card: DesignerCard) -> None:
        super().__init__(card)
        options, size, width = self.options, self.options.agents, self.options.width or 64
        self.samples, self.rate = options.teams_per_task, options.learning_rate or 3e-4
        self._anchor = torch.ones(size - 1).diag(1)
        # The query is the last node, linked both ways to every agent.
        links = torch.ones(size + 1, size + 1)
        links[:size, :size] = self._anchor + self._anchor.T
        self._spread = gcn_weights(links)
        self.role = _linear(len(self.roster.roles), width)
        self.query = _linear(options.query_axes, width)
        self.first, self.second = _Convolution(width, width), _Convolution(width, 2 * width)
        nn.init.zeros_(self.second.linear.weight[width:])  # those of log σ
        self.decoder = _Decoder(width)

    def roll_out(
        self, queries: Tensor, domains: Sequence[Domain], samples: int, rng: random.Random
    ) -> Rollout:
        options, size = self.options, self.options.agents
        roles = [self.roster.deal(domain, size) for domain in domains]
        latent, divergence = self._encode(queries, torch.tensor(roles))
        logits = self.decoder(latent)
        scores, log_density = perturb(logits[:, None].repeat(1, samples, 1, 1), rng)
        no_loops = 1 - torch.eye(size)
        chances = refine((scores / options.tau).sigmoid() * no_loops, self._anchor, options)
        teams, candidates = [], list(permutations(range(size), 2))
        for task, sample in product(range(len(domains)), range(samples)):
            chance = chances[task, sample].tolist()
            links = [(i, j) for i, j in candidates if rng.random() < chance[i][j]]
            ranked = strongest_first(links, scores[task, sample])
            teams.append(Blueprint(roles[task], acyclic(ranked)))
        log_chances = (log_density * no_loops).sum((-2, -1))
        penalty = options.lambda_kl * divergence + options.lambda_logit * logits.square().mean()
        return teams, log_chances, penalty

    def _encode(self, queries: Tensor, roles: Tensor) -> tuple[Tensor, Tensor]:
        """Each node's latent vector, and their mean divergence from the standard normal."""
        query = self.query(self.query_features(queries))
        nodes = torch.cat([self.role(self.role_features[roles]), query[:, None]], dim=1)
        hidden = self.first(nodes, self._spread).tanh()
        mean, log_std = self.second(hidden, self._spread).chunk(2, dim=-1)
        log_std = (log_std + _FIRST_LOG_STD).clamp(max=2)
        divergence = (0.5 * (mean.square() + (2 * log_std).exp() - 1) - log_std).mean()
        latent = mean + log_std.exp() * torch.randn_like(mean) if self.training else mean
        return latent, divergence


def refine(sketch: Tensor, anchor: Tensor, options: GDesignerOptions) -> Tensor:
    """ZWZᵀ for the W that minimises ½‖S − ZWZᵀ‖² + ½·λ_anchor·‖A − ZWZᵀ‖² + λ_sparse·‖W‖_*.

    Z holds the sketch's leading left singular vectors. They are orthonormal, so the minimum is
    exact: project the weighted mean of S and A, and shrink its singular values.
    """
    sketch, total = sketch.double(), 1 + options.lambda_anchor
    target = (sketch + options.lambda_anchor * anchor) / total
    if options.rank is not None and options.rank < len(anchor):
        vectors, values, _ = torch.linalg.svd(sketch)
        # A cut between equal values would leave the choice of vectors to the maths library.
        leading = vectors * (values >= values[..., options.rank - 1, None] - _TIED)[..., None, :]
        projector = leading @ leading.mT
        target = projector @ target @ projector
    left, values, right = torch.linalg.svd(target)
    refined: Tensor = left * (values - options.lambda_sparse / total).relu()[..., None, :] @ right
    return refined


def gcn_weights(links: Tensor) -> Tensor:
    """What each node (row) takes from each other, given links from row to column."""
    heard = torch.maximum(links.mT, torch.eye(links.size(-1)))
    scale = heard.sum(-1).rsqrt()
    return scale[..., :, None] * heard * scale[..., None, :]


class _Convolution(nn.Module):
    """Has a term for the node itself: two plain layers on so small a graph blur the agents."""

    def __init__(self, features: int, outputs: int) -> None:
        super().__init__()
        self.linear = _linear(2 * features, outputs)

    def forward(self, nodes: Tensor, spread: Tensor) -> Tensor:
        mixed: Tensor = self.linear(torch.cat([nodes, spread @ nodes], dim=-1))
        return mixed


class _Decoder(nn.Module):
    """A logit for each sender and receiver, from the product of their vectors and the query's.

    An MLP on the three side by side learns little but each agent's own worth from so few rewards.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.sender, self.receiver = (nn.Linear(width, width, bias=False) for _ in range(2))
        self.norm = nn.LayerNorm(width, elementwise_affine=False)
        # Zero, so that every edge starts at a chance of a half.
        self.shared = nn.Parameter(torch.zeros(width))
        self.by_query = nn.Parameter(torch.zeros(width, width))

    def forward(self, latent: Tensor) -> Tensor:
        agents, query = latent[:, :-1], self.norm(latent[:, -1])
        weights = _SHARED_GAIN * self.shared + _QUERY_GAIN * query @ self.by_query
        senders, receivers = self.norm(self.sender(agents)), self.norm(self.receiver(agents))
        logits: Tensor = (senders * weights[:, None]) @ receivers.mT
        return logits


def _linear(features: int, outputs: int) -> nn.Linear:
    """Keeps the scale of its input, which torch's default shrinks."""
    layer = nn.Linear(features, outputs)
    nn.init.kaiming_normal_(layer.weight, nonlinearity="linear")
    nn.init.zeros_(layer.bias)
    return layer


class ReleasedGDesigner(EdgePolicy):
    """The simpler form in the authors' code: a GCN over a fixed graph of roles."""

    options: GDesignerOptions
    is_plain = True

    def __init__(self, card: DesignerCard) -> None:
        super().__init__(card)
        self._size, features = self.options.agents, card.embedding_size
        width = self.options.width or 16
        self.samples, self.rate = self.options.teams_per_task, self.options.learning_rate or 0.1
        self._spread = {domain: self._role_graph(domain) for domain in _ROLE_GRAPHS}
        self.profiles = nn.Buffer(torch.zeros(len(self.roster.roles), features))
        self.first, self.second = nn.Linear(2 * features, width), nn.Linear(width, features)
        self.dropout = nn.Dropout(0.5)
        self.head = mlp(features, width, width).requires_grad_(False)

    def adapt_to(self, queries: Tensor, profiles: Tensor) -> None:
        self.profiles.copy_(profiles)

    def roll_out(
        self, queries: Tensor, domains: Sequence[Domain], samples: int, rng: random.Random
    ) -> Rollout:
        drawn = []
        for query, domain in zip(queries, domains, strict=True):
            logits = self._logits(query, domain)
            drawn += [self._sample(logits, domain, rng) for _ in range(samples)]
        teams, log_chances = zip(*drawn, strict=True)
        return list(teams), torch.stack(log_chances), torch.zeros(())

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
        signs = torch.zeros(self._size, self._size)  # 0 where there was no choice
        for i, j in permutations(range(self._size), 2):
            is_drawn = rng.random() < chances[i][j]
            if not nx.has_path(dag, j, i):
                signs[i, j] = 1.0 if is_drawn else -1.0
                if is_drawn:
                    dag.add_edge(i, j)
        log_chance = (signs.abs() * logsigmoid(signs * logits)).sum()
        return Blueprint(self.roster.deal(domain, self._size), tuple(dag.edges)), log_chance

"""G-Designer as its paper has it: a variational graph auto-encoder and a low-rank refinement."""

import random
from collections.abc import Sequence
from itertools import permutations

import torch
from torch import Tensor, nn

from e2cam.designers.blueprint import Blueprint, strongest_first
from e2cam.designers.fitting import Fit
from e2cam.designers.network import ReadingNetwork
from e2cam.designers.options import GDesignerOptions
from e2cam.designers.reinforce import EdgePolicy, Rollout, perturb
from e2cam.designers.roster import Roster
from e2cam.tasks.task import Domain

_FIRST_LOG_STD = -3.0  # noise of 1 would drown the means before they are learned
# Adam moves all weights alike. These let the last layer learn faster than the features under it.
_SHARED_GAIN, _QUERY_GAIN = 20.0, 3.0
_TIED = 1e-6


class GDesigner(ReadingNetwork, EdgePolicy):
    def __init__(self, options: GDesignerOptions, roster: Roster, embedding_size: int) -> None:
        super().__init__(options, roster, embedding_size)
        self._options = options
        size, width = options.agents, options.hidden
        self._anchor = torch.ones(size - 1).diag(1)
        # The query is the last node, linked both ways to every agent.
        links = torch.ones(size + 1, size + 1)
        links[:size, :size] = self._anchor + self._anchor.T
        self._spread = gcn_weights(links)
        self.role = _linear(len(roster.roles), width)
        self.query = _linear(options.query_axes, width)
        self.first, self.second = _Convolution(width, width), _Convolution(width, 2 * width)
        nn.init.zeros_(self.second.linear.weight[width:])  # those of log σ
        self.decoder = _Decoder(width)

    async def learn(self, fit: Fit) -> None:
        plan = self._options
        await self.reinforce(fit, plan.steps, plan.batch_size, plan.teams_per_task, plan.rate)

    def roll_out(
        self, queries: Tensor, domains: Sequence[Domain], samples: int, rng: random.Random
    ) -> Rollout:
        options, size = self._options, self._options.agents
        roles = [self.roster.deal(domain, size) for domain in domains]
        latent, divergence = self._encode(queries, torch.tensor(roles))
        logits = self.decoder(latent)
        scores, log_density = perturb(logits[:, None].repeat(1, samples, 1, 1), rng)
        no_loops = 1 - torch.eye(size)
        chances = refine((scores / options.tau).sigmoid() * no_loops, self._anchor, options)

        def build(team: tuple[int, ...], chance: Tensor, score: Tensor) -> Blueprint:
            table = chance.tolist()
            links = [(i, j) for i, j in permutations(range(size), 2) if rng.random() < table[i][j]]
            return Blueprint(team, strongest_first(links, score.tolist()))

        blueprints = [
            [build(team, chances[task, k], scores[task, k]) for k in range(samples)]
            for task, team in enumerate(roles)
        ]
        log_chances = (log_density * no_loops).sum((-2, -1))
        penalty = options.lambda_kl * divergence + options.lambda_logit * logits.square().mean()
        return Rollout(blueprints, log_chances, penalty)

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

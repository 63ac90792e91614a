"""OFA-MAS: one generator for every domain, with a task-gated encoder and a mixture of experts."""

import math
import random
from itertools import cycle, islice

import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu, pad

from e2cam.designers.fitting import DesignerCard, Fit
from e2cam.designers.imitation import (
    Batch,
    Demonstration,
    Generator,
    Pattern,
    random_blueprint,
    successes,
)
from e2cam.designers.network import mlp
from e2cam.designers.options import OfaMasOptions
from e2cam.designers.roster import Blueprint, Link
from e2cam.designers.written_pairs import read_pair, writer_prompt
from e2cam.tasks.task import Domain

_PATTERNS: tuple[Pattern, ...] = ("chain", "star", "complete", "mesh")


class OfaMas(Generator):
    """Links run forward, so a later agent never changes an earlier one's state.

    One pass over a whole team therefore encodes each of its partial graphs.
    """

    options: OfaMasOptions

    def __init__(self, card: DesignerCard) -> None:
        super().__init__(card)
        options, roster, width = self.options, self.roster, self.options.width
        self.query = mlp(options.query_axes, width, width)
        self.router = mlp(width, width, options.experts)
        self.role = nn.Linear(len(roster.roles), width)
        self.layers = nn.ModuleList(_GatedLayer(width) for _ in range(options.layers))
        self.summary = nn.Linear(width, width)
        # A mean does not tell how many agents there are, and END depends on that.
        self.progress = nn.Parameter(torch.zeros(self.places, width))
        self.role_experts = _Experts(options.experts, 2 * width, width, width)
        self.edge_experts = _Experts(options.experts, 3 * width, width, 1)

    async def learn(self, fit: Fit) -> None:
        """What teams look like, then what an LLM advises, then what succeeds."""
        options = self.options
        pretraining = options.pretrain_epochs, options.pretrain_learning_rate
        self.imitate(fit, self._synthetic(fit), 1, *pretraining)
        self.imitate(fit, await self._written(fit), 2, *pretraining)
        verified = await self._verified(fit)
        self.imitate(fit, verified, 3, options.tune_epochs, options.tune_learning_rate)

    def loss(self, batch: Batch) -> Tensor:
        task = self.query(self.query_features(batch.queries) * batch.has_query[:, None])
        mixture, vectors = self.router(task).softmax(-1), self._role_vectors()
        agents = vectors[batch.roles]
        states, gates = self._encode(agents, batch.senders, task)
        counts = torch.arange(1, self.places)[:, None]
        means = pad(states[:, :-1].cumsum(1) / counts, (0, 0, 1, 0))  # of the agents before each
        roles = self._role_logits(means, self.progress, task, mixture, vectors)
        receivers, senders = self._earlier.nonzero().T
        edges = torch.zeros_like(batch.senders)
        edges[:, receivers, senders] = self._edge_logits(
            states[:, senders], agents[:, receivers], task, mixture
        )
        role_loss, edge_loss = self.likelihood_losses(batch, roles, edges)
        imbalance: Tensor = self.options.experts * mixture.mean(0).square().sum()
        penalty = self.options.lambda_gate * gates[batch.roles != self.end].mean()
        return role_loss + edge_loss + self.options.lambda_balance * imbalance + penalty

    def draw(self, query: Tensor, domain: Domain, rng: random.Random) -> Blueprint:
        """The domain is not given to the network: any role may join any team."""
        task = self.query(self.query_features(query[None]))
        mixture, vectors = self.router(task).softmax(-1), self._role_vectors()
        heard, states = torch.zeros(1, self.places, self.places), torch.zeros_like(task)[None]
        roles: list[int] = []
        links: list[Link] = []
        for place in range(self.places):
            if roles:
                states, _ = self._encode(vectors[roles][None], heard[:, :place, :place], task)
            mean = states.mean(1, keepdim=True)
            logits = self._role_logits(mean, self.progress[place], task, mixture, vectors)
            role = self.draw_role(logits[0, 0], place, rng)
            if role == self.end:
                break
            if roles:
                logits = self._edge_logits(states, vectors[role].expand_as(states), task, mixture)
                chances = logits[0].sigmoid().tolist()
                senders = [sender for sender in range(place) if rng.random() < chances[sender]]
                # Rounded, so that float error does not choose between agents that are alike.
                likeliest = max(range(place), key=lambda sender: round(chances[sender], 4))
                for sender in senders or [likeliest]:
                    links.append((sender, place))
                    heard[0, place, sender] = 1
            roles.append(role)
        return Blueprint(tuple(roles), tuple(links))

    def _synthetic(self, fit: Fit) -> list[Demonstration]:
        rng, pools = fit.rng("synthetic"), cycle(self.roster.pools.values())
        return [
            Demonstration(None, random_blueprint(_PATTERNS, self.options.sizes, pool, rng), pool)
            for pool in islice(pools, self.options.synthetic_graphs)
        ]

    async def _written(self, fit: Fit) -> list[Demonstration]:
        """The written questions have no known answers, so their teams are never run."""
        rng, roster, count = fit.rng("written"), self.roster, self.options.written_pairs
        tasks = list(islice(cycle(rng.sample(fit.tasks, len(fit.tasks))), count))
        prompts = [writer_prompt(task, roster, rng.choice(self.options.sizes)) for task in tasks]
        examples = []
        for task, reply in zip(tasks, await fit.replies(prompts, "write"), strict=True):
            if reply is None:
                continue
            if pair := read_pair(reply, roster, self.options.sizes):
                question, team = pair
                examples.append(
                    Demonstration(fit.embed([question])[0], team, roster.pools[task.domain])
                )
            else:
                fit.card.unparsable += 1
        fit.record(stage=2, pairs=len(examples), unparsable=fit.card.unparsable)
        return examples

    async def _verified(self, fit: Fit) -> list[Demonstration]:
        """Half are its own teams. The rest bring in the domain's roles, whatever stage 2 gave."""
        rng, count = fit.rng("verified"), self.options.verified_teams
        attempts = self.own_teams(fit, [*fit.tasks] * (count // 2), rng)
        attempts += self.random_teams(_PATTERNS, [*fit.tasks] * (count - count // 2), rng)
        return await successes(fit, attempts, stage=3)

    def _role_vectors(self) -> Tensor:
        """The last is END's, which is zero."""
        return pad(self.role(self.role_features), (0, 0, 0, 1))

    def _encode(self, states: Tensor, senders: Tensor, task: Tensor) -> tuple[Tensor, Tensor]:
        """Each agent's state, and the mean gate on its messages."""
        unheard, gates = (senders + torch.eye(senders.size(1))) == 0, []
        task = task[:, None].expand_as(states)
        for layer in self.layers:
            states, gate = layer(states, unheard, task)
            gates.append(gate)
        return states, torch.stack(gates).mean((0, -1))

    def _role_logits(
        self, means: Tensor, progress: Tensor, task: Tensor, mixture: Tensor, vectors: Tensor
    ) -> Tensor:
        summary = (self.summary(means) + progress).relu()
        context = torch.cat([summary, task[:, None].expand_as(summary)], dim=-1)
        logits: Tensor = self.role_experts(context, mixture) @ vectors.T
        return logits

    def _edge_logits(self, senders: Tensor, roles: Tensor, task: Tensor, mixture: Tensor) -> Tensor:
        pairs = torch.cat([senders, roles, task[:, None].expand_as(senders)], dim=-1)
        logits: Tensor = self.edge_experts(pairs, mixture)
        return logits.squeeze(-1)


class _GatedLayer(nn.Module):
    """The task gates each agent's message, and an agent attends to its senders and itself."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gate, self.message = nn.Linear(2 * width, width), nn.Linear(width, width)
        self.attention = nn.Linear(width, 2)

    def forward(self, states: Tensor, unheard: Tensor, task: Tensor) -> tuple[Tensor, Tensor]:
        gate = self.gate(torch.cat([states, task], dim=-1)).sigmoid()
        messages = gate * self.message(states).relu()
        as_receiver, as_sender = self.attention(states).unbind(-1)
        scores = leaky_relu(as_receiver[:, :, None] + as_sender[:, None], 0.2)
        return (scores.masked_fill(unheard, -torch.inf).softmax(-1) @ messages + states) / 2, gate


class _Experts(nn.Module):
    """Two-layer MLPs side by side. Weighting their hidden units weights their outputs."""

    def __init__(self, count: int, features: int, hidden: int, outputs: int) -> None:
        super().__init__()
        self.first = nn.Linear(features, count * hidden)
        self.second = nn.Parameter(torch.randn(count * hidden, outputs) / math.sqrt(3 * hidden))
        self.bias = nn.Parameter(torch.zeros(count, outputs))

    def forward(self, inputs: Tensor, mixture: Tensor) -> Tensor:
        """From [teams, items, features], with a mixture for each team."""
        hidden: Tensor = self.first(inputs).relu().unflatten(-1, (mixture.size(1), -1))
        weighted = (hidden * mixture[:, None, :, None]).flatten(-2)
        return weighted @ self.second + (mixture @ self.bias)[:, None]

"""OFA-MAS: one generator for every domain, with a task-gated encoder and a mixture of experts."""

import math
import random
from collections.abc import Sequence
from itertools import cycle, islice

import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu, pad
from torch.utils.data import default_collate

from e2cam.designers.imitation import Demonstration, Generator, Pattern
from e2cam.designers.network import DesignerCard, embed, mlp
from e2cam.designers.options import OfaMasOptions
from e2cam.designers.roster import Blueprint, Link
from e2cam.designers.written_pairs import read_pair, writer_prompt
from e2cam.hashing import derive_seed
from e2cam.llm.calls import Request
from e2cam.runtime.runner import Runner
from e2cam.tasks.task import Domain, Task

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

    def forward(self, batch: Demonstration) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The logits of every role and edge, the weights of the experts, and each agent's gate."""
        task = self.query(self.query_features(batch.query) * batch.has_query[:, None])
        mixture = self.router(task).softmax(-1)
        vectors = pad(self.role(self.role_features), (0, 0, 0, 1))  # the last is END's, and zero
        states = agents = vectors[batch.roles]
        unheard, gates = (batch.senders + torch.eye(self.places)) == 0, []
        beside_each = task[:, None].expand_as(states)
        for layer in self.layers:
            states, gate = layer(states, unheard, beside_each)
            gates.append(gate)
        mean_gates = torch.stack(gates).mean((0, -1))

        def with_task(*parts: Tensor) -> Tensor:
            return torch.cat([*parts, task[:, None].expand_as(parts[0])], dim=-1)

        counts = torch.arange(1, self.places)[:, None]
        means = pad(states[:, :-1].cumsum(1) / counts, (0, 0, 1, 0))  # of the agents before each
        summary = (self.summary(means) + self.progress).relu()
        roles = self.role_experts(with_task(summary), mixture) @ vectors.T
        receivers, senders = self._earlier.nonzero().T
        pairs = with_task(states[:, senders], agents[:, receivers])
        edges = torch.zeros_like(batch.senders)
        edges[:, receivers, senders] = self.edge_experts(pairs, mixture).squeeze(-1)
        return roles, edges, mixture, mean_gates

    def loss(self, batch: Demonstration) -> Tensor:
        roles, edges, mixture, gates = self.forward(batch)
        role_loss, edge_loss = self.likelihood_losses(batch, roles, edges)
        imbalance = self.options.experts * mixture.mean(0).square().sum()
        penalty = self.options.lambda_gate * gates[batch.roles != self.end].mean()
        return role_loss + edge_loss + self.options.lambda_balance * imbalance + penalty

    def draw(self, query: Tensor, domain: Domain, rng: random.Random) -> Blueprint:
        """The network does not read the domain: any role may join any team."""
        roles, links = list[int](), list[Link]()

        def so_far() -> tuple[Tensor, ...]:
            team = self.demonstration(query, domain, Blueprint(tuple(roles), tuple(links)))
            return self.forward(default_collate([team]))

        for place in range(self.places):
            role = self.draw_role(so_far()[0][0, place], place, rng)
            if role == self.end:
                break
            roles.append(role)
            if place:
                chances = so_far()[1][0, place].sigmoid().tolist()
                senders = [sender for sender in range(place) if rng.random() < chances[sender]]
                # Rounded, so that float error does not choose between agents that are alike.
                likeliest = max(range(place), key=lambda sender: round(chances[sender], 4))
                links += [(sender, place) for sender in senders or [likeliest]]
        return Blueprint(tuple(roles), tuple(links))

    async def learn(self, tasks: Sequence[Task], runner: Runner) -> None:
        """What teams look like, then what an LLM advises, then what succeeds."""
        options, rng = self.options, self.rng("synthetic")
        pretraining = options.pretrain_epochs, options.pretrain_learning_rate
        synthetic = [
            self.demonstration(None, domain, self.random_team(_PATTERNS, domain, rng))
            for domain in islice(cycle(self.roster.pools), options.synthetic_graphs)
        ]
        self.imitate(synthetic, 1, *pretraining)
        self.imitate(await self._written(tasks, runner), 2, *pretraining)
        # Half are its own teams. The rest bring in the domain's roles, whatever stage 2 gave.
        rng, own = self.rng("verified"), options.verified_teams // 2
        attempts = self.own_teams([*tasks] * own, rng)
        for task in [*tasks] * (options.verified_teams - own):
            attempts.append((task, self.random_team(_PATTERNS, task.domain, rng)))
        verified = await self.successes(runner, attempts, stage=3)
        self.imitate(verified, 3, options.tune_epochs, options.tune_learning_rate)

    async def _written(self, tasks: Sequence[Task], runner: Runner) -> list[Demonstration]:
        """The written questions have no known answers, so their teams are never run."""
        options, rng, teams = self.options, self.rng("written"), []
        examples = list(islice(cycle(rng.sample(tasks, len(tasks))), options.written_pairs))
        prompts = [writer_prompt(task, self.roster, rng.choice(options.sizes)) for task in examples]

        async def write(index: int) -> tuple[Domain, str]:
            seed = derive_seed((*self.stream, "write", index))
            reply = await runner.llm.complete(Request(prompts[index], runner.sampling, seed))
            self.card.cut_off += reply.cut_off
            return examples[index].domain, reply.text

        for domain, reply in filter(None, await self.each(runner, len(prompts), write)):
            if pair := read_pair(reply, self.roster, options.sizes):
                (query,) = embed(options, [pair[0]], for_training=True)
                teams.append(self.demonstration(query, domain, pair[1]))
            else:
                self.card.unparsable += 1
        self.record(stage=2, pairs=len(teams), unparsable=self.card.unparsable)
        return teams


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

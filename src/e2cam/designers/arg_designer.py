"""ARG-Designer: recurrent networks that write a team's roles and edges in turn."""

import math
import random
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from e2cam.designers.imitation import Demonstration, Generator, Pattern
from e2cam.designers.network import Attempt, DesignerCard, mlp
from e2cam.designers.options import ArgDesignerOptions
from e2cam.designers.roster import Blueprint, Link
from e2cam.runtime.runner import Runner
from e2cam.tasks.task import Domain, Task

_ROLE_WEIGHT = 0.2  # in the loss; edges have the rest


class ArgDesigner(Generator):
    options: ArgDesignerOptions

    def __init__(self, card: DesignerCard) -> None:
        super().__init__(card)
        options, roster, width = self.options, self.roster, self.options.width
        self.query = nn.Sequential(
            mlp(options.query_axes, width, width), nn.LayerNorm(width), nn.Dropout(0.1)
        )
        self.role = mlp(len(roster.roles), width, width)
        self.end_vector = nn.Parameter(torch.zeros(1, width))
        self.history = nn.GRUCell(width, width)
        self.node = nn.GRUCell(width + self.places, width)
        self.wanted_role = nn.Linear(width, width)
        self.edge = nn.GRUCell(2 * width + 1, width)
        self.edge_logit = mlp(width, width, 1)

    async def learn(self, tasks: Sequence[Task], runner: Runner) -> None:
        """From dense teams that succeed, then from leaner ones."""
        options, rng = self.options, self.rng("teams")

        def shaped(own: Sequence[Task], count: int, *patterns: Pattern) -> list[Attempt]:
            repeated = (task for task in own for _ in range(count))
            return [(task, self.random_team(patterns, task.domain, rng)) for task in repeated]

        first_tasks, later_tasks = options.split(tasks)
        dense = shaped(first_tasks, options.dense_teams, "complete", "mesh")
        first = await self.successes(runner, dense, stage=1)
        self.imitate(first, 1, options.dense_epochs, options.dense_learning_rate)

        lean = shaped(later_tasks, options.simple_teams, "chain", "star", "layered")
        for task, team in self.own_teams([*later_tasks] * options.pruned_teams, rng):
            kept = len(team.links) - round(options.prune_share * len(team.links))
            lean.append((task, replace(team, links=tuple(rng.sample(team.links, kept)))))
        later = await self.successes(runner, lean, stage=2)
        replayed = rng.sample(first, round(options.replay_share * len(first)))
        self.imitate(later + replayed, 2, options.lean_epochs, options.lean_learning_rate)

    def loss(self, batch: Demonstration) -> Tensor:
        vectors, query = self._role_vectors(), self.query(self.query_features(batch.query))
        agents, teams = vectors[batch.roles], len(query)
        history = state = torch.zeros_like(query)
        heard = torch.zeros(teams, self.places)
        states, edges = [], []
        for place in range(self.places):
            state = self._node_state(query, history, heard, state)
            states.append(state)
            logits: list[Tensor] = []
            edge_state, previous = state, torch.zeros(teams, 1)
            for sender in reversed(range(place)):
                pair = torch.cat([agents[:, sender], agents[:, place], previous], dim=1)
                edge_state = self.edge(pair, edge_state)
                logits.insert(0, self.edge_logit(edge_state))
                previous = batch.senders[:, place, sender, None]
            edges.append(torch.cat([*logits, torch.zeros(teams, self.places - place)], dim=1))
            history, heard = self.history(agents[:, place], history), batch.senders[:, place]
        roles = self.wanted_role(torch.stack(states, dim=1)) @ vectors.T
        roles = roles.masked_fill(~batch.allowed[:, None], -torch.inf)
        role_loss, edge_loss = self.likelihood_losses(batch, roles, torch.stack(edges, dim=1))
        return _ROLE_WEIGHT * role_loss + (1 - _ROLE_WEIGHT) * edge_loss

    def draw(self, query: Tensor, domain: Domain, rng: random.Random) -> Blueprint:
        vectors, query = self._role_vectors(), self.query(self.query_features(query[None]))
        allowed = {*self.roster.pools[domain], self.end}
        barred = torch.tensor([role not in allowed for role in range(len(vectors))])
        history = state = torch.zeros_like(query)
        heard = torch.zeros(1, self.places)
        roles: list[int] = []
        links: list[Link] = []
        for place in range(self.places):
            state = self._node_state(query, history, heard, state)
            logits = (vectors @ self.wanted_role(state)[0]).masked_fill(barred, -torch.inf)
            role = self.draw_role(logits, place, rng)
            if role == self.end:
                break
            roles.append(role)
            senders = self._draw_senders(vectors[roles], state, rng)
            links += [(sender, place) for sender in senders]
            history = self.history(vectors[role, None], history)
            heard = torch.tensor([[float(other in senders) for other in range(self.places)]])
        return Blueprint(tuple(roles), tuple(links))

    def _draw_senders(self, agents: Tensor, state: Tensor, rng: random.Random) -> list[int]:
        """For the last agent, newest first. One that would hear nobody gets a random sender."""
        place, senders, is_heard = len(agents) - 1, [], False
        for sender in reversed(range(place)):
            pair = torch.cat([agents[sender], agents[place], torch.tensor([float(is_heard)])])
            state = self.edge(pair[None], state)
            if is_heard := rng.random() < self.edge_logit(state).sigmoid().item():
                senders.append(sender)
        fallback = int(rng.random() * place)
        return senders or [fallback][:place]

    def _role_vectors(self) -> Tensor:
        return torch.cat([self.role(self.role_features), self.end_vector])

    def _node_state(self, query: Tensor, history: Tensor, heard: Tensor, state: Tensor) -> Tensor:
        """`history` sums up the roles so far, and `heard` marks the last agent's senders."""
        gate = ((history * query).sum(1, keepdim=True) / math.sqrt(self.options.width)).sigmoid()
        context = (1 - gate) * history + gate * query
        next_state: Tensor = self.node(torch.cat([context, heard], dim=1), state)
        return next_state

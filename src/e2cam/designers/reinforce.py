"""Training by policy gradient, for G-Designer and AgentPrune."""

import random
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence

import networkx as nx
import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from e2cam.designers.network import LearnedDesigner, repeatable
from e2cam.designers.options import AgentPruneOptions, GDesignerOptions
from e2cam.designers.roster import Blueprint, Link
from e2cam.runtime.runner import Runner
from e2cam.tasks.task import Domain, Task

Rollout = tuple[list[Blueprint], Tensor, Tensor]  # the teams, the log-chance of each, and a penalty


class EdgePolicy(LearnedDesigner):
    options: GDesignerOptions | AgentPruneOptions
    samples: int  # teams that are run on each task of a step
    rate: float
    is_plain = False  # if so it has no baseline, and its rate does not fall to 0

    @abstractmethod
    def roll_out(
        self, queries: Tensor, domains: Sequence[Domain], samples: int, rng: random.Random
    ) -> Rollout:
        """Draws `samples` teams for each query in turn."""

    def draw(self, query: Tensor, domain: Domain, rng: random.Random) -> Blueprint:
        return self.roll_out(query[None], [domain], 1, rng)[0][0]

    async def learn(self, tasks: Sequence[Task], runner: Runner) -> None:
        optimiser = torch.optim.Adam(self.parameters(), self.rate, fused=True)
        rng, steps, samples = self.rng("policy"), self.options.steps, self.samples
        batches = _batches(tasks, min(self.options.batch_size, len(tasks)), rng)
        for step, batch in zip(range(steps), batches, strict=False):
            queries, domains = self.training_queries(batch), [task.domain for task in batch]
            with repeatable((*self.stream, step)):
                teams, log_chances, penalty = self.roll_out(queries, domains, samples, rng)
            attempts = [(batch[index // samples], team) for index, team in enumerate(teams)]
            rewards = await self.rewards(runner, attempts, step, paired=True)
            known, learned = [reward for reward in rewards if reward is not None], {}
            if known:
                if not self.is_plain:
                    optimiser.param_groups[0]["lr"] = self.rate * (1 - step / steps)
                with repeatable():
                    gains = self._advantages(rewards, samples) * log_chances.view(-1, samples)
                    self.descend(optimiser, penalty - gains.sum() / len(known))
                learned = {"reward": sum(known) / len(known), "penalty": penalty.item()}
            self.record(step=step + 1, runs=len(known), **learned)

    def _advantages(self, rewards: Sequence[bool | None], samples: int) -> Tensor:
        """Each reward less the mean of the others on its task, which cancels the task's difficulty.

        A failed run has none, and is in no other's mean.
        """
        known = torch.tensor([reward is not None for reward in rewards]).view(-1, samples)
        won = torch.tensor([float(reward or 0) for reward in rewards]).view(-1, samples)
        others = (known.sum(1, keepdim=True) - 1).clamp(min=1)
        return won if self.is_plain else known * (won - (won.sum(1, keepdim=True) - won) / others)


def _batches(tasks: Sequence[Task], size: int, rng: random.Random) -> Iterator[list[Task]]:
    """Endless shuffled passes. No batch holds a task twice."""
    while True:
        order = rng.sample(tasks, len(tasks))
        yield from (order[end - size : end] for end in range(size, len(order) + 1, size))


def perturb(logits: Tensor, rng: random.Random) -> tuple[Tensor, Tensor]:
    """Scores of logit + logit(ε), with ε uniform, and the log-density of each.

    A score is positive with the chance sigmoid(logit). Scores also settle which edge of a cycle
    goes, so the gradient is taken of their density, and not of the chance of their sign.
    """
    uniform = torch.tensor([rng.random() for _ in range(logits.numel())])
    scores = logits.detach() + uniform.logit(eps=1e-6).view_as(logits)
    return scores, logsigmoid(scores - logits) + logsigmoid(logits - scores)


def strongest_first(links: Iterable[Sequence[int]], scores: Tensor) -> list[Link]:
    table = scores.tolist()
    return sorted(((i, j) for i, j in links), key=lambda link: -table[link[0]][link[1]])


def acyclic(links: Sequence[Link]) -> tuple[Link, ...]:
    """The links less those that would close a cycle among earlier ones."""
    graph = nx.empty_graph({end for link in links for end in link}, nx.DiGraph)
    for source, target in links:
        if not nx.has_path(graph, target, source):
            graph.add_edge(source, target)
    return tuple(graph.edges)

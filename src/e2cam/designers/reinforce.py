"""Training by policy gradient, for G-Designer and AgentPrune."""

import math
import random
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import networkx as nx
import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from e2cam.designers.fitting import Fit, descend, repeatable
from e2cam.designers.network import LearnedDesigner
from e2cam.designers.options import AgentPruneOptions, GDesignerOptions
from e2cam.designers.roster import Blueprint, Link
from e2cam.tasks.task import Domain, Task


@dataclass(frozen=True)
class Rollout:
    blueprints: list[list[Blueprint]]  # by task and sample
    log_chances: Tensor  # [tasks, samples]
    penalty: Tensor


class EdgePolicy(LearnedDesigner):
    options: GDesignerOptions | AgentPruneOptions

    @abstractmethod
    def roll_out(
        self, queries: Tensor, domains: Sequence[Domain], samples: int, rng: random.Random
    ) -> Rollout: ...

    def draw(self, query: Tensor, domain: Domain, rng: random.Random) -> Blueprint:
        return self.roll_out(query[None], [domain], 1, rng).blueprints[0][0]

    async def reinforce(self, fit: Fit, samples: int, rate: float, plain: bool = False) -> None:
        """`plain` has no baseline, and a rate that does not fall to 0."""
        optimiser = torch.optim.Adam(self.parameters(), rate, fused=True)
        rng, steps = fit.rng("policy"), self.options.steps
        for step, tasks in enumerate(
            islice(_batches(fit.tasks, self.options.batch_size, rng), steps)
        ):
            queries = fit.embed([task.statement for task in tasks])
            with repeatable(fit.stream(step)):
                rollout = self.roll_out(queries, [t.domain for t in tasks], samples, rng)
            drawn = zip(tasks, rollout.blueprints, strict=True)
            attempts = [(task, blueprint) for task, group in drawn for blueprint in group]
            rewards = await fit.rewards(attempts, step, paired=True)
            known, learned = [reward for reward in rewards if reward is not None], {}
            if known:
                if not plain:
                    optimiser.param_groups[0]["lr"] = rate * (1 - step / steps)
                with repeatable():
                    gains = _advantages(rewards, samples, plain) * rollout.log_chances
                    descend(optimiser, rollout.penalty - gains.sum() / len(known))
                learned = {"reward": sum(known) / len(known), "penalty": rollout.penalty.item()}
            fit.record(step=step + 1, runs=len(known), **learned)


def _advantages(rewards: Sequence[bool | None], samples: int, plain: bool) -> Tensor:
    """Each reward less the mean of the others on its task, which cancels the task's difficulty.

    A failed run has none, and is in no other's mean.
    """
    known = torch.tensor([reward is not None for reward in rewards]).view(-1, samples)
    won = torch.tensor([float(reward or 0) for reward in rewards]).view(-1, samples)
    if plain:
        return won
    others = (known.sum(1, keepdim=True) - 1).clamp(min=1)
    return known * (won - (won.sum(1, keepdim=True) - won) / others)


def _batches(tasks: Sequence[Task], size: int, rng: random.Random) -> Iterator[list[Task]]:
    """Endless shuffled passes. No batch holds a task twice."""
    size = min(size, len(tasks))
    while True:
        order = rng.sample(tasks, len(tasks))
        yield from (order[end - size : end] for end in range(size, len(order) + 1, size))


def perturb(logits: Tensor, rng: random.Random) -> tuple[Tensor, Tensor]:
    """Scores of logit + logit(ε), with ε uniform, and the log-density of each.

    A score is positive with the chance sigmoid(logit). Scores also settle which edge of a cycle
    goes, so the gradient is taken of their density, and not of the chance of their sign.
    """
    uniform = torch.tensor([rng.random() for _ in range(math.prod(logits.shape))])
    scores = logits.detach() + uniform.logit(eps=1e-6).view_as(logits)
    return scores, logsigmoid(scores - logits) + logsigmoid(logits - scores)


def strongest_first(links: Iterable[Link], scores: Sequence[Sequence[float]]) -> tuple[Link, ...]:
    """The links less those that would close a cycle among stronger ones."""
    graph = nx.empty_graph(len(scores), nx.DiGraph)
    for link in sorted(links, key=lambda link: -scores[link[0]][link[1]]):
        if not nx.has_path(graph, link[1], link[0]):
            graph.add_edge(*link)
    return tuple(graph.edges)

"""Training by policy gradient, for G-Designer and AgentPrune."""

import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from e2cam.designers.blueprint import Blueprint
from e2cam.designers.fitting import Fit, descend, repeatable
from e2cam.tasks.task import Domain, Task


@dataclass(frozen=True)
class Rollout:
    blueprints: list[list[Blueprint]]  # by task and sample
    log_chances: Tensor  # [tasks, samples]
    penalty: Tensor


class Policy(Protocol):
    def parameters(self) -> Iterator[nn.Parameter]: ...

    def roll_out(
        self, queries: Tensor, domains: Sequence[Domain], samples: int, rng: random.Random
    ) -> Rollout: ...


@dataclass(frozen=True)
class Reinforce:
    steps: int
    batch_size: int
    samples: int
    learning_rate: float
    plain: bool = False  # no baseline, and a rate that does not fall to 0

    async def train(self, policy: Policy, fit: Fit) -> None:
        optimiser = torch.optim.Adam(policy.parameters(), self.learning_rate, fused=True)
        rng = fit.rng("policy")
        batches = _batches(fit.tasks, self.batch_size, rng)
        for step, tasks in zip(range(self.steps), batches, strict=False):
            queries = fit.embed([task.statement for task in tasks])
            with repeatable(fit.stream(step)):
                rollout = policy.roll_out(queries, [t.domain for t in tasks], self.samples, rng)
            drawn = zip(tasks, rollout.blueprints, strict=True)
            attempts = [(task, blueprint) for task, group in drawn for blueprint in group]
            rewards = await fit.rewards(attempts, step, paired=True)
            known = [reward for reward in rewards if reward is not None]
            record = {"step": step + 1.0, "runs": float(len(known))}
            if known:
                if not self.plain:
                    optimiser.param_groups[0]["lr"] = self.learning_rate * (1 - step / self.steps)
                with repeatable():
                    gains = self._advantages(rewards) * rollout.log_chances
                    descend(optimiser, rollout.penalty - gains.sum() / len(known))
                record |= {"reward": sum(known) / len(known), "penalty": rollout.penalty.item()}
            fit.history.append(record)

    def _advantages(self, rewards: Sequence[bool | None]) -> Tensor:
        """Each reward less the mean of the others on its task, which cancels the task's difficulty.

        A failed run has none, and is in no other's mean.
        """
        known = torch.tensor([reward is not None for reward in rewards]).view(-1, self.samples)
        won = torch.tensor([float(reward or 0) for reward in rewards]).view(-1, self.samples)
        if self.plain:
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

"""Hand-made shapes at any size."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise, permutations, product
from typing import Literal, TypeVar

from e2cam.graph.team import Agent, Edge, Team
from e2cam.hashing import derive_seed
from e2cam.io import limits
from e2cam.runtime.roles import POOLS, with_role_prompts
from e2cam.tasks.task import Task

ShapeName = Literal["complete", "random", "layered", "chain", "star"]
_Id = TypeVar("_Id")


@dataclass(frozen=True)
class Shape:
    name: ShapeName | Literal["readers"]
    agents: int = 5
    rounds: int = 1
    decider: str | None = None
    roles: tuple[str, ...] = ()  # dealt out in turn; by default the pool of the task's domain
    density: float = 0.5  # the chance of each edge in the random shape
    seed: int = 0

    def propose(self, task: Task, draw: int = 0) -> Team:
        limits.AGENTS.check(self.agents, "The team")  # before its edges fill the memory
        roles = self.roles or POOLS[task.domain]
        agents = [Agent(f"a{i + 1}", roles[i % len(roles)]) for i in range(self.agents)]
        rng = random.Random(derive_seed("shape", self.seed, task.id, draw))
        ids = [agent.id for agent in agents]
        return with_role_prompts(Team(agents, self._edges(ids, rng), self.decider, self.rounds))

    def _edges(self, ids: list[str], rng: random.Random) -> list[Edge]:
        if self.name == "readers":
            return [Edge(*ends, temporal=True) for ends in permutations(ids, 2) if self.rounds > 1]
        if self.name in ("layered", "random"):
            rng.shuffle(ids)
        links = forward_links(self.name, ids, rng, self.density)
        # Over several rounds, each link also carries the previous round's reply.
        kinds = (False, True) if self.rounds > 1 else (False,)
        return [Edge(source, target, temporal) for temporal in kinds for source, target in links]


def forward_links(
    name: ShapeName, ids: Sequence[_Id], rng: random.Random, density: float = 0.5
) -> list[tuple[_Id, _Id]]:
    """The shape's links, each from an earlier id to a later one."""
    match name:
        case "complete":
            return list(combinations(ids, 2))
        case "chain":
            return list(pairwise(ids))
        case "star":
            return list(product(ids[:1], ids[1:]))
        case "layered":
            half = (len(ids) + 1) // 2
            return list(product(ids[:half], ids[half:]))
        case "random":
            return [link for link in combinations(ids, 2) if rng.random() < density]

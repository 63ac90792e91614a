"""Hand-made shapes at any size."""

import random
from collections.abc import Sequence
from itertools import combinations, pairwise, permutations, product
from typing import Annotated, Literal, TypeVar

from pydantic import Field

from e2cam.designers.topology import Topology
from e2cam.graph.team import Agent, Edge, Team
from e2cam.hashing import derive_seed
from e2cam.io import limits
from e2cam.runtime.roles import POOLS, with_role_prompts
from e2cam.settings import Count, Names, checked
from e2cam.tasks.task import Task

ShapeName = Literal["complete", "random", "layered", "chain", "star"]
_Id = TypeVar("_Id")


@checked
class Shape(Topology):
    name: Literal[ShapeName, "readers"]
    agents: Count = 5
    rounds: Count = 1
    decider: str | None = None  # null: an LLM judge; `vote`; or the judge's prompt
    roles: Names = ()  # built-in roles, dealt out in turn; empty: the pool of the task's domain
    density: Annotated[float, Field(ge=0, le=1)] = 0.5  # the chance of each edge in `random`
    seed: int = 0  # of `random` and `layered`
    graphs: Count = 1  # drawn for each task, in those two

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

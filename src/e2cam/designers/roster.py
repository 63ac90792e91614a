"""The roles that a designer knows, and a team as numbers, which is how networks write it."""

from dataclasses import dataclass

from e2cam.designers.options import DesignerOptions, GeneratorOptions
from e2cam.graph.team import Agent, Edge, Team
from e2cam.runtime.roles import POOLS, ROLES
from e2cam.tasks.task import Domain

Link = tuple[int, int]  # the sender's and the receiver's place in the team
_GENERATOR_POOL = 6  # ARG-Designer and OFA-MAS choose among the first six knowledge roles


@dataclass(frozen=True)
class Blueprint:
    roles: tuple[int, ...]  # places in a roster
    links: tuple[Link, ...]
    temporal: tuple[Link, ...] | None = None  # None: each link also carries the previous round


@dataclass(frozen=True)
class Role:
    name: str
    prompt: str

    @property
    def profile(self) -> str:
        return f"{self.name}: {self.prompt}"


@dataclass(frozen=True)
class Roster:
    """A designer stores it, so later releases cannot change its teams."""

    roles: tuple[Role, ...]
    pools: dict[Domain, tuple[int, ...]]  # places in `roles`

    def __post_init__(self) -> None:
        for domain in POOLS:
            pool = self.pools.get(domain)
            if not pool or not set(pool) <= set(range(len(self.roles))):
                raise ValueError(f"the {domain} pool must list some of the roles")

    @classmethod
    def built_in(cls, options: DesignerOptions) -> "Roster":
        most = _GENERATOR_POOL if isinstance(options, GeneratorOptions) else None
        pools = {domain: pool[:most] for domain, pool in POOLS.items()}
        names = list(dict.fromkeys(name for pool in pools.values() for name in pool))
        return cls(
            tuple(Role(name, ROLES[name]) for name in names),
            {domain: tuple(map(names.index, pool)) for domain, pool in pools.items()},
        )

    def deal(self, domain: Domain, size: int) -> tuple[int, ...]:
        """The domain's roles in turn."""
        pool = self.pools[domain]
        return tuple(pool[place % len(pool)] for place in range(size))

    def team(self, blueprint: Blueprint, options: DesignerOptions) -> Team:
        agents = tuple(
            Agent(f"a{place + 1}", self.roles[role].name, self.roles[role].prompt)
            for place, role in enumerate(blueprint.roles)
        )
        edges = [Edge(agents[i].id, agents[j].id) for i, j in blueprint.links]
        if options.rounds > 1:
            temporal = blueprint.links if blueprint.temporal is None else blueprint.temporal
            edges += [Edge(agents[i].id, agents[j].id, temporal=True) for i, j in temporal]
        return Team(agents, tuple(edges), options.decider, options.rounds)

"""A team as numbers, which is how the networks read and write it."""

import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Literal

import networkx as nx

from e2cam.designers.shapes import forward_links

Link = tuple[int, int]  # the sender's and the receiver's place in the team
Pattern = Literal["complete", "mesh", "chain", "star", "layered"]


@dataclass(frozen=True)
class Blueprint:
    roles: tuple[int, ...]  # places in a roster
    links: tuple[Link, ...]
    temporal: tuple[Link, ...] | None = None  # None: each link also carries the previous round


def random_blueprint(
    patterns: Sequence[Pattern], sizes: Sequence[int], pool: Sequence[int], rng: random.Random
) -> Blueprint:
    """Roles drawn from the pool, in one of the patterns. Every link runs forward."""
    pattern, places = rng.choice(patterns), range(rng.choice(sizes))
    if pattern == "mesh":
        links = {*forward_links("chain", places, rng), *forward_links("random", places, rng)}
    else:
        links = set(forward_links(pattern, places, rng))
    return Blueprint(tuple(rng.choice(pool) for _ in places), tuple(sorted(links)))


def strongest_first(links: Iterable[Link], scores: Sequence[Sequence[float]]) -> tuple[Link, ...]:
    """The links less those that would close a cycle among stronger ones."""
    graph = nx.empty_graph(len(scores), nx.DiGraph)
    for link in sorted(links, key=lambda link: -scores[link[0]][link[1]]):
        if not nx.has_path(graph, link[1], link[0]):
            graph.add_edge(*link)
    return tuple(graph.edges)


def pick(chances: Sequence[float], rng: random.Random) -> int:
    """Uses `random()` alone, the one method whose values Python keeps between its versions."""
    totals = list(accumulate(chances))
    point = rng.random() * totals[-1]
    return next(index for index, total in enumerate(totals) if point < total)

"""A team as numbers, which is how the networks read and write it."""

import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Literal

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


class Dag:
    """Grows link by link, and knows which link would close a cycle."""

    def __init__(self, size: int) -> None:
        self.links: list[Link] = []
        self._reached_from = [{place} for place in range(size)]

    def allows(self, link: Link) -> bool:
        return link[0] not in self._reached_from[link[1]]

    def add(self, link: Link) -> None:
        self.links.append(link)
        for reached in self._reached_from:
            if link[0] in reached:
                reached |= self._reached_from[link[1]]


def strongest_first(links: Iterable[Link], scores: Sequence[Sequence[float]]) -> tuple[Link, ...]:
    """The links less those that would close a cycle among stronger ones."""
    dag = Dag(len(scores))
    for link in sorted(links, key=lambda link: -scores[link[0]][link[1]]):
        if dag.allows(link):
            dag.add(link)
    return tuple(dag.links)


def pick(chances: Sequence[float], rng: random.Random) -> int:
    """Uses `random()` alone, the one method whose values Python keeps between its versions."""
    totals = list(accumulate(chances))
    point = rng.random() * totals[-1]
    return next(index for index, total in enumerate(totals) if point < total)

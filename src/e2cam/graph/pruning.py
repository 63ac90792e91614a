"""From scores and a budget to a smaller team."""

import random
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_UP, Decimal
from functools import lru_cache
from itertools import chain, combinations
from math import comb, inf
from statistics import fmean
from typing import Annotated, Literal, TypeVar

from pydantic import Field

from e2cam.errors import E2camError
from e2cam.graph.budget import Adaptive, Budget, Cut, Threshold
from e2cam.graph.team import Edge, Part, Team
from e2cam.hashing import digest

_Item = TypeVar("_Item", str, Edge)
_ROUNDING = {"half_up": ROUND_HALF_UP, "floor": ROUND_FLOOR, "ceil": ROUND_CEILING}
_MOST_SUBSETS = 2000  # past this many, sets of agents are sampled and not listed
_tie_break = lru_cache(maxsize=256, typed=True)(digest)  # a label asks again for each budget


@dataclass(frozen=True)
class Scores:
    agents: Mapping[str, float]
    edges: Mapping[Edge, float]

    @classmethod
    def of(cls, team: Team, agents: Iterable[float], edges: Iterable[float]) -> "Scores":
        """From values in the order of the team's own."""
        by_agent = dict(zip(team.agent_ids, agents, strict=True))
        return cls(by_agent, dict(zip(team.edges, edges, strict=True)))

    @property
    def by_part(self) -> dict[Part, float]:
        return dict(chain(self.agents.items(), self.edges.items()))


@dataclass(frozen=True)
class PruningRule:
    rounding: Literal["half_up", "floor", "ceil"] = "half_up"
    min_agents: Annotated[int, Field(ge=1)] = 2
    # With agents_first, the edges of removed agents count towards the edge quota.
    order: Literal["edges_first", "agents_first"] = "edges_first"
    tie_seed: int = 0
    # What the dearest agent of a team loses of its score. The others lose less, by their price.
    cost_weight: Annotated[float, Field(ge=0, le=1)] = 0.05

    def agents_kept(self, team: Team, budget: Budget) -> int:
        total = len(team.agents)
        return max(self.kept(total, budget.agents), min(self.min_agents, total))

    def edges_kept(self, team: Team, budget: Budget) -> int:
        """An upper bound: the projection then drops the edges of removed agents."""
        return self.kept(len(team.edges), budget.edges)

    def edge_candidates(self, team: Team, kept_agents: Collection[str]) -> Sequence[Edge]:
        return team.edges if self.order == "edges_first" else team.edges_among(kept_agents)

    def kept(self, total: int, percent: Decimal) -> int:
        return total - int((total * percent / 100).to_integral_value(_ROUNDING[self.rounding]))


def prune(team: Team, scores: Scores, budget: Cut, rule: PruningRule, salt: str = "") -> Team:
    """Keep what is pinned, and the best of the rest. Ties fall by a shuffle that `salt` varies."""
    if isinstance(budget, Adaptive):
        raise E2camError(
            f"{budget} decides as a run unfolds, so it gives no team beforehand. Use "
            "explainer.run, or a budget such as E25+N20."
        )
    scores = _weighed(team, scores, rule)
    if isinstance(budget, Threshold):
        lowest = float(budget.score)
        count = max(rule.min_agents, sum(scores.agents[a] >= lowest for a in team.agent_ids))
        passing = (edge for edge in team.edges if scores.edges[edge] >= lowest)
        return team.keeping(_best(team.agent_ids, scores.agents, count, rule, salt), passing)
    agents = _best(team.agent_ids, scores.agents, rule.agents_kept(team, budget), rule, salt)
    candidates, count = rule.edge_candidates(team, agents), rule.edges_kept(team, budget)
    return team.keeping(agents, _best(candidates, scores.edges, count, rule, salt))


def prune_like(team: Team, scores: Scores, like: Team, rule: PruningRule, salt: str) -> Team:
    """Keep as many agents as `like` has and, where they have them, as many edges."""
    scores = _weighed(team, scores, rule)
    agents = _best(team.agent_ids, scores.agents, len(like.agents), rule, salt)
    edges = _best(team.edges_among(agents), scores.edges, len(like.edges), rule, salt)
    return team.keeping(agents, edges)


def _weighed(team: Team, scores: Scores, rule: PruningRule) -> Scores:
    """Less each agent's price, and with pinned parts above all others."""
    prices = {a.id: a.price.input + a.price.output for a in team.agents if a.price}
    if not (prices or team.pinned):
        return scores
    usual, dearest = fmean(prices.values() or [0]), max(prices.values(), default=0) or 1
    agents = {
        a: scores.agents[a] - rule.cost_weight * prices.get(a, usual) / dearest
        for a in team.agent_ids
    }
    return Scores(
        {a: inf if a in team.pinned else score for a, score in agents.items()},
        {e: inf if e in team.pinned else scores.edges[e] for e in team.edges},
    )


def _best(
    items: Sequence[_Item], score: Mapping[_Item, float], count: int, rule: PruningRule, salt: str
) -> list[_Item]:
    pinned = sum(score[item] == inf for item in items)
    return best_of(items, score, max(count, pinned), rule.tie_seed, salt)


def best_of(
    items: Sequence[_Item], score: Mapping[_Item, float], count: int, tie_seed: int, salt: str
) -> list[_Item]:
    """The best first. Digests are dear, so they are taken only where a tie matters."""
    ranked = sorted(items, key=score.__getitem__, reverse=True)
    values = [score[item] for item in ranked[: count + 1]]
    if len(set(values)) < len(values):
        ranked.sort(key=lambda i: (-score[i], _tie_break(tie_seed, salt, str(i))))
    return ranked[:count]


def retention(team: Team, scores: Scores, budget: Budget, rule: PruningRule) -> Scores:
    """The chance that `prune` keeps each item, over all ways of breaking its ties."""
    agent_count, edge_count = rule.agents_kept(team, budget), rule.edges_kept(team, budget)
    agents = top_k_chances(team.agent_ids, scores.agents, agent_count)
    sure = [agent for agent, chance in agents.items() if chance == 1]
    tied = sorted(agent for agent, chance in agents.items() if 0 < chance < 1)
    choices = list(_subsets(tied, agent_count - len(sure), random.Random(rule.tie_seed)))
    totals = dict.fromkeys(team.edges, 0.0)
    for chosen in choices:
        kept = {*sure, *chosen}
        chances = top_k_chances(rule.edge_candidates(team, kept), scores.edges, edge_count)
        for edge in team.edges_among(kept):
            totals[edge] += chances[edge]
    return Scores(agents, {edge: total / len(choices) for edge, total in totals.items()})


def top_k_chances(
    items: Sequence[_Item], score: Mapping[_Item, float], count: int
) -> dict[_Item, float]:
    """1 above the boundary and 0 below it; the items tied on it share the places left."""
    if count == 0 or count >= len(items):
        return dict.fromkeys(items, float(count > 0))
    values = sorted((score[item] for item in items), reverse=True)
    boundary = values[count - 1]
    share = (count - values.index(boundary)) / values.count(boundary)
    return {i: share if score[i] == boundary else float(score[i] > boundary) for i in items}


def prune_at_random(team: Team, like: Team, seed: int) -> Team:
    """A random part of `team` with exactly as many agents and edges as its part `like`."""
    rng = random.Random(seed)
    fixed = [agent for agent in team.agent_ids if agent in team.pinned]
    free = [agent for agent in team.agent_ids if agent not in team.pinned]

    def has_room(agents: Collection[str]) -> bool:
        return len(team.edges_among([*fixed, *agents])) >= len(like.edges)

    roomy = [s for s in _subsets(free, len(like.agents) - len(fixed), rng) if has_room(s)]
    if roomy:
        kept = set(rng.choice(roomy))
    else:
        # In a large sparse team few sets have room, so walk among them from the one we know.
        kept = set(like.agent_ids) - set(fixed)
        for _ in range(_MOST_SUBSETS):
            swapped = (kept - {rng.choice(sorted(kept))}) | {rng.choice(free)}
            if len(swapped) == len(kept) and has_room(swapped):
                kept = swapped
    return with_random_edges(team, kept.union(fixed), len(like.edges), rng)


def with_random_edges(team: Team, agents: Collection[str], count: int, rng: random.Random) -> Team:
    """These agents, with `count` of their edges, the pinned ones first."""
    fixed = [edge for edge in team.edges if edge in team.pinned]
    free = [edge for edge in team.edges_among(agents) if edge not in team.pinned]
    return team.keeping(agents, fixed + rng.sample(free, max(0, count - len(fixed))))


def _subsets(items: Sequence[str], size: int, rng: random.Random) -> Iterator[Sequence[str]]:
    if comb(len(items), size) <= _MOST_SUBSETS:
        return combinations(items, size)
    return (rng.sample(items, size) for _ in range(_MOST_SUBSETS))

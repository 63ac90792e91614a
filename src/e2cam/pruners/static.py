"""Rules that choose before any agent speaks, and teams that do not communicate."""

import random
from collections import Counter
from collections.abc import Mapping

from e2cam.graph.pruning import Scores, prune_at_random
from e2cam.graph.team import VOTE, Agent, Team
from e2cam.pruners.base import PruningCase
from e2cam.pruners.matched import TokenMatch

_REASON = "Reason step by step before you answer."


def _alone(prompt: str, samples: int = 1) -> Team:
    return Team(tuple(Agent(f"a{i + 1}", "Solver", prompt) for i in range(samples)), decider=VOTE)


BASELINES: Mapping[str, Team] = {
    "direct": _alone("Give the answer at once, and show no working."),
    "chain_of_thought": _alone(_REASON),
    "self_consistency": _alone(_REASON, samples=5),
}


def degree_scores(team: Team) -> Scores:
    """An agent scores its number of edges, and an edge the sum of its two agents' scores."""
    degree = Counter(end for edge in team.edges for end in (edge.source, edge.target))
    return Scores(
        {agent: degree[agent] for agent in team.agent_ids},
        {edge: degree[edge.source] + degree[edge.target] for edge in team.edges},
    )


def random_scores(team: Team, seed: int) -> Scores:
    """Under one seed, a harder budget removes all that a softer one does."""
    rng = random.Random(seed)
    return Scores({a: rng.random() for a in team.agent_ids}, {e: rng.random() for e in team.edges})


def at_random(case: PruningCase) -> Team:
    """As many agents and edges as the explainer keeps."""
    if case.like is None:
        return case.keep_best(random_scores(case.team, case.seed), salt="")
    return prune_at_random(case.team, case.like, case.seed)


def random_tokens(case: PruningCase) -> TokenMatch:
    assert case.like is not None
    return TokenMatch(case.like, case.seed)


def degree(case: PruningCase) -> Team:
    return case.keep_best(degree_scores(case.team), salt=str(case.seed))


def no_edges(case: PruningCase) -> Team:
    team = case.team
    return team.keeping(team.agent_ids, (edge for edge in team.edges if edge in team.pinned))


def role_averages(case: PruningCase) -> Team:
    assert case.averages is not None
    return case.keep_best(case.averages.scores(case.team))


def best_single(case: PruningCase) -> Team:
    """It answers alone, in one round and with no decider."""
    assert case.averages is not None
    return Team(case.averages.best_first(case.team)[:1], decider=VOTE)


def self_consistency(case: PruningCase) -> TokenMatch:
    assert case.like is not None
    return TokenMatch(case.like, case.seed, best_single(case).agents[0])

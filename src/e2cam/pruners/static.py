"""Rules that choose before any agent speaks, and teams that do not communicate."""

import random
from collections import Counter
from collections.abc import Mapping

from e2cam.graph.pruning import Scores, prune_at_random
from e2cam.graph.team import VOTE, Agent, Team
from e2cam.plugins import Spec, shared
from e2cam.pruners.base import PruningCase
from e2cam.pruners.matched import TokenMatch

_REASON = "Reason step by step before you answer."
_READ_ALL = "Use what the documents say, and make nothing up."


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


def similarity_scores(team: Team, question: str, encoder: Spec) -> Scores:
    """An agent scores its nearest text's cosine with the question, and an edge its ends' mean."""
    from e2cam.explainer.features import texts_of

    embed = shared(encoder).embed
    query = embed([question])[0]
    near = {agent.id: float((embed(texts_of(agent)) @ query).max()) for agent in team.agents}
    return Scores(near, {edge: (near[edge.source] + near[edge.target]) / 2 for edge in team.edges})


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


def similarity(case: PruningCase) -> Team:
    assert case.encoder is not None
    return case.keep_best(similarity_scores(case.team, case.question, case.encoder))


def best_k(case: PruningCase) -> Team:
    """Their edges go by role averages."""
    assert case.averages is not None
    ranks = {agent.id: -rank for rank, agent in enumerate(case.averages.best_first(case.team))}
    return case.keep_best(Scores(ranks, case.averages.scores(case.team).edges))


def one_call(case: PruningCase) -> Team:
    held = [text for agent in case.team.agents for text in agent.documents]
    return Team([Agent("all", "Solver", _READ_ALL, documents=held)], decider=VOTE)


def best_single(case: PruningCase) -> Team:
    """It answers alone, in one round and with no decider."""
    assert case.averages is not None
    return Team(case.averages.best_first(case.team)[:1], decider=VOTE)


def self_consistency(case: PruningCase) -> TokenMatch:
    assert case.like is not None
    return TokenMatch(case.like, case.seed, best_single(case).agents[0])

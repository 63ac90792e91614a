"""Ways to prune that learn nothing, and teams that do not communicate."""

import random
from collections import Counter
from collections.abc import Mapping

from e2cam.graph.pruning import Scores, with_random_edges
from e2cam.graph.team import VOTE, Agent, Team
from e2cam.runtime.executor import Trace

_CANDIDATES = 100
_HEADER_TOKENS = 8  # about what naming a message's sender costs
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


def prune_to_tokens(team: Team, like: Team, trace: Trace, seed: int) -> Team:
    """Of many random parts of `team`, the one whose cost is nearest to that of its part `like`.

    `trace` is a run of the whole team. Only the lengths of its replies are read.
    """
    rng = random.Random(seed)
    fixed = [agent for agent in team.agent_ids if agent in team.pinned]
    free = [agent for agent in team.agent_ids if agent not in team.pinned]

    def draw() -> Team:
        # One agent more or fewer lets edges and agents trade against each other.
        size = min(len(team.agents), max(1, len(like.agents) + rng.randint(-1, 1)))
        agents = fixed + rng.sample(free, max(0, size - len(fixed)))
        return with_random_edges(team, agents, rng.randint(0, len(team.edges_among(agents))), rng)

    target = _predicted_tokens(like, team, trace)
    candidates = (draw() for _ in range(_CANDIDATES))
    return min(candidates, key=lambda part: abs(_predicted_tokens(part, team, trace) - target))


def _predicted_tokens(part: Team, whole: Team, trace: Trace) -> float:
    """The cost of `part`, were its replies as long as those of the whole team."""

    def message(agent_id: str, round_index: int) -> float:
        reply = trace.replies[agent_id, round_index]
        sent_on = len(reply.text) / (len(reply.text) + len(reply.reasoning))
        return _HEADER_TOKENS + sent_on * reply.completion_tokens

    cost = float(trace.tokens)
    for agent_id in whole.agent_ids:
        if agent_id not in part.agent_ids:
            cost -= sum(trace.replies[agent_id, index].tokens for index in range(whole.rounds))
            cost -= message(agent_id, whole.rounds - 1) if trace.verdict else 0
    for edge in whole.edges:
        if edge.target in part.agent_ids and edge not in part.edges:
            cost -= sum(message(edge.source, i) for i in range(whole.rounds - edge.temporal))
    return cost

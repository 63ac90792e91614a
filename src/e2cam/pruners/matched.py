"""Rivals that spend as many tokens as the explainer. They are drawn once the whole team has run."""

import random
from dataclasses import dataclass, replace

from e2cam.graph.pruning import with_random_edges
from e2cam.graph.team import VOTE, Agent, Team
from e2cam.graph.team_file import graph_id
from e2cam.runtime.prompts import HEADER_TOKENS
from e2cam.runtime.run import DECIDER, Run, RunSpec
from e2cam.runtime.runner import Runner

_CANDIDATES = 100


@dataclass(frozen=True)
class TokenMatch:
    """A random part of the team or, given an `agent`, a vote among samples of that one."""

    like: Team
    seed: int
    agent: Agent | None = None

    @property
    def name(self) -> str:
        return f"{graph_id(self.like)} {self.seed} {self.agent.id if self.agent else ''}"

    async def run(self, spec: RunSpec, runner: Runner) -> Run:
        whole = await runner.run(spec)  # from the store
        if self.agent is None:
            team = prune_to_tokens(spec.team, self.like, whole, self.seed)
        else:
            one = await runner.run(replace(spec, team=Team([self.agent], decider=VOTE)))
            count = round(_predicted_tokens(self.like, spec.team, whole) / (one.tokens or 1))
            others = (
                replace(self.agent, id=f"{self.agent.id}#{n}")
                for n in range(2, min(count, spec.team.calls) + 1)
            )
            team = Team([self.agent, *others], decider=VOTE)
        return await runner.run(replace(spec, team=team))


def prune_to_tokens(team: Team, like: Team, run: Run, seed: int) -> Team:
    """Of many random parts of `team`, the one whose cost is nearest to that of its part `like`.

    `run` is of the whole team. Only the lengths of its replies are read.
    """
    rng = random.Random(seed)
    fixed = [agent for agent in team.agent_ids if agent in team.pinned]
    free = [agent for agent in team.agent_ids if agent not in team.pinned]

    def draw() -> Team:
        # One agent more or fewer lets edges and agents trade against each other.
        size = min(len(team.agents), max(1, len(like.agents) + rng.randint(-1, 1)))
        agents = fixed + rng.sample(free, max(0, size - len(fixed)))
        return with_random_edges(team, agents, rng.randint(0, len(team.edges_among(agents))), rng)

    target = _predicted_tokens(like, team, run)
    candidates = (draw() for _ in range(_CANDIDATES))
    return min(candidates, key=lambda part: abs(_predicted_tokens(part, team, run) - target))


def _predicted_tokens(part: Team, whole: Team, run: Run) -> float:
    """The cost of `part`, were its replies as long as those of the whole team."""
    calls = run.by_turn

    def message(agent_id: str, round_index: int) -> float:
        reply = calls[agent_id, round_index].reply
        sent_on = len(reply.text) / (len(reply.text) + len(reply.reasoning))
        return HEADER_TOKENS + sent_on * reply.completion_tokens

    cost = float(sum(call.reply.tokens for call in run.calls))  # of those that are counted
    for agent_id in whole.agent_ids:
        if agent_id not in part.agent_ids:
            cost -= sum(calls[agent_id, index].reply.tokens for index in range(whole.rounds))
            cost -= message(agent_id, whole.rounds - 1) if (DECIDER, 0) in calls else 0
    for edge in whole.edges:
        if edge.target in part.agent_ids and edge not in part.edges:
            cost -= sum(message(edge.source, i) for i in range(whole.rounds - edge.temporal))
    return cost

"""What labels say of each role and pair of roles, whatever the question."""

from collections import defaultdict
from collections.abc import Iterable
from math import tanh
from statistics import fmean, pstdev

from pydantic import BaseModel

from e2cam.explainer.examples import Example
from e2cam.graph.pruning import Scores
from e2cam.graph.team import Agent, Edge, Part, Team


def role_of(agent: Agent) -> str:
    return f"{agent.role} on {agent.model}" if agent.model else agent.role


def name_of(team: Team, part: Part) -> str:
    """The same for parts of different teams that have the same roles."""
    if isinstance(part, Edge):
        return str(Edge(name_of(team, part.source), name_of(team, part.target), part.temporal))
    return role_of(team.agent(part))


class RoleAverages(BaseModel):
    agents: dict[str, float]  # mean effects
    edges: dict[str, float]
    spread: float  # of single effects
    solo_accuracy: dict[str, float]  # of the roles that were seen to answer with no message

    @classmethod
    def of(cls, examples: Iterable[Example]) -> "RoleAverages":
        agents, edges, solo = (defaultdict[str, list[float]](list) for _ in range(3))
        for example in examples:
            team, effects = example.team, example.effects
            for seen, known in (
                (agents, effects.agents),
                (edges, effects.edges),
                (solo, example.solo_accuracy),
            ):
                for part, value in known.items():
                    seen[name_of(team, part)].append(value)
        every = [value for values in (*agents.values(), *edges.values()) for value in values]
        means = [{name: fmean(v) for name, v in seen.items()} for seen in (agents, edges, solo)]
        return cls(
            agents=means[0],
            edges=means[1],
            spread=pstdev(every or [0]) or 1,
            solo_accuracy=means[2],
        )

    def knows(self, team: Team) -> bool:
        return all(role_of(agent) in self.agents for agent in team.agents)

    def scores(self, team: Team) -> Scores:
        """From 0 to 1, with 0.5 for no effect. A role that was never seen gets the mean."""

        def score(part: Part, means: dict[str, float]) -> float:
            name = name_of(team, part)
            effect = means[name] if name in means else fmean(means.values() or [0])
            return round(0.5 + tanh(effect / self.spread) / 2, 9)

        return Scores(
            {agent: score(agent, self.agents) for agent in team.agent_ids},
            {edge: score(edge, self.edges) for edge in team.edges},
        )

    def best_first(self, team: Team) -> list[Agent]:
        """By their accuracy alone or, where that is not known, by their effect."""
        scores = self.scores(team).agents
        return sorted(
            team.agents, key=lambda a: (-self.solo_accuracy.get(role_of(a), -1), -scores[a.id])
        )

"""What labels say of each role and pair of roles, whatever the question."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from math import tanh
from statistics import fmean, pstdev
from typing import TYPE_CHECKING

from pydantic import BaseModel

from e2cam.graph.pruning import Scores
from e2cam.graph.team import Agent, Edge, Part, Team

if TYPE_CHECKING:
    from e2cam.explainer.hindsight import Hindsight

_KINDS = ("agents", "edges", "solo_accuracy", "ballots")


def role_of(agent: Agent) -> str:
    return f"{agent.role} on {agent.model}" if agent.model else agent.role


def name_of(team: Team, part: Part) -> str:
    """The same for parts of different teams that have the same roles."""
    if isinstance(part, Edge):
        return str(Edge(name_of(team, part.source), name_of(team, part.target), part.temporal))
    return role_of(team.agent(part))


def measures_of(known: "Hindsight") -> Iterator[tuple[str, str, float]]:
    """What one label adds to the averages: a kind, a name and a value."""
    for part, effect in known.effects.items():
        yield "edges" if isinstance(part, Edge) else "agents", name_of(known.team, part), effect
    alone = defaultdict(list)
    for call in {call for run in known.label.runs for call in run.calls}:
        # Neither a decider nor a program's unknown caller has a role.
        is_member = call.agent in known.team.agent_ids
        if is_member and not (call.read or call.nth or call.correct is None):
            alone[call.agent].append(call.correct)
    for agent, grades in sorted(alone.items()):
        yield "solo_accuracy", name_of(known.team, agent), fmean(grades)
    firsts = {c.agent: c.answer for c in known.whole.values() if c.agent in alone and not c.read}
    wrong = [a for a in dict.fromkeys(firsts.values()) if a not in {None, *known.right_answers}]
    classes = {None: None} | {answer: number for number, answer in enumerate(wrong, 1)}
    yield "ballots", json.dumps({a: classes.get(answer, 0) for a, answer in firsts.items()}), 1


class RoleAverages(BaseModel):
    agents: dict[str, float]  # mean effects
    edges: dict[str, float]
    spread: float  # of single effects
    solo_accuracy: dict[str, float]  # of the roles that were seen to answer with no message
    # How often they answered so, by their ids: 0 is right, null is none, and equal numbers agree.
    ballots: dict[str, int] = {}

    @classmethod
    def of(cls, measures: Iterable[tuple[str, str, float]]) -> "RoleAverages":
        seen = {kind: defaultdict[str, list[float]](list) for kind in _KINDS}
        for kind, name, value in measures:
            seen[kind][name].append(value)
        every = [
            v for kind in ("agents", "edges") for values in seen[kind].values() for v in values
        ]
        ballots = {pattern: len(of) for pattern, of in seen.pop("ballots").items()}
        means = {kind: {name: fmean(v) for name, v in of.items()} for kind, of in seen.items()}
        return cls(**means, ballots=ballots, spread=pstdev(every or [0]) or 1)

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

"""What the explainer looks at: a run so far, with a node for each call, made or possible."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from e2cam.explainer.ranks import Ints
from e2cam.graph.team import Agent, Edge, Part, Team
from e2cam.runtime.run import DECIDER, Call, Run, Turn, senders_by_turn

Read = tuple[Turn, Turn]  # a sender, and the turn that may read it
_DECIDER_AGENT = Agent("decider", "Decider", "Makes the team's final decision.")


@dataclass(frozen=True)
class State:
    """Features and targets give a row for each of `turns`, and one for each of `reads`."""

    question: str
    run: Run  # of the whole team. Under a static budget, it has no calls yet.

    @classmethod
    def start(cls, question: str, team: Team) -> "State":
        return cls(question, Run(team, ()))

    @cached_property
    def senders(self) -> Mapping[Turn, tuple[Turn, ...]]:
        return senders_by_turn(self.run.team)

    @cached_property
    def turns(self) -> list[Turn]:
        return list(self.senders)

    @cached_property
    def reads(self) -> list[Read]:
        return [(sender, turn) for turn, senders in self.senders.items() for sender in senders]

    @cached_property
    def ends(self) -> Ints:
        """For each of `reads`, the rows of its sender and its reader."""
        rows = {turn: row for row, turn in enumerate(self.turns)}
        return np.array([[rows[a], rows[b]] for a, b in self.reads], int).reshape(-1, 2)

    @cached_property
    def agents(self) -> list[Agent]:
        """Who takes each turn."""
        team = self.run.team
        return [_DECIDER_AGENT if name == DECIDER else team.agent(name) for name, _ in self.turns]

    @cached_property
    def said(self) -> Mapping[Turn, Call]:
        return {call.turn: call for call in self.run.calls if call.turn in self.senders}


def part_of(read: Read) -> Part:
    """What a budget would remove to stop this message. A decider hears every agent that is left."""
    (source, sent), (target, heard) = read
    return source if target == DECIDER else Edge(source, target, sent < heard)


@lru_cache(maxsize=512)
def part_rows(team: Team) -> dict[str, list[int]]:
    """The rows that stand for the team's agents and edges: those of the last round."""
    state = State.start("", team)
    turns = {name: row for row, (name, _) in enumerate(state.turns)}
    reads = {part_of(read): row for row, read in enumerate(state.reads)}
    return {"node": [turns[a] for a in team.agent_ids], "edge": [reads[e] for e in team.edges]}

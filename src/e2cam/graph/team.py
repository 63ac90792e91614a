"""A team: agents, the messages between them, and the decider that reads them all."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable
from dataclasses import dataclass, fields
from functools import cached_property
from graphlib import CycleError, TopologicalSorter

from e2cam.errors import E2camError, suggest
from e2cam.graph.function import AnyFunction, Function, versioned
from e2cam.io import limits

VOTE = "vote"
_NO_AGENTS = "The team has no agents. List at least one."


@dataclass(frozen=True, init=False)
class Agent:
    """With a `function`, that answers in the model's place, and `prompt` only describes it."""

    id: str
    role: str
    prompt: str
    function: Function | None

    def __init__(
        self, id: str, role: str, prompt: str = "", function: AnyFunction | None = None
    ) -> None:
        if not all(isinstance(text, str) for text in (id, role, prompt)):
            raise E2camError(
                f"The id, role and prompt of agent {id!r} must be text. Give a function as "
                "function=."
            )
        vars(self).update(id=id, role=role, prompt=prompt, function=_optional(function))


@dataclass(frozen=True)
class Edge:
    source: str
    target: str
    temporal: bool = False  # carries the source's reply of the previous round

    def __str__(self) -> str:
        return f"{self.source} -> {self.target}" + (" (temporal)" if self.temporal else "")


@dataclass(frozen=True, init=False)
class Team:
    """Valid by construction. Messages arrive in the order in which the agents are listed."""

    agents: tuple[Agent, ...]
    edges: tuple[Edge, ...]
    decider: str | None  # a prompt, VOTE, or None for the built-in judge
    rounds: int
    decider_function: Function | None  # decides in the model's place

    def __init__(
        self,
        agents: Iterable[Agent],
        edges: Iterable[Edge | tuple[str, str]] = (),
        decider: str | None = None,
        rounds: int = 1,
        decider_function: AnyFunction | None = None,
    ) -> None:
        if not isinstance(decider, str | None):
            raise E2camError("The decider is a prompt. Give a function as decider_function=.")
        decider = (decider or "").strip()
        vars(self).update(
            agents=tuple(agents) if isinstance(agents, Iterable) else (agents,),
            edges=tuple(edge if isinstance(edge, Edge) else _edge(edge) for edge in edges),
            decider=VOTE if decider.lower() == VOTE else decider or None,
            rounds=rounds,
            decider_function=_optional(decider_function),
        )
        self._check_members()
        position = {agent_id: index for index, agent_id in enumerate(self.agent_ids)}
        ordered = sorted(
            self.edges, key=lambda e: (e.temporal, position[e.source], position[e.target])
        )
        object.__setattr__(self, "edges", tuple(ordered))
        try:
            _ = self.speaking_order
        except CycleError as error:
            raise E2camError(
                f"The edges {' -> '.join(error.args[1])} form a cycle. Remove one, or mark it "
                '"temporal": true so that it carries the reply of the previous round.'
            ) from None

    @cached_property
    def agent_ids(self) -> tuple[str, ...]:
        return tuple(agent.id for agent in self.agents)

    @cached_property
    def speaking_order(self) -> tuple[Agent, ...]:
        """The agents, each after all that it hears from in the same round."""
        senders: dict[str, list[str]] = {agent_id: [] for agent_id in self.agent_ids}
        for edge in self.edges:
            if not edge.temporal:
                senders[edge.target].append(edge.source)
        return tuple(map(self.agent, TopologicalSorter(senders).static_order()))

    @cached_property
    def functions(self) -> tuple[Function, ...]:
        found = (*(agent.function for agent in self.agents), self.decider_function)
        return tuple(function for function in found if function)

    @property
    def needs_model(self) -> bool:
        return len(self.functions) < len(self.agents) + (self.decider != VOTE)

    @property
    def calls(self) -> int:
        """Calls of one run, to a model or a function."""
        return len(self.agents) * self.rounds + (self.decider != VOTE)

    def agent(self, agent_id: str) -> Agent:
        return self.agents[self.agent_ids.index(agent_id)]

    def edges_into(self, agent_id: str) -> list[Edge]:
        return [edge for edge in self.edges if edge.target == agent_id]

    def keeping(self, agent_ids: Collection[str], edges: Iterable[Edge]) -> "Team":
        """The validity projection: no edge is added, and none is left dangling."""
        wanted = set(edges)
        # Any part of a valid team is valid unless it is empty, and checking again is slow.
        part = object.__new__(type(self))
        vars(part).update(
            {field.name: getattr(self, field.name) for field in fields(self)},
            agents=tuple(agent for agent in self.agents if agent.id in agent_ids),
            edges=tuple(edge for edge in self.edges_among(agent_ids) if edge in wanted),
        )
        if not part.agents:
            raise E2camError(_NO_AGENTS)
        return part

    def edges_among(self, agent_ids: Collection[str]) -> list[Edge]:
        return [e for e in self.edges if e.source in agent_ids and e.target in agent_ids]

    def without_edge(self, edge: Edge) -> "Team":
        return self.keeping(self.agent_ids, set(self.edges) - {edge})

    def without_agent(self, agent_id: str) -> "Team":
        return self.keeping(set(self.agent_ids) - {agent_id}, self.edges)

    def _check_members(self) -> None:
        if not self.agents:
            raise E2camError(_NO_AGENTS)
        if not all(isinstance(agent, Agent) for agent in self.agents):
            raise E2camError('Give each member of a team as Agent("its id", "its role").')
        if self.decider == VOTE and self.decider_function:
            raise E2camError("The team both votes and has a decider's function. Choose one.")
        if not isinstance(self.rounds, int) or self.rounds < 1:
            raise E2camError(f"The team has {self.rounds!r} rounds. Give an int of at least 1.")
        limits.AGENTS.check(len(self.agents), "The team")
        limits.EDGES.check(len(self.edges), "The team")
        limits.ROUNDS.check(self.rounds, "The team")
        _refuse_repeats("agent", self.agent_ids)
        _refuse_repeats("edge", self.edges)
        known = set(self.agent_ids)
        for edge in self.edges:
            for end in (edge.source, edge.target):
                if end not in known:
                    hint = suggest(str(end), self.agent_ids)
                    raise E2camError(f"The edge {edge} names an unknown agent, {end!r}. {hint}")
            if edge.temporal and self.rounds == 1:
                raise E2camError(
                    f"The edge {edge} carries nothing in a single round. Set rounds to 2 or more."
                )


def _optional(function: AnyFunction | None) -> Function | None:
    return None if function is None else versioned(function)


def _edge(ends: object) -> Edge:
    match ends:
        case (str(source), str(target)):
            return Edge(source, target)
    raise E2camError(f"{ends!r:.60} is not an edge. Give the ids of its source and its target.")


def _refuse_repeats(noun: str, items: Iterable[Hashable]) -> None:
    for item, count in Counter(items).items():
        if count > 1:
            raise E2camError(f"The {noun} {item} is listed {count} times. List each once.")

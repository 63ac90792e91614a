"""A team: agents, the messages between them, and the decider that reads them all."""

from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Any

from e2cam.errors import E2camError, suggest
from e2cam.graph.function import AnyFunction, Function, versioned
from e2cam.io import limits
from e2cam.llm.calls import Price, Sampling

VOTE = "vote"
_NO_AGENTS = "The team has no agents. List at least one."


@dataclass(frozen=True, init=False)
class Agent:
    """With a `function`, that answers in the model's place, and `prompt` only describes it."""

    id: str
    role: str
    prompt: str
    function: Function | None
    model: str | None  # in place of the job's own
    sampling: tuple[tuple[str, float], ...]  # the settings that differ from the job's
    price: Price | None
    runs_code: int  # the turns that it gets to mend code which fails the visible examples
    documents: tuple[str, ...]  # which it alone sees

    def __init__(
        self,
        id: str,
        role: str,
        prompt: str = "",
        function: AnyFunction | None = None,
        *,
        model: str | None = None,
        sampling: Mapping[str, float] | Iterable[tuple[str, float]] = (),
        price: Price | None = None,
        runs_code: int = 0,
        documents: Sequence[str] = (),
    ) -> None:
        if not all(isinstance(text, str) for text in (id, role, prompt, model or "")):
            raise E2camError(
                f"The id, role, prompt and model of agent {id!r} must be text. Give a function as "
                "function=."
            )
        if not isinstance(price, Price | None):
            raise E2camError(f"Give the price of agent {id!r} as e2cam.Price(input, output).")
        if not isinstance(runs_code, int) or runs_code < 0 or (runs_code and function):
            raise E2camError(
                f"Give the runs_code of agent {id!r} as a number of turns, and only where a model "
                "answers."
            )
        is_list = isinstance(documents, list | tuple)
        if not (is_list and all(isinstance(text, str) and text.strip() for text in documents)):
            raise E2camError(f"Give the documents of agent {id!r} as a list of texts, none blank.")
        limits.ROUNDS.check(runs_code, f"The runs_code of agent {id!r}")
        vars(self).update(
            id=id,
            role=role,
            prompt=prompt,
            function=_optional(function),
            model=model or None,
            sampling=_checked_sampling(id, sampling),
            price=price,
            runs_code=int(runs_code),
            documents=tuple(documents),
        )


@dataclass(frozen=True)
class Edge:
    source: str
    target: str
    temporal: bool = False  # carries the source's reply of the previous round

    def __str__(self) -> str:
        return f"{self.source} -> {self.target}" + (" (temporal)" if self.temporal else "")


Part = str | Edge  # an agent's id, or an edge
Mask = tuple[Part, ...]  # the parts that are removed; an agent takes its edges with it


@dataclass(frozen=True)
class Frame:
    """Where an agent's requests hold the question: in which of their texts, and between what."""

    agent: str
    place: int
    before: str
    after: str


@dataclass(frozen=True)
class Outline:
    """What a team holds of the program that it was seen in."""

    name: str  # with a version, which changes with the program's code
    calls: int  # of its longest whole run
    frames: tuple[Frame, ...] = ()
    # Runs it with only a part of the team. One that was read from a file has none.
    run: Callable[..., Awaitable[Any]] | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True, init=False)
class Team:
    """Valid by construction. Messages arrive in the order in which the agents are listed."""

    agents: tuple[Agent, ...]
    edges: tuple[Edge, ...]
    decider: str | None  # a prompt, VOTE, or None for the built-in judge
    rounds: int
    decider_function: Function | None  # decides in the model's place
    output: str | None  # the agent whose reply is the team's answer, in place of a decider's
    keep: frozenset[Part]  # no pruner removes these
    program: Outline | None  # that makes its calls, where it was seen in one and not declared

    def __init__(
        self,
        agents: Iterable[Agent],
        edges: Iterable[Edge | tuple[str, str]] = (),
        decider: str | None = None,
        rounds: int = 1,
        decider_function: AnyFunction | None = None,
        *,
        output: str | None = None,
        keep: Iterable[Part] = (),
        program: Outline | None = None,
    ) -> None:
        if not isinstance(decider, str | None):
            raise E2camError("The decider is a prompt. Give a function as decider_function=.")
        decider = (decider or "").strip()
        vars(self).update(
            agents=tuple(agents) if isinstance(agents, Iterable) else (agents,),
            edges=tuple(map(_edge, edges)),
            decider=VOTE if decider.lower() == VOTE else decider or None,
            rounds=rounds,
            decider_function=_optional(decider_function),
            output=output,
            program=program,
        )
        self._check_members()
        place = {agent_id: index for index, agent_id in enumerate(self.agent_ids)}
        ordered = sorted(self.edges, key=lambda e: (e.temporal, place[e.source], place[e.target]))
        vars(self).update(edges=tuple(ordered), keep=frozenset(self._named(keep)))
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

    @property
    def parts(self) -> tuple[Part, ...]:
        return *self.agent_ids, *self.edges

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

    @cached_property
    def pinned(self) -> frozenset[Part]:
        """What pruning must leave: `keep`, the ends of its edges, and the output agent."""
        edges = [part for part in self.keep if isinstance(part, Edge)]
        ends = [end for edge in edges for end in (edge.source, edge.target)]
        return self.keep.union(ends, [self.output] if self.output else [])

    @property
    def calls_decider(self) -> bool:
        return self.decider != VOTE and self.output is None

    @property
    def decided_by(self) -> str:
        """A word for pages and diagrams."""
        return "decider" if self.calls_decider else "answer" if self.output else VOTE

    @property
    def needs_model(self) -> bool:
        return len(self.functions) < len(self.agents) + self.calls_decider

    @property
    def calls(self) -> int:
        """Calls of one run, to a model or a function. Agents that run code may need fewer."""
        if self.program:
            return self.program.calls
        return sum(1 + agent.runs_code for agent in self.agents) * self.rounds + self.calls_decider

    def agent(self, agent_id: str) -> Agent:
        return self.agents[self.agent_ids.index(agent_id)]

    def edges_into(self, agent_id: str) -> list[Edge]:
        return [edge for edge in self.edges if edge.target == agent_id]

    def keeping(self, agent_ids: Collection[str], edges: Iterable[Edge]) -> "Team":
        """The validity projection: no edge is added, and none is left dangling."""
        if not (agents := tuple(agent for agent in self.agents if agent.id in agent_ids)):
            raise E2camError(_NO_AGENTS)
        if self.output and self.output not in agent_ids:
            raise E2camError(f"{self.output} gives the team's answer, and cannot be removed.")
        wanted = set(edges)
        left = tuple(edge for edge in self.edges_among(agent_ids) if edge in wanted)
        keep = self.keep and self.keep.intersection([*agent_ids, *left])
        # Any other part of a valid team is valid, and checking again is slow.
        part, whole = object.__new__(type(self)), {f.name: vars(self)[f.name] for f in fields(self)}
        vars(part).update(whole, agents=agents, edges=left, keep=keep)
        return part

    def pinning(self, parts: Iterable[Part]) -> "Team":
        """With more to keep: agents by their ids, and edges, also written as `a->b`."""
        more = self._named(parts)
        return replace(self, keep=self.keep.union(more)) if more else self

    def edges_among(self, agent_ids: Collection[str]) -> list[Edge]:
        return [e for e in self.edges if e.source in agent_ids and e.target in agent_ids]

    def without_documents(self) -> "Team":
        """What stays the same from one task to the next."""
        if not any(agent.documents for agent in self.agents):
            return self
        return replace(self, agents=tuple(replace(agent, documents=()) for agent in self.agents))

    def without(self, parts: Collection[Part]) -> "Team":
        agents = [agent for agent in self.agent_ids if agent not in parts]
        return self.keeping(agents, (edge for edge in self.edges if edge not in parts))

    def mask(self, parts: Collection[Part]) -> Mask:
        """In the team's own order, so that equal masks compare equal."""
        return tuple(part for part in self.parts if part in parts)

    def _named(self, parts: Iterable[Part]) -> list[Part]:
        names = [parts] if isinstance(parts, Part) else list(parts)
        known: dict[str, Part] = {_squeezed(e): e for e in self.edges} if names else {}
        found = []
        for name in names:
            part = name if name in self.agent_ids else known.get(_squeezed(name))
            if part is None:
                hint = suggest(str(name), [*self.agent_ids, *known])
                raise E2camError(f"The team has no agent or edge {str(name)!r} to keep. {hint}")
            found.append(part)
        return found

    def _check_members(self) -> None:
        if not self.agents:
            raise E2camError(_NO_AGENTS)
        if not all(isinstance(agent, Agent) for agent in self.agents):
            raise E2camError('Give each member of a team as Agent("its id", "its role").')
        if self.decider == VOTE and self.decider_function:
            raise E2camError("The team both votes and has a decider's function. Choose one.")
        if self.output is not None and (self.decider or self.decider_function):
            raise E2camError("The team has both an output agent and a decider. Choose one.")
        if self.output is not None and self.output not in self.agent_ids:
            hint = suggest(str(self.output), self.agent_ids)
            raise E2camError(f"The output {self.output!r} is no agent of the team. {hint}")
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


def _checked_sampling(
    agent_id: str, sampling: Mapping[str, float] | Iterable[tuple[str, float]]
) -> tuple[tuple[str, float], ...]:
    if not sampling:
        return ()
    given: dict[str, Any] = vars(sampling) if isinstance(sampling, Sampling) else dict(sampling)
    for key in sorted(given.keys() - vars(Sampling()).keys()):
        hint = suggest(key, vars(Sampling()))
        raise E2camError(f"The sampling of agent {agent_id} has no setting {key!r}. {hint}")
    try:
        Sampling(**given)
    except E2camError as error:
        raise E2camError(f"Agent {agent_id}: {str(error).removeprefix('llm.')}") from None
    return tuple(sorted((k, v if k == "thinking" else _plain(v)) for k, v in given.items()))


def _plain(number: float) -> float:
    """1 and 1.0 must give one graph id."""
    return int(number) if number == int(number) else float(number)


def _squeezed(edge: object) -> str:
    return "".join(str(edge).split())


def _edge(ends: object) -> Edge:
    match ends:
        case Edge():
            return ends
        case (str(source), str(target)):
            return Edge(source, target)
    raise E2camError(f"{ends!r:.60} is not an edge. Give the ids of its source and its target.")


def _refuse_repeats(noun: str, items: Iterable[Hashable]) -> None:
    for item, count in Counter(items).items():
        if count > 1:
            raise E2camError(f"The {noun} {item} is listed {count} times. List each once.")

"""What every importer does once it has a graph's nodes and edges."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

import networkx as nx

from e2cam.errors import E2camError, suggest
from e2cam.graph.team import VOTE, Agent, Edge, Part, Team
from e2cam.runtime.roles import with_role_prompts

_AS_IT_STANDS = "To measure the program as it stands, use topology=program (docs/programs.md)."


def assemble(
    found: Mapping[str, Agent | None],
    edges: Iterable[Edge],
    given: Iterable[Agent] = (),
    decider: str | None = None,
    rounds: int = 1,
    keep: Iterable[Part] = (),
    with_code: Iterable[str] = (),
) -> Team:
    """`found` has None for a node that the graph does not describe. `given` agents override it."""
    nodes, edges = dict(found), list(dict.fromkeys(edges))
    refuse_branching(edges)
    for agent in given if isinstance(given, Iterable) else [None]:
        if not isinstance(agent, Agent):
            raise E2camError('Give agents as a list of Agent("the node\'s name", "its role").')
        if agent.id not in nodes:
            raise E2camError(f"The graph has no node {agent.id!r}. {suggest(agent.id, nodes)}")
        nodes[agent.id] = agent
    if lost := [name for name in with_code if not getattr(nodes[name], "function", None)]:
        raise E2camError(
            f"A team would lose the code or tools of these nodes: {', '.join(lost)}. "
            f"{_AS_IT_STANDS} Or wrap each, as in agents=[Agent({lost[0]!r}, 'its role', "
            "function=its_code)]."
        )
    if missing := [name for name, agent in nodes.items() if agent is None]:
        raise E2camError(
            f"The graph does not say what these nodes do: {', '.join(missing)}. Give each a role, "
            f'as in agents=[Agent({missing[0]!r}, "its role", "its prompt")].'
        )
    team = with_role_prompts(Team(filter(None, nodes.values()), edges, rounds=rounds, keep=keep))
    if not isinstance(decider, str) or decider not in nodes:
        if decider not in (None, VOTE):
            hint = suggest(str(decider), [*nodes, VOTE])
            raise E2camError(f"The decider must be a node or a vote, not {decider!r:.60}. {hint}")
        return replace(team, decider=decider)
    if heard_by := [edge.target for edge in edges if edge.source == decider]:
        raise E2camError(
            f"The decider speaks last, yet {', '.join(heard_by)} reads {decider}. Choose a node "
            "with no outgoing edge."
        )
    judge, rest = team.agent(decider), team.without([decider])
    return replace(rest, decider=judge.prompt, decider_function=judge.function)


def refuse_branching(edges: Iterable[Edge], conditions: Sequence[str] = ()) -> None:
    """A loop needs a condition to end it, so one message names both."""
    graph = nx.DiGraph([(edge.source, edge.target) for edge in edges if not edge.temporal])
    faults = []
    if conditions:
        faults.append(
            f"The graph has conditional edges: {'; '.join(conditions)}. {_AS_IT_STANDS} In a "
            "team, messages always flow: make them plain edges, or move the choice and its "
            "branches into one agent with function=."
        )
    if not nx.is_directed_acyclic_graph(graph):
        links = nx.find_cycle(graph)
        faults.append(
            f"The graph has a cycle: {' -> '.join([links[0][0], *(end for _, end in links)])}. "
            "Remove the edge that closes it, or run a fixed number of rounds: build a Team with "
            f"rounds=2 and Edge({links[-1][0]!r}, {links[-1][1]!r}, temporal=True), which carries "
            "the previous round's reply."
        )
    if faults:
        raise E2camError(" ".join(faults))


@contextmanager
def needing(extra: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise E2camError(
            f'This needs {error.name or extra}. Install it with: pip install "e2cam[{extra}]"'
        ) from error

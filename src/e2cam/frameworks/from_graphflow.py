"""An AutoGen GraphFlow as a team."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import networkx as nx

from e2cam.errors import E2camError
from e2cam.frameworks.importing import assemble, needing, refuse_branching
from e2cam.graph.team import Agent, Edge, Team

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Participant:
    prompt: str | None = None  # None where a prompt would not stand for it, as with tools
    sources: tuple[str, ...] | None = None  # those that its message filter lets through


def from_graphflow(flow: Any, agents: Iterable[Agent] = (), *, decider: str | None = None) -> Team:
    """From a GraphFlow, its DiGraph, or a dump of either.

    An AssistantAgent without tools brings its system message, and its name serves as its role.
    """
    is_dump = isinstance(flow, Mapping) or hasattr(flow, "provider")
    nodes, participants = _dumped(flow) if is_dump else _live(flow)
    links = [(Edge(name, link["target"]), link) for name in nodes for link in nodes[name]]
    edges = [edge for edge, _ in links]
    refuse_branching(edges, list(_conditions(links)))
    order = nx.DiGraph([(edge.source, edge.target) for edge in edges])
    order.add_nodes_from(nodes)
    found: dict[str, Agent | None] = {}
    for name in nodes:
        participant = participants.get(name, _Participant())
        found[name] = Agent(name, name, participant.prompt.strip()) if participant.prompt else None
        if participant.sources is not None:
            heard = nx.ancestors(order, name).intersection(participant.sources)
            edges = [e for e in edges if e.target != name] + [Edge(s, name) for s in sorted(heard)]
    with_code = [name for name, known in participants.items() if known.prompt is None]
    team = assemble(found, edges, agents, decider, with_code=with_code)
    _log.warning(
        "GraphFlow's edges order the agents, and every message goes to all of them. In the "
        "imported team an agent reads only the question and the agents with an edge to it, or "
        "those that its message filter names, and a decider reads them all.%s",
        " A dump hides conditions that are functions: import the live flow to check for them."
        if is_dump
        else "",
    )
    return team


_Nodes = dict[str, list[Mapping[str, Any]]]  # the outgoing edges of each


def _conditions(links: list[tuple[Edge, Mapping[str, Any]]]) -> Iterator[str]:
    inputs: _Nodes = {}
    for edge, link in links:
        inputs.setdefault(edge.target, []).append(link)
        if link.get("condition_function"):
            yield f"{edge} (if a function says so)"
        elif link.get("condition") is not None:
            yield f"{edge} (if it says {link['condition']!r})"
    for name, own in inputs.items():  # where timing decides what an agent reads
        has_groups = len({link.get("activation_group") for link in own}) > 1
        if has_groups or (len(own) > 1 and own[0].get("activation_condition") == "any"):
            yield f"{name} starts on any of its inputs"


def _live(flow: Any) -> tuple[_Nodes, dict[str, _Participant]]:
    with needing("autogen"):
        from autogen_agentchat.teams import DiGraph

    # GraphFlow has no accessors, and a dump fails on custom agents and drops callable conditions.
    graph = getattr(flow, "_graph", flow)
    if not isinstance(graph, DiGraph):
        raise E2camError(f"Give an AutoGen GraphFlow, not a {type(flow).__name__}.")
    nodes: _Nodes = {name: list(map(vars, node.edges)) for name, node in graph.nodes.items()}
    return nodes, {a.name: _live_agent(a) for a in getattr(flow, "_input_participants", ())}


def _live_agent(agent: Any) -> _Participant:
    from autogen_agentchat.agents import AssistantAgent, MessageFilterAgent

    if isinstance(agent, MessageFilterAgent):
        sources = tuple(rule.source for rule in agent._filter.per_source)
        return _Participant(_live_agent(agent._wrapped_agent).prompt, sources)
    if type(agent) is not AssistantAgent or agent._handoffs or agent._memory:
        return _Participant()
    if any(getattr(bench, "_tools", True) for bench in agent._workbench):
        return _Participant()
    return _Participant("\n".join(message.content for message in agent._system_messages))


def _dumped(dump: Any) -> tuple[_Nodes, dict[str, _Participant]]:
    data = dump if isinstance(dump, Mapping) else dump.model_dump()
    try:
        config = data.get("config", {"graph": data})
        nodes: _Nodes = {
            name: [link | {"target": str(link["target"])} for link in node.get("edges", [])]
            for name, node in config["graph"]["nodes"].items()
        }
        agents = config.get("participants", ())
        return nodes, {agent["config"]["name"]: _dumped_agent(agent) for agent in agents}
    except (KeyError, TypeError, AttributeError):
        raise E2camError("Give a GraphFlow, or its flow.dump_component().") from None


def _dumped_agent(agent: Mapping[str, Any]) -> _Participant:
    config = agent["config"]
    if "wrapped_agent" in config:
        sources = tuple(rule["source"] for rule in config["filter"]["per_source"])
        return _Participant(_dumped_agent(config["wrapped_agent"]).prompt, sources)
    if not agent["provider"].endswith(".AssistantAgent"):  # others have a system message too
        return _Participant()
    tools = [bench["config"].get("tools", True) for bench in config.get("workbench") or ()]
    if any([*tools, config.get("tools"), config.get("handoffs"), config.get("memory")]):
        return _Participant()
    return _Participant(config.get("system_message") or "")

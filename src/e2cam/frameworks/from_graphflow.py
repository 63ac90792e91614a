"""An AutoGen GraphFlow as a team."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import networkx as nx

from e2cam.errors import E2camError
from e2cam.frameworks.importing import assemble, needing, refuse_branching
from e2cam.graph.team import Agent, Edge, Team

_log = logging.getLogger(__name__)
_Dump = Mapping[str, Any]


def from_graphflow(flow: Any, agents: Iterable[Agent] = (), *, decider: str | None = None) -> Team:
    """From a GraphFlow, its DiGraph, or a dump of either.

    An AssistantAgent without tools brings its system message, and its name serves as its role.
    """
    flow = flow.model_dump() if hasattr(flow, "provider") else flow
    is_dump = isinstance(flow, Mapping)
    dump = flow if is_dump else _dump(flow)
    try:
        config: _Dump = dump.get("config", {"graph": dump})
        nodes = {name: node.get("edges", []) for name, node in config["graph"]["nodes"].items()}
        links = [(Edge(name, str(link["target"])), link) for name in nodes for link in nodes[name]]
        participants = {agent["config"]["name"]: agent for agent in config.get("participants", ())}
        prompts = {name: _prompt(agent) for name, agent in participants.items()}
        filters = {
            name: [rule["source"] for rule in agent["config"]["filter"]["per_source"]]
            for name, agent in participants.items()
            if "wrapped_agent" in agent["config"]
        }
    except (KeyError, TypeError, AttributeError):
        raise E2camError("Give a GraphFlow, or its flow.dump_component().") from None
    edges = [edge for edge, _ in links]
    refuse_branching(edges, list(_conditions(links)))
    order = nx.DiGraph({name: [e.target for e in edges if e.source == name] for name in nodes})
    for name in (name for name in nodes if name in filters):
        heard = nx.ancestors(order, name).intersection(filters[name])
        edges = [e for e in edges if e.target != name] + [Edge(s, name) for s in sorted(heard)]
    found = {n: Agent(n, n, text.strip()) if (text := prompts.get(n)) else None for n in nodes}
    with_code = [name for name, prompt in prompts.items() if prompt is None]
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


def _prompt(agent: _Dump) -> str | None:
    """None where a prompt would not stand for the agent, as with tools."""
    config = agent["config"]
    if "wrapped_agent" in config:
        return _prompt(config["wrapped_agent"])
    if not agent["provider"].endswith(".AssistantAgent"):  # others have a system message too
        return None
    tools = [bench["config"].get("tools", True) for bench in config.get("workbench") or ()]
    if any([*tools, config.get("tools"), config.get("handoffs"), config.get("memory")]):
        return None
    return config.get("system_message") or ""


def _conditions(links: list[tuple[Edge, _Dump]]) -> Iterator[str]:
    inputs: dict[str, list[_Dump]] = {}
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


def _dump(flow: Any) -> _Dump:
    """What we read of one. AutoGen's own fails on custom agents, and drops callable conditions."""
    with needing("autogen"):
        from autogen_agentchat.agents import AssistantAgent, MessageFilterAgent
        from autogen_agentchat.teams import DiGraph

    def dumped(agent: Any) -> _Dump:
        config, is_assistant = {"name": agent.name}, type(agent) is AssistantAgent
        if isinstance(agent, MessageFilterAgent):
            config["filter"] = agent._filter.model_dump()
            config["wrapped_agent"] = dumped(agent._wrapped_agent)
        elif is_assistant:
            config["system_message"] = "\n".join(m.content for m in agent._system_messages)
            config["tools"] = any(getattr(bench, "_tools", True) for bench in agent._workbench)
            config |= {"handoffs": agent._handoffs, "memory": agent._memory}
        return {"provider": ".AssistantAgent" if is_assistant else "", "config": config}

    graph = getattr(flow, "_graph", flow)  # GraphFlow has no accessors
    if not isinstance(graph, DiGraph):
        raise E2camError(f"Give an AutoGen GraphFlow, not a {type(flow).__name__}.")
    nodes = {name: {"edges": list(map(vars, node.edges))} for name, node in graph.nodes.items()}
    participants = list(map(dumped, getattr(flow, "_input_participants", ())))
    return {"config": {"graph": {"nodes": nodes}, "participants": participants}}

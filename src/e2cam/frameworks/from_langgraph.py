"""A LangGraph graph as a team."""

import inspect
import logging
from collections.abc import Iterable, Iterator, Mapping
from types import CodeType, FunctionType
from typing import Any

import networkx as nx

from e2cam.errors import E2camError
from e2cam.frameworks.importing import assemble, needing, refuse_branching
from e2cam.graph.team import Agent, Edge, Team

_START, _END = "__start__", "__end__"
_log = logging.getLogger(__name__)
# Each node's metadata, the edges, and a description of each conditional one.
_Parts = tuple[dict[str, Any], list[Edge], list[str]]


def from_langgraph(graph: Any, agents: Iterable[Agent] = (), *, decider: str | None = None) -> Team:
    """From a StateGraph, compiled or not, or from `get_graph().to_json()`.

    A node's `role` and `prompt` come from its metadata or `agents`. One with code needs an agent
    with a `function`, and so does every node of an export, which hides whether it has any.
    """
    nodes, edges, conditions = _exported(graph) if isinstance(graph, Mapping) else _live(graph)
    flow = nx.DiGraph([(edge.source, edge.target) for edge in edges])
    flow.add_node(_START)
    if not conditions and (unreached := sorted(nodes.keys() - nx.descendants(flow, _START))):
        conditions = [f"no edge reaches {', '.join(unreached)}, so some node must route there"]
    refuse_branching(edges, conditions)
    found = {name: _described(name, metadata or {}) for name, metadata in nodes.items()}
    inner = [edge for edge in edges if edge.source in nodes and edge.target in nodes]
    specs = getattr(getattr(graph, "builder", graph), "nodes", {})
    with_code = [name for name in nodes if name not in specs or _has_code(specs[name].runnable)]
    team = assemble(found, inner, agents, decider, with_code=with_code)
    _log.warning(
        "LangGraph's edges order the nodes, which share all state. In the imported team an agent "
        "reads only the question and the agents with an edge to it. A decider reads them all.%s",
        " An export hides some routers: import the live graph to check for them."
        if isinstance(graph, Mapping)
        else "",
    )
    return team


def _described(name: str, metadata: Mapping[str, object]) -> Agent | None:
    role, prompt = metadata.get("role"), metadata.get("prompt") or ""
    return Agent(name, str(role), str(prompt)) if role else None


def _live(graph: Any) -> _Parts:
    with needing("langgraph"):
        from langgraph.graph import StateGraph

    builder = getattr(graph, "builder", graph)
    if not isinstance(builder, StateGraph):
        raise E2camError(
            f"Give a LangGraph StateGraph, or what it compiles to, not a {type(graph).__name__}."
        )
    edges = [Edge(*pair) for pair in sorted(builder.edges)]
    edges += [Edge(a, b) for sources, b in sorted(builder.waiting_edges) for a in sources]
    routes = [
        (source, f"router {name}", list((branch.ends or {}).values()))
        for source, branches in builder.branches.items()
        for name, branch in branches.items()
    ]
    nodes = {n: spec for n, spec in builder.nodes.items() if not spec.is_error_handler}
    routes += [
        (name, "Command or Send", list(spec.ends or ()))
        for name, spec in nodes.items()
        if spec.ends or _routes(spec.runnable)
    ]
    edges += [Edge(source, target) for source, _, targets in routes for target in targets]
    conditions = [
        f"{source} -> {' or '.join(targets) or 'undeclared nodes'} ({how})"
        for source, how, targets in routes
    ]
    return {name: spec.metadata for name, spec in nodes.items()}, edges, conditions


def _exported(data: Mapping[str, Any]) -> _Parts:
    try:
        nodes = {n["id"]: n.get("metadata") for n in data["nodes"] if n["id"] not in (_START, _END)}
        links = {Edge(e["source"], e["target"]): e.get("conditional") for e in data["edges"]}
    except (KeyError, TypeError, AttributeError):
        raise E2camError("Give a StateGraph, or its graph.get_graph().to_json().") from None
    return nodes, list(links), [str(edge) for edge, conditional in links.items() if conditional]


def _has_code(node: object) -> bool:
    """More than a placeholder, such as `lambda state: {}`."""
    code = getattr(getattr(node, "func", None), "__code__", None)
    return code is None or code.co_code != (lambda state: {}).__code__.co_code


def _routes(node: object) -> bool:
    """Whether a node's own code has `Command(goto=)` or `Send`, which need no declaration."""
    for call in (getattr(node, "func", None), getattr(node, "afunc", None)):
        call = getattr(call, "func", call)  # a partial
        call = inspect.unwrap(getattr(call, "__func__", call)) if call else None
        if not isinstance(call, FunctionType | None):
            call = type(call).__call__
        words = set(_words(call.__code__)) if isinstance(call, FunctionType) else set()
        if "Send" in words or {"Command", "goto"} <= words:
            return True
    return False


def _words(code: CodeType) -> Iterator[object]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _words(constant)
        elif isinstance(constant, tuple):  # the names of a call's keyword arguments
            yield from constant

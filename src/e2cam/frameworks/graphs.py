"""Teams from and to plain graphs: networkx, PyG, adjacency matrices and Mermaid."""

import re
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import replace
from typing import Any

import networkx as nx
import numpy as np

from e2cam.designers.topology import require_team
from e2cam.errors import E2camError
from e2cam.frameworks.importing import assemble
from e2cam.graph.function import Function
from e2cam.graph.team import Agent, Edge, Team
from e2cam.graph.team_file import agent_from_attributes, team_to_dict


def from_networkx(graph: Any, agents: Iterable[Agent] = (), *, decider: str | None = None) -> Team:
    """From a directed graph, or its node-link data. `agents` describe nodes that have no `role`."""
    if isinstance(graph, Mapping):
        try:
            key = "links" if "links" in graph else "edges"  # networkx renamed it in 3.6
            graph = nx.node_link_graph(graph, edges=key)
        except (KeyError, TypeError, AttributeError, ValueError) as error:
            raise E2camError(
                f"This is not node-link data ({error!r}). Make it with networkx.node_link_data."
            ) from None
    if not isinstance(graph, nx.DiGraph):
        raise E2camError(
            "Give a directed networkx graph, or its node-link data with `directed` set to true: "
            "an edge must say who reads whom."
        )
    found = {
        str(node): agent_from_attributes(str(node), data) if data.get("role") else None
        for node, data in graph.nodes(data=True)
    }
    if len(found) < len(graph):
        raise E2camError("Two nodes have the same name once written as text. Rename one.")
    edges = [Edge(str(a), str(b), bool(t)) for a, b, t in graph.edges(data="temporal")]
    if not str(rounds := graph.graph.get("rounds", 1)).isdecimal():
        raise E2camError(f"The graph's rounds must be a whole number, not {rounds!r:.60}.")
    team = assemble(found, edges, agents, decider, int(rounds), graph.graph.get("keep", ()))
    if decider:
        return team
    function = graph.graph.get("decider_function")
    ending = {key: graph.graph.get(key) for key in ("decider", "output")}
    return replace(team, **ending, decider_function=function and Function.parse(function))


def from_adjacency(
    matrix: Any, roles: Sequence[str | Agent], *, decider: str | None = None
) -> Team:
    """`matrix[i][j]` is 1 where agent j reads agent i. A plain role must be a built-in one."""
    agents = _agents_of(roles)
    size = len(agents)
    matrix = matrix.toarray() if hasattr(matrix, "toarray") else matrix
    try:  # a tensor may be on any device
        cells = np.array(matrix.tolist() if hasattr(matrix, "tolist") else matrix, float)
    except (TypeError, ValueError):
        raise E2camError("The matrix must be a square table of zeros and ones.") from None
    if cells.shape != (size, size):
        raise E2camError(
            f"The matrix has the shape {cells.shape}, and there are {size} roles. Give one role "
            "for each row and column."
        )
    if not np.isin(cells, (0, 1)).all():
        raise E2camError("The matrix holds weights. Choose its edges first, as in matrix > 0.5.")
    return _from_positions(np.argwhere(cells).tolist(), agents, decider)


def from_pyg(data: Any, roles: Sequence[str | Agent], *, decider: str | None = None) -> Team:
    """From one PyG `Data`, whose `edge_index` runs from the speaker to the reader."""
    if getattr(data, "edge_index", None) is None or getattr(data, "num_graphs", 1) != 1:
        raise E2camError("Give one PyG Data object that has an edge_index.")
    agents, pairs = _agents_of(roles), data.edge_index.T.tolist()
    ends = [end for pair in pairs for end in pair]
    size = data.num_nodes if "x" in data or "num_nodes" in data else len(agents)
    size = max(size, max(ends, default=-1) + 1)
    if size != len(agents) or min(ends, default=0) < 0:
        raise E2camError(f"The graph has {size} nodes, and {len(agents)} roles. Give one each.")
    return _from_positions(pairs, agents, decider)


def to_networkx(team: Team) -> Any:
    """A DiGraph or, where two agents share a plain and a temporal edge, a MultiDiGraph."""
    require_team(team)
    parallel = len({(edge.source, edge.target) for edge in team.edges}) < len(team.edges)
    graph = nx.MultiDiGraph() if parallel else nx.DiGraph()
    plain = team_to_dict(team)  # plain data, so that networkx can write the graph
    for node in plain.pop("nodes"):
        graph.add_node(node.pop("id"), **node)
    graph.graph.update({k: v for k, v in plain.items() if v and k not in ("format", "edges")})
    for edge in team.edges:
        graph.add_edge(edge.source, edge.target, temporal=edge.temporal)
    return graph


def to_mermaid(team: Team) -> str:
    """A flowchart. Dotted edges lead to the decider, which reads every agent."""
    require_team(team)
    names = {agent_id: f"n{index}" for index, agent_id in enumerate(team.agent_ids)}
    lines = [f'{names[a.id]}["{_as_text(a.id)}<br>{_as_text(a.role)}"]' for a in team.agents]
    lines.append(f'decider(["{team.decided_by}"])')
    for edge in team.edges:
        arrow = "-->|previous round|" if edge.temporal else "-->"
        lines.append(f"{names[edge.source]} {arrow} {names[edge.target]}")
    lines += [f"{name} -.-> decider" for a, name in names.items() if team.output in (None, a)]
    return "\n    ".join(["flowchart LR", *lines]) + "\n"


def _as_text(text: str) -> str:
    """Mermaid reads HTML, Markdown and directives in a label, but never in an entity."""
    # The statement `direction LR` counts even between quotes.
    special = r"[^\w ]|_|(?<=direction) "
    return re.sub(special, lambda match: f"#{ord(match[0])};", " ".join(text.split()))


def _agents_of(roles: Sequence[str | Agent]) -> list[Agent]:
    if not isinstance(roles, Iterable) or isinstance(roles, str | Mapping | Set):
        raise E2camError('List the roles in the nodes\' order, as in ["Math Solver", "Critic"].')
    return [r if isinstance(r, Agent) else Agent(f"a{i + 1}", r) for i, r in enumerate(roles)]


def _from_positions(
    pairs: Iterable[Sequence[int]], agents: Sequence[Agent], decider: str | None
) -> Team:
    ids = Team(agents).agent_ids  # refuses an id that is used twice
    edges = [Edge(ids[source], ids[target]) for source, target in pairs]
    return assemble(dict(zip(ids, agents, strict=True)), edges, decider=decider)

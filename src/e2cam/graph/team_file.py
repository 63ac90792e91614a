"""Teams as JSON or YAML."""

from pathlib import Path
from typing import Any

from pydantic import (
    ValidationError,
)

from e2cam.errors import E2camError, describe_invalid
from e2cam.files import check_format
from e2cam.graph.declarations import Entry, Name, read_declaration
from e2cam.graph.team import Agent, Edge, Team
from e2cam.hashing import digest

FORMAT = "e2cam-team/1"


class _NodeEntry(Entry):
    id: Name
    role: Name
    prompt: str | None = None


class _EdgeEntry(Entry):
    source: Name
    target: Name
    temporal: bool = False


class _TeamEntry(Entry):
    format: str = FORMAT
    nodes: list[_NodeEntry]
    edges: list[_EdgeEntry] | None = None
    decider: str | None = None
    rounds: int = 1


def team_from_dict(data: object) -> Team:
    if isinstance(data, dict):
        check_format(data.get("format", FORMAT), FORMAT, "The team")
    try:
        entry = _TeamEntry.model_validate(data)
    except ValidationError as error:
        raise E2camError(describe_invalid(error)) from error
    return Team(
        agents=tuple(Agent(n.id, n.role, (n.prompt or "").strip()) for n in entry.nodes),
        edges=tuple(Edge(e.source, e.target, e.temporal) for e in entry.edges or ()),
        decider=entry.decider,
        rounds=entry.rounds,
    )


def team_to_dict(team: Team) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "nodes": [{"id": a.id, "role": a.role, "prompt": a.prompt} for a in team.agents],
        "edges": [edge_to_dict(edge) for edge in team.edges],
        "decider": team.decider,
        "rounds": team.rounds,
    }


def edge_to_dict(edge: Edge) -> dict[str, Any]:
    return {"source": edge.source, "target": edge.target, "temporal": edge.temporal}


def graph_id(team: Team) -> str:
    """Equal for equal teams. Spelled out, because stored labels and seeds depend on it."""
    agents = [[agent.id, agent.role, agent.prompt] for agent in team.agents]
    edges = [[edge.source, edge.target, edge.temporal] for edge in team.edges]
    return digest(agents, edges, team.decider, team.rounds)[:16]


def read_team(path: Path) -> Team:
    data = read_declaration(path)
    try:
        return team_from_dict(data)
    except E2camError as error:
        raise E2camError(f"{path}: {error}") from error

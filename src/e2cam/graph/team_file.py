"""Teams as JSON or YAML."""

import logging
import re
import unicodedata
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from e2cam.graph.declarations import Entry, Name, read_declaration
from e2cam.graph.function import Function
from e2cam.graph.team import VOTE, Agent, Edge, Team
from e2cam.hashing import digest

FORMAT = "e2cam-team/1"
# Any other text is a judge's prompt, so these would be sent to it as its whole instruction.
_log = logging.getLogger(__name__)
_NO_PROMPT = re.compile(
    r"(?:majority[ _-]?)?(?:vote?[sr]?|voting)\.?|majority|none|no|yes|true|false|on|off|judge|llm",
    re.IGNORECASE,
)


class _NodeEntry(Entry):
    id: Name
    role: Name
    prompt: str | None = None
    function: Name | None = None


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
    decider_function: Name | None = None


def team_from_dict(data: object) -> Team:
    entry = _TeamEntry.parse(data, FORMAT, "The team")
    return Team(
        agents=tuple(
            Agent(n.id, n.role, (n.prompt or "").strip(), _function(n.function))
            for n in entry.nodes
        ),
        edges=tuple(Edge(e.source, e.target, e.temporal) for e in entry.edges or ()),
        decider=entry.decider,
        rounds=entry.rounds,
        decider_function=_function(entry.decider_function),
    )


def team_to_dict(team: Team) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "nodes": [
            {"id": a.id, "role": a.role, "prompt": a.prompt, **_named("function", a.function)}
            for a in team.agents
        ],
        "edges": [edge_to_dict(edge) for edge in team.edges],
        "decider": team.decider,
        "rounds": team.rounds,
        **_named("decider_function", team.decider_function),
    }


def edge_to_dict(edge: Edge) -> dict[str, Any]:
    return {"source": edge.source, "target": edge.target, "temporal": edge.temporal}


def graph_id(team: Team) -> str:
    """Equal for equal teams. Spelled out, because stored labels and seeds depend on it."""
    agents = [[agent.id, agent.role, agent.prompt] for agent in team.agents]
    edges = [[edge.source, edge.target, edge.temporal] for edge in team.edges]
    functions = [*(agent.function for agent in team.agents), team.decider_function]
    if_any = [str(function or "") for function in functions] if team.functions else []
    return digest(agents, edges, team.decider, team.rounds, *if_any)[:16]


def read_team(path: Path) -> Team:
    team = read_declaration(path, team_from_dict)
    check_decider(team.decider, f"{path}: the decider")
    return team


def check_decider(decider: str | None, subject: str) -> None:
    word = unicodedata.normalize("NFKC", decider or "").strip().lower()
    is_doubtful = _NO_PROMPT.fullmatch(word) or get_close_matches(word[:20], [VOTE], cutoff=0.75)
    if is_doubtful and (decider or "").strip().lower() != VOTE:
        _log.warning(
            "%s %r is taken as a judge's prompt. Did you mean %r? For the built-in judge, leave "
            "it out.",
            *(subject, decider, VOTE),
        )


def _function(text: str | None) -> Function | None:
    return None if text is None else Function.parse(text)


def _named(key: str, function: Function | None) -> dict[str, str]:
    """Only a team with functions has these keys, which an older release refuses."""
    return {key: str(function)} if function else {}

"""Teams as JSON or YAML."""

import logging
import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator

from e2cam.errors import E2camError
from e2cam.graph.declarations import Declared, Name, read_declaration
from e2cam.graph.function import AnyFunction, Function, versioned
from e2cam.graph.team import VOTE, Agent, Edge, Outline, Team
from e2cam.hashing import digest
from e2cam.llm.calls import Price

FORMAT = "e2cam-team/1"
_log = logging.getLogger(__name__)
# Any other text is a judge's prompt, so these would be sent to it as its whole instruction.
_NO_PROMPT = re.compile(
    r"(?:majority[ _-]?)?(?:vote?[sr]?|voting)\.?|majority|none|no|yes|true|false|on|off|judge|llm",
    re.IGNORECASE,
)
_FunctionName = Annotated[Name, AfterValidator(Function.parse)]


def _given(settings: object) -> dict[str, Any]:
    return {k: v for k, v in vars(settings).items() if v is not None} if settings else {}


@dataclass(frozen=True, kw_only=True)
class _SamplingEntry(Declared):
    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    min_p: float | None = None
    max_tokens: int | None = None
    thinking: bool | None = None


@dataclass(frozen=True, kw_only=True)
class _NodeEntry(Declared):
    id: Name
    role: Name
    prompt: Annotated[str, AfterValidator(str.strip)] = ""
    function: _FunctionName | None = None
    model: Name | None = None
    sampling: Annotated[_SamplingEntry, AfterValidator(_given)] | None = None
    price: Annotated[Price, Declared] | None = None
    runs_code: int = 0
    documents: list[Name] | None = None


@dataclass(frozen=True, kw_only=True)
class _EdgeEntry(Declared):
    source: Name
    target: Name
    temporal: bool = False


@dataclass(frozen=True, kw_only=True)
class _TeamEntry(Declared):
    nodes: list[_NodeEntry]
    edges: list[_EdgeEntry] | None = None
    decider: str | None = None
    rounds: int = 1
    decider_function: _FunctionName | None = None
    output: Name | None = None
    keep: list[Name] | None = None
    program: Outline | None = None


def team_from_dict(data: object) -> Team:
    given = _given(_TeamEntry.parse(data, FORMAT, "The team"))
    agents = [Agent(**_given(node)) for node in given.pop("nodes")]
    edges = [Edge(**vars(edge)) for edge in given.pop("edges", ())]
    return Team(agents, edges, **given)


def agent_from_attributes(name: str, attributes: Mapping[str, Any]) -> Agent:
    """Of a node in another library's graph, which may have keys of its own too."""
    own = {f.name: attributes[f.name] for f in fields(_NodeEntry) if f.name in attributes}
    return Agent(**_given(_NodeEntry.parse(own | {"id": name}, FORMAT, name)))


def team_to_dict(team: Team) -> dict[str, Any]:
    frames = list(map(vars, program.frames)) if (program := team.program) else []
    return {
        "format": FORMAT,
        "nodes": [_agent_to_dict(agent) for agent in team.agents],
        "edges": [dict(vars(edge)) for edge in team.edges],
        "decider": team.decider,
        "rounds": team.rounds,
        **_if_any(
            decider_function=str(team.decider_function or ""),
            output=team.output,
            keep=sorted(map(str, team.keep)),
            program=program and {"name": program.name, "calls": program.calls, "frames": frames},
        ),
    }


def _agent_to_dict(agent: Agent) -> dict[str, Any]:
    return {"id": agent.id, "role": agent.role, "prompt": agent.prompt} | _if_any(
        function=str(agent.function or ""),
        model=agent.model,
        sampling=dict(agent.sampling),
        price=_given(agent.price),
        runs_code=agent.runs_code,
        documents=list(agent.documents),
    )


def graph_id(team: Team) -> str:
    """Equal for teams that run alike, whatever their prices and pins.

    Spelled out, because stored labels and seeds depend on it.
    """
    agents = [[agent.id, agent.role, agent.prompt] for agent in team.agents]
    edges = [[edge.source, edge.target, edge.temporal] for edge in team.edges]
    functions = [*(agent.function for agent in team.agents), team.decider_function]
    if_any: list[object] = [str(f or "") for f in functions] if team.functions else []
    models = {a.id: [a.model, a.sampling] for a in team.agents if a.model or a.sampling}
    runs_code = {a.id: a.runs_code for a in team.agents if a.runs_code}
    held = {a.id: a.documents for a in team.agents if a.documents}
    if later_keys := _if_any(models=models, output=team.output, runs_code=runs_code, held=held):
        if_any.append(later_keys)
    if_any += [team.program.name] if team.program else []
    return digest(agents, edges, team.decider, team.rounds, *if_any)[:16]


def read_team(path: Path) -> Team:
    return read_declaration(path, team_from_dict)


def with_code(team: Team, functions: Iterable[AnyFunction], path: object) -> Team:
    """A file names its functions, and a program gives their code."""
    given = list(map(versioned, functions))
    spare = [function for function in given if function not in team.functions]

    def code_of(stored: Function | None) -> Function | None:
        if stored is None:
            return None
        found = [f for f in given if f == stored] or [f for f in spare if f.name == stored.name]
        if not found:
            return stored  # it can still be pruned, drawn and saved
        first = found[0]
        if any(f != first or (f.call != first.call and not f.is_digest) for f in found):
            raise E2camError(
                f"{path} names {stored}, and {len(found)} of the functions given could be it. Give "
                "each a version of its own with e2cam.versioned, and save the team again."
            )
        if first != stored:
            _log.warning("%s was saved with %s, and now gets %s.", path, stored, first)
        return first

    agents = tuple(replace(agent, function=code_of(agent.function)) for agent in team.agents)
    return replace(team, agents=agents, decider_function=code_of(team.decider_function))


def check_decider(decider: str | None) -> None:
    """For a team that is about to run. One in stored labels must still open."""
    word = unicodedata.normalize("NFKC", decider or "").strip().lower()
    is_doubtful = _NO_PROMPT.fullmatch(word) or get_close_matches(word[:20], [VOTE], cutoff=0.75)
    if is_doubtful and decider != VOTE:
        raise E2camError(
            f"The decider {decider!r} would be a judge's whole prompt. Did you mean {VOTE!r}? For "
            "the built-in judge, leave it out."
        )


def _if_any(**keys: object) -> dict[str, object]:
    """Only a team that uses these keys has them, since an older release refuses them."""
    return {key: value for key, value in keys.items() if value}

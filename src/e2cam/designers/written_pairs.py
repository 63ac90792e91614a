"""Asks an LLM for a question and a team that suits it. New wording makes stored calls miss."""

import json
import re
from graphlib import CycleError, TopologicalSorter
from typing import Annotated

from pydantic import BaseModel, StringConstraints

from e2cam.designers.roster import Blueprint, Roster
from e2cam.llm.calls import ChatMessage
from e2cam.tasks.task import Task

WRITER_HEADING = "You write practice questions, and plan a team of AI agents to answer each."
ROLE_BULLET = "- "
SIZE_PREFIX = "Number of agents: "
EXAMPLE_PREFIX = "\n\nExample question:\n"

_INSTRUCTIONS = (
    "Write one new question of the same kind as the example below. Then choose the roles of the "
    "team that would answer it best, and say whose reply each agent reads. Agents are numbered "
    "from 1 in the order of their roles. The edge [1, 2] lets agent 2 read agent 1, and edges "
    "must form no cycle. Reply with one JSON object and nothing else:\n"
    '{"question": "...", "roles": ["...", "..."], "edges": [[1, 2]]}'
)
# Models put raw line breaks in strings, above all in code.
_DECODER = json.JSONDecoder(strict=False)


class _Pair(BaseModel):
    question: Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"\w")]
    roles: list[str]
    edges: list[tuple[int, int]]


def writer_prompt(example: Task, roster: Roster, size: int) -> tuple[ChatMessage, ...]:
    roles = (ROLE_BULLET + roster.roles[role].profile for role in roster.pools[example.domain])
    blocks = [
        _INSTRUCTIONS,
        "\n".join(["Roles, which may repeat:", *roles]),
        f"{SIZE_PREFIX}{size}",
    ]
    user = "\n\n".join(blocks) + EXAMPLE_PREFIX + example.statement
    return ChatMessage("system", WRITER_HEADING), ChatMessage("user", user)


def read_pair(reply: str, roster: Roster, sizes: range) -> tuple[str, Blueprint] | None:
    """The first JSON object in the reply that holds a question and a valid team."""
    for brace in re.finditer(r'\{\s*"', reply):
        try:
            pair = _Pair.model_validate(_DECODER.raw_decode(reply, brace.start())[0])
        except (ValueError, RecursionError):
            continue
        if len(pair.roles) in sizes and (blueprint := _blueprint(pair, roster)):
            return pair.question, blueprint
    return None


def _blueprint(pair: _Pair, roster: Roster) -> Blueprint | None:
    known = {role.name.casefold(): index for index, role in enumerate(roster.roles)}
    names = dict(enumerate((name.strip().casefold() for name in pair.roles), start=1))
    ends = {end for edge in pair.edges for end in edge}
    if not (set(names.values()) <= set(known) and ends <= set(names)):
        return None
    order = list(names)
    if any(source >= target for source, target in pair.edges):
        senders = {agent: [i for i, j in pair.edges if j == agent] for agent in names}
        try:
            order = list(TopologicalSorter(senders).static_order())
        except CycleError:
            return None
    links = {(order.index(source), order.index(target)) for source, target in pair.edges}
    return Blueprint(tuple(known[names[agent]] for agent in order), tuple(sorted(links)))

"""A team or a pipeline as columns of calls, from left to right.

An edge's label is a row of the call that reads it, so no label can hide another. Arrows run
between and above the columns, and never behind a box. A point is complex, and y grows downwards.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Literal

from rich.cells import cell_len, set_cell_size

from e2cam.graph.team import Edge, Part, Team
from e2cam.labeling.cam.pipeline import PROBLEM, Pipeline
from e2cam.runtime.run import Turn

MOST_ROUNDS = 4  # later ones would only repeat the drawing
_LINE, _PADDING, _LANE, _CHARACTER, _SCORE = 17, 4, 6, 6.9, 28
_ROOM, _NARROWEST, _WIDEST = 1000, 176, 500  # for all columns, and for one with its gap
_ROOMY = 240  # in a narrower column, the word “from” would cut a name short
_Line = tuple[str, Literal["name", "plain", "role", "supporting"]]


@dataclass(frozen=True)
class Box:
    part: Part
    style: Literal["call", "feature", "label"]
    corner: complex
    size: complex
    lines: Sequence[_Line]  # the score follows the first


@dataclass(frozen=True)
class Arrow:
    part: Edge
    points: Sequence[complex]  # it is level at each


@dataclass(frozen=True)
class Diagram:
    corner: complex
    size: complex
    boxes: Sequence[Box]
    arrows: Sequence[Arrow]
    headings: Mapping[str, complex]


@dataclass(frozen=True)
class _Call:
    turn: Turn
    column: int
    lines: Sequence[_Line]
    reads: Sequence[Edge]
    labelled: Collection[Edge]
    features: Sequence[str] = ()


def team_diagram(
    team: Team, replies: Mapping[Turn, str], supporting: Collection[str] = ()
) -> Diagram:
    """A box for each turn. `supporting` are the documents that are marked."""
    ahead = dict.fromkeys(team.agent_ids, 0)  # each speaks as late as it can, for short arrows
    into = {agent.id: team.edges_into(agent.id) for agent in team.agents}
    for agent in reversed(team.speaking_order):
        for sender in (edge.source for edge in into[agent.id] if not edge.temporal):
            ahead[sender] = max(ahead[sender], ahead[agent.id] + 1)
    steps, rounds, calls = max(ahead.values()) + 1, range(min(team.rounds, MOST_ROUNDS)), []
    for index in rounds:
        for agent in team.agents:
            lines: list[_Line] = [(agent.id, "name")]
            if index == 0 and agent.role.casefold() != agent.id.casefold():
                lines.append((agent.role, "role"))
            for text in agent.documents if index == 0 else ():
                lines.append((f"★ {text}", "supporting") if text in supporting else (text, "plain"))
            if (agent.id, index) in replies:
                lines.append((f"says: {replies[agent.id, index]}", "role"))
            reads = [edge for edge in into[agent.id] if index >= edge.temporal]
            column = steps * (index + 1) - 1 - ahead[agent.id]
            calls.append(_Call((agent.id, index), column, lines, reads, reads))
    return _laid_out(calls, {f"Round {i + 1}": steps * i for i in rounds if team.rounds > 1})


def pipeline_diagram(pipeline: Pipeline, reads: Collection[Edge]) -> Diagram:
    """`reads` lead into stages, and may include some that only a pruned pipeline has."""
    calls = [_Call((PROBLEM, 0), 0, [(PROBLEM, "name")], (), ())]
    for column, stage in enumerate(pipeline.stages, start=1):
        own = [edge for edge in reads if edge.target == stage.id]
        features = () if stage is pipeline.coder else stage.names
        title: _Line = (stage.role, "name")
        calls.append(_Call((stage.id, 0), column, [title], own, pipeline.readings, features))
    return _laid_out(calls, {})


def _laid_out(calls: Sequence[_Call], headings: Mapping[str, int]) -> Diagram:
    columns = 1 + max(call.column for call in calls)
    pitch = min(_WIDEST, max(_NARROWEST, _ROOM // columns))
    width, heights = round(0.74 * pitch), defaultdict[int, int](int)
    boxes, exits, entries = [], dict[Turn, complex](), []
    for call in calls:
        (name, index), corner = call.turn, complex(pitch * call.column, heights[call.column])
        rows: list[Part] = [*(e for e in call.reads if e in call.labelled), *call.features]
        height = _LINE * (len(call.lines) + len(rows)) + 2 * _PADDING
        heights[call.column] += height + 3 * _PADDING
        boxes.append(_box(name, "call", corner, complex(width, height), call.lines))
        levels: dict[Part, complex] = {name: corner + 1j * (_PADDING + _LINE / 2)}
        for row, part in enumerate(rows, start=len(call.lines)):
            levels[part] = levels[name] + 1j * _LINE * row
            at = levels[part] + complex(_PADDING, 1 - _LINE / 2)
            size = complex(width - 2 * _PADDING, _LINE - 2)
            if isinstance(part, Edge):
                word = "from" if pitch >= _ROOMY else "←"
                sender = f"{word} {part.source}" + f" (round {index})" * part.temporal
                boxes.append(_box(part, "label", at, size, [(sender, "plain")]))
            else:
                boxes.append(_box(part, "feature", at, size, [(part, "plain")]))
        exits |= {(source, index): levels[source] + width for source in (name, *call.features)}
        for edge in call.reads:
            entries.append(
                (edge, (edge.source, index - edge.temporal), levels.get(edge, levels[name]))
            )

    arrows, lanes = _routed([(e, exits[sender], end) for e, sender, end in entries], pitch - width)
    top = -_LANE * lanes - (_LINE + 2 * _PADDING if headings else _PADDING)
    titles = {text: complex(pitch * column, top + _LINE / 2) for text, column in headings.items()}
    size = complex(pitch * (columns - 1) + width + 2 * _PADDING, max(heights.values()) - top)
    return Diagram(complex(-_PADDING, top), size, boxes, arrows, titles)


def _routed(links: Sequence[tuple[Edge, complex, complex]], gap: int) -> tuple[list[Arrow], int]:
    """With the number of lanes. A sender's arrows that pass a column share one, above them all."""
    reach: dict[complex, float] = {}
    for _, start, end in links:
        if end.real - start.real > gap:
            reach[start] = max(reach.get(start, 0), end.real)
    lanes, taken_until, arrows = {}, dict[int, float](), []
    for start in sorted(reach, key=lambda point: (point.real, -point.imag)):
        lanes[start] = next(lane for lane in count(1) if taken_until.get(lane, 0) < start.real)
        taken_until[lanes[start]] = reach[start]
    for edge, start, end in links:
        passing = (start.real + gap, end.real - gap) if end.real - start.real > gap else ()
        above = [complex(x, -_LANE * (1 + lanes[start])) for x in passing]
        arrows.append(Arrow(edge, [start, *above, end - 2 * _PADDING]))  # short of its head
    return arrows, len(taken_until) + bool(taken_until)


def _box(
    part: Part,
    style: Literal["call", "feature", "label"],
    corner: complex,
    size: complex,
    lines: Sequence[_Line],
) -> Box:
    def clipped(text: str, room: float) -> str:
        text, most = " ".join(text.split()), int((room - 2 * _PADDING) / _CHARACTER)
        return text if cell_len(text) <= most else set_cell_size(text, most - 1).rstrip() + "…"

    rooms = [size.real - _SCORE, *[size.real] * len(lines)]
    fitted = [(clipped(t, room), kind) for (t, kind), room in zip(lines, rooms, strict=False)]
    return Box(part, style, corner, size, fitted)

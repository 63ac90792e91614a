"""A team as a ring of agents or, where arrows would be a tangle, as a grid of who tells whom."""

import cmath
import math
import textwrap
from dataclasses import dataclass
from itertools import pairwise

from rich.cells import cell_len

from e2cam.graph.team import Agent, Edge, Team
from e2cam.report.marks import (
    ARROW_LENGTH,
    CHARACTER_WIDTH,
    Anchor,
    Arrow,
    Box,
    Caption,
    Diagram,
    arrowhead,
    clipped,
    svg_path,
)

_MOST_ARROWS = 48
_MOST_SCORED_ARROWS = 15
_ROOMY_RING = 8  # agents
_LINE_HEIGHT = 15
_STEPS = 100  # along a curve


def team_diagram(team: Team) -> Diagram:
    return _ring(team) if len(team.edges) <= _MOST_ARROWS else _grid(team)


@dataclass(frozen=True)
class _Curve:
    """A cubic Bézier curve."""

    controls: tuple[complex, complex, complex, complex]

    def at(self, t: float) -> complex:
        return self._blossom(t, t, t)

    def between(self, start: float, end: float) -> "_Curve":
        a, b, c, d = (self._blossom(*[start] * (3 - n), *[end] * n) for n in range(4))
        return _Curve((a, b, c, d))

    def _blossom(self, *ts: float) -> complex:
        points = list(self.controls)
        for t in ts:
            points = [p + t * (q - p) for p, q in pairwise(points)]
        return points[0]


def _ring(team: Team) -> Diagram:
    agents = team.speaking_order
    is_roomy = len(agents) <= _ROOMY_RING
    radius, ring = (21, 135.0) if is_roomy else (15, max(135.0, 6.6 * len(agents)))
    first = math.pi if len(agents) == 2 else -math.pi / 2
    places = {
        agent.id: cmath.rect(ring, first + math.tau * index / len(agents))
        for index, agent in enumerate(agents)
    }
    half, name = complex(radius, radius), _beside if is_roomy else _radiating
    boxes = [
        Box(agent.id, "agent", place - half, 2 * half, radius, name(agent, place, radius), place)
        for agent, place in zip(agents, places.values(), strict=True)
    ]
    curves = {edge: _curve(edge, places, radius, is_roomy) for edge in team.edges}
    scores = _score_places(curves) if is_roomy and len(curves) <= _MOST_SCORED_ARROWS else {}
    arrows = [
        Arrow(edge, svg_path("M", a, "C", b, c, d), arrowhead(d, d - c), scores.get(edge))
        for edge, curve in curves.items()
        for a, b, c, d in [curve.controls]
    ]
    names = [caption for box in boxes for caption in box.captions]
    reach = complex(ring, ring) + 1.5 * half
    points = [-reach, reach, *(point for caption in names for point in _extent(caption))]
    xs, ys = [point.real for point in points], [point.imag for point in points]
    wide, top, bottom = max(200, *map(abs, xs)) + 4, min(ys) - 4, max(ys) + 4
    key = "An arrow is a message, and a thicker one has a higher value."
    if any(edge.temporal for edge in team.edges):
        key += " A dashed one carries the previous round's reply."
    return Diagram(complex(-wide, top), complex(2 * wide, bottom - top), boxes, arrows, key)


def _beside(agent: Agent, place: complex, radius: float) -> tuple[Caption, ...]:
    is_named_twice = agent.role.casefold() == agent.id.casefold()
    first, *rest = textwrap.wrap(agent.role, 13, break_long_words=False) or [""]
    role = [] if is_named_twice else [first, " ".join(rest)]
    lines = [clipped(line, 13) for line in (agent.id, *role) if line]
    outwards, half_height = place / abs(place), _LINE_HEIGHT * len(lines) / 2
    anchor: Anchor
    if abs(outwards.real) < 0.75:
        anchor, middle = "middle", place + 1j * math.copysign(radius + 5 + half_height, place.imag)
    else:
        anchor = "start" if place.real > 0 else "end"
        middle = place + math.copysign(radius + 7, place.real)
    top = middle - 1j * (half_height - _LINE_HEIGHT / 2)
    return tuple(
        Caption(line, top + 1j * _LINE_HEIGHT * row, anchor, style="role" if row else "name")
        for row, line in enumerate(lines)
    )


def _radiating(agent: Agent, place: complex, radius: float) -> tuple[Caption, ...]:
    outwards, is_left = place / abs(place), place.real < -1
    along = -outwards if is_left else outwards  # never upside down
    start, angle = place + (radius + 5) * outwards, math.degrees(cmath.phase(along))
    anchor: Anchor = "end" if is_left else "start"
    return (
        Caption(clipped(agent.id, 12), start - 7j * along, anchor, angle),
        Caption(clipped(agent.role, 13), start + 7j * along, anchor, angle, "role"),
    )


def _extent(caption: Caption) -> list[complex]:
    width = CHARACTER_WIDTH * cell_len(caption.text)
    left = {"start": 0, "middle": -width / 2, "end": -width}[caption.anchor]
    turn = cmath.rect(1, math.radians(caption.angle))
    return [caption.at + turn * complex(x, y) for x in (left, left + width) for y in (-8, 8)]


def _curve(edge: Edge, places: dict[str, complex], radius: float, is_roomy: bool) -> _Curve:
    """From the sender's rim to the base of the arrowhead."""
    start, end = places[edge.source], places[edge.target]
    if start == end:
        inwards = -3.6 * radius * start / abs(start)
        whole = _Curve((start, start + inwards * (1 + 0.6j), end + inwards * (1 - 0.6j), end))
    else:
        # In a full ring, a straight line would cross the agents between its ends.
        bend = (start + end) / 2 * (1 if is_roomy else 0.55)
        if edge.temporal:
            bend += -1j * (end - start) / abs(end - start) * (42 if is_roomy else 16)
        whole = _Curve((start, (start + 2 * bend) / 3, (end + 2 * bend) / 3, end))
    ts = [step / _STEPS for step in range(_STEPS)]
    leaves = min(t for t in ts if abs(whole.at(t) - start) > radius + 1)
    arrives = max(t for t in ts if abs(whole.at(t) - end) > radius + 1 + ARROW_LENGTH)
    return whole.between(leaves, arrives)


def _score_places(curves: dict[Edge, _Curve]) -> dict[Edge, complex]:
    """Each as near the middle of its arrow as it can be, while clear of the others."""
    traces = {edge: [curve.at(step / 24) for step in range(25)] for edge, curve in curves.items()}
    places: dict[Edge, complex] = {}
    for edge, trace in traces.items():
        others = [point for other in traces if other != edge for point in traces[other]]

        def room(place: complex, others: list[complex] = others) -> float:
            to_scores = (abs(place - taken) - 16 for taken in places.values())
            return min([20, *(abs(place - point) for point in others), *to_scores])

        places[edge] = max((trace[step] for step in (12, 10, 14, 8, 16, 6, 18)), key=room)
    return places


def _grid(team: Team) -> Diagram:
    agents = team.speaking_order
    position = {agent.id: index for index, agent in enumerate(agents)}
    id_width = CHARACTER_WIDTH * max(cell_len(clipped(agent.id, 12)) for agent in agents) + 6
    step = max(17, 340 // len(agents))
    left, top = id_width + 132, id_width + 4
    boxes = []
    for index, agent in enumerate(agents):
        name, row = clipped(agent.id, 12), 1j * (top + step * (index + 0.5))
        captions = (
            Caption(name, row + 4, "start"),
            Caption(clipped(agent.role, 13), row + id_width + 4, "start", style="role"),
            Caption(name, complex(left + step * (index + 0.5) - 1, top - 4), "start", -90),
        )
        corner, size = row - 0.5j * (step - 2), complex(left - 4, step - 2)
        boxes.append(Box(agent.id, "row", corner, size, 3, captions, row + left - 21))
    has_temporal = any(edge.temporal for edge in team.edges)
    size = complex((step - 2) / (1 + has_temporal), step - 2)
    for edge in team.edges:
        square = complex(left + step * position[edge.target], top + step * position[edge.source])
        boxes.append(Box(edge, "cell", square + 1j + size.real * edge.temporal, size, 2))
    key = "A square is a message from its row to its column, and a stronger one has a higher value."
    if has_temporal:
        key += " Its right half carries the previous round's reply."
    side = step * len(agents) + 4
    return Diagram(-2 - 2j, complex(left + side, top + side), boxes, [], key)

"""A pipeline as a staircase of stages, down which no arrow passes behind a box."""

from collections.abc import Collection, Sequence

from e2cam.graph.team import Edge
from e2cam.labeling.cam.pipeline import PROBLEM, Pipeline
from e2cam.report.marks import (
    ARROW_LENGTH,
    Arrow,
    Box,
    Caption,
    Diagram,
    arrowhead,
    clipped,
    svg_path,
)

_WIDTH, _INDENT, _ROW, _GAP, _PADDING, _TURN = 176, 84, 25, 14, 5, 8
_KEY = "An arrow leads from a feature to a stage that reads it. A thicker one has a higher value."


def pipeline_diagram(pipeline: Pipeline, reads: Collection[Edge]) -> Diagram:
    """`reads` lead into stages, and may include some that only a pruned pipeline has."""
    boxes = {PROBLEM: _row(PROBLEM, 0j, _INDENT - 2 * _PADDING, is_scored=False)}
    top = _ROW + _GAP + _PADDING
    for index, stage in enumerate(pipeline.stages):
        names = () if stage is pipeline.coder else stage.names
        corner, height = complex(_INDENT * index, top), _ROW * (1 + len(names)) + _PADDING
        title = Caption(clipped(stage.role, 21), corner + complex(10, 15), "start")
        boxes[stage.id] = Box(stage.id, "stage", corner, complex(_WIDTH, height), 8, (title,))
        for row, name in enumerate(names, start=1):
            inset = complex(_PADDING, _ROW * row + 3)
            boxes[name] = _row(name, corner + inset, _WIDTH - 2 * _PADDING, is_scored=True)
        top += height + _GAP

    def place(edge: Edge, among: Sequence[Edge]) -> float:
        """From 0 to 1. Stand-ins are seldom shown, so they get little room."""
        rooms = [1 if other in pipeline.readings else 0.2 for other in among]
        index = among.index(edge)
        return (sum(rooms[:index]) + rooms[index] / 2) / sum(rooms)

    def leaving(edge: Edge) -> complex:
        """The arrow that goes furthest leaves highest, so that a feature's arrows never cross."""
        own = sorted((e for e in reads if e.source == edge.source), key=depth_of_target)
        box = boxes[edge.source]
        return box.corner + complex(box.size.real, box.size.imag * (1 - place(edge, own)))

    def depth_of_target(edge: Edge) -> float:
        return boxes[edge.target].corner.imag

    arrows = []
    for stage in pipeline.stages:
        incoming = sorted((e for e in reads if e.target == stage.id), key=lambda e: leaving(e).imag)
        for edge in incoming:
            inset = _PADDING + (_INDENT - _TURN - _PADDING) * place(edge, incoming)
            base = boxes[stage.id].corner + complex(_WIDTH - inset, -ARROW_LENGTH)
            arrows.append(_elbow(edge, leaving(edge), base))
    size = complex(_INDENT * (len(pipeline.stages) - 1) + _WIDTH + 6, top - _GAP + 6)
    return Diagram(-3 - 3j, size, list(boxes.values()), arrows, _KEY)


def _row(name: str, corner: complex, width: float, is_scored: bool) -> Box:
    middle = corner + 1j * (_ROW - 3) / 2
    caption = Caption(clipped(name, 15), middle + 7, "start")
    score_at = middle + width - 19 if is_scored else None
    return Box(name, "row", corner, complex(width, _ROW - 3), 4, (caption,), score_at)


def _elbow(edge: Edge, start: complex, base: complex) -> Arrow:
    corner = complex(base.real, start.imag)
    line = svg_path("M", start, "L", corner - _TURN, "Q", corner, corner + 1j * _TURN, "L", base)
    return Arrow(edge, line, arrowhead(base, 1j))

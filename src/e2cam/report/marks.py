"""What a page's diagram is made of. A point is a complex number, and y grows downwards."""

from dataclasses import dataclass
from typing import Literal

from rich.cells import cell_len, set_cell_size

from e2cam.graph.team import Edge

Part = str | Edge  # a node's id, or an edge
Anchor = Literal["start", "middle", "end"]
CHARACTER_WIDTH = 7.2
ARROW_LENGTH = 9


@dataclass(frozen=True)
class Caption:
    text: str
    at: complex
    anchor: Anchor = "middle"
    angle: float = 0
    style: Literal["name", "role"] = "name"


@dataclass(frozen=True)
class Box:
    part: Part
    style: Literal["agent", "row", "cell", "stage"]
    corner: complex
    size: complex
    radius: float
    captions: tuple[Caption, ...] = ()
    score_at: complex | None = None


@dataclass(frozen=True)
class Arrow:
    part: Edge
    line: str  # SVG paths
    head: str
    score_at: complex | None = None


@dataclass(frozen=True)
class Diagram:
    corner: complex
    size: complex
    boxes: list[Box]
    arrows: list[Arrow]
    key: str  # how to read it


def svg_path(*steps: str | complex) -> str:
    return " ".join(s if isinstance(s, str) else f"{s.real:.1f},{s.imag:.1f}" for s in steps)


def arrowhead(base: complex, direction: complex) -> str:
    along = direction / abs(direction)
    return svg_path("M", base + ARROW_LENGTH * along, base + 4.5j * along, base - 4.5j * along, "Z")


def clipped(text: str, characters: int) -> str:
    text = " ".join(text.split())
    if cell_len(text) <= characters:
        return text
    return set_cell_size(text, characters - 1).rstrip() + "…"

"""What a team holds of the program that it was seen in."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Frame:
    """Where an agent's requests hold the question: in which of their texts, and between what."""

    agent: str
    place: int
    before: str
    after: str


@dataclass(frozen=True)
class Outline:
    name: str  # with a version, which changes with the program's code
    calls: int  # of its longest whole run
    frames: tuple[Frame, ...] = ()
    # Runs it with only a part of the team. One that was read from a file has none.
    run: Callable[..., Awaitable[Any]] | None = field(default=None, compare=False, repr=False)

    @property
    def plain(self) -> dict[str, Any]:
        return {"name": self.name, "calls": self.calls, "frames": list(map(vars, self.frames))}

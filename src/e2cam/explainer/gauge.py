"""What each threshold saved on one kind of team. Training measures some, and calibration more."""

from pathlib import Path

import numpy as np
from pydantic import BaseModel

from e2cam.errors import E2camError
from e2cam.explainer.scope import Traits
from e2cam.hashing import digest
from e2cam.io.files import read_card, write_atomically

FORMAT = "e2cam-thresholds/1"
FEWEST_TASKS = 20  # on which thresholds are set, where there is a choice


class OutOfReachError(E2camError):
    """No threshold saves as much as the budget asks."""


class Gauge(BaseModel):
    team: Traits
    max_steps: int | None
    savings: tuple[float, ...]  # in percent, for each threshold of the card

    def threshold(self, share: float, thresholds: tuple[float, ...]) -> float:
        savings = np.maximum.accumulate(self.savings)
        reached = int(np.searchsorted(savings, min(share, savings[-1])))
        pair = slice(max(0, reached - 1), reached + 1)
        return float(np.interp(share, savings[pair], thresholds[pair]))


class LiveGauge(Gauge):
    """Each has a file of its own, so the jobs of a sweep can all save theirs."""

    format: str = FORMAT
    weights_sha256: str
    questions: tuple[str, ...]  # digests of those that it ran

    def save(self, folder: Path) -> None:
        name = f"thresholds-{digest(sorted(self.team.items()), self.max_steps)[:8]}.json"
        write_atomically(folder / name, self.model_dump_json() + "\n")

    @classmethod
    def load_all(cls, folder: Path, weights_sha256: str) -> list["LiveGauge"]:
        fix = "Delete it, and run `e2cam calibrate` again."
        found = (read_card(p, cls, FORMAT, fix) for p in sorted(folder.glob("thresholds-*.json")))
        return [gauge for gauge in found if gauge.weights_sha256 == weights_sha256]

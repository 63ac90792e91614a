"""A planted world for code pipelines: which wrong features break a program, and which it needs.

The constants were set before any search or explainer was run, and follow no paper's figures.
Changing one changes simulated replies, so it needs a new `world.VERSION`.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations

from e2cam.hashing import derive_seed
from e2cam.simulation.world import GENERAL, TOPICS, VERSION

_KINDS = (*TOPICS, GENERAL)
_SINGLE_RATE = 0.35  # times the square of a feature's weight
_JOINT_RATES = {2: 0.1, 3: 0.03}  # times the product of the features' weights
_ON_TOPIC = 2.5  # multiplies the chance that a feature fails alone, in problems of its own kind
_INFLUENCE_RATE = 0.3
# In log-odds of a right program.
_BARE_SKILL = -2.5
_NEEDED_GAIN = (1.5, 2.5)
_OTHER_GAIN = (-0.1, 0.3)
MEND_RATE = 0.8


@dataclass(frozen=True)
class Problem:
    key: str
    topic: str


@dataclass(frozen=True)
class PipelineWorld:
    """Every property is a function of the seed and of names, so any pipeline works."""

    seed: int
    most_slips: float = 0.2  # a stage gets each feature wrong at a rate of its own, up to this
    flake_rate: float = 0.02  # the chance that a sound run still ends in a wrong program

    def speciality(self, feature: str) -> str:
        return _KINDS[int(self._draw("kind", feature) * len(_KINDS))]

    def is_broken_by(self, problem: Problem, wrong: frozenset[str]) -> bool:
        """Whether these hold a planted set, of up to three features. One may lie inside another."""
        sets = (names for size in (1, 2, 3) for names in combinations(sorted(wrong), size))
        return any(self._is_planted(problem, names) for names in sets)

    def can_solve(self, problem: Problem, known: Collection[str]) -> bool:
        """With the features that have reached the coder, directly or through other stages."""
        gain = sum(self._gain(name, problem.topic) for name in sorted(known))
        return self._draw("difficulty", problem.key) < 1 / (1 + math.exp(-_BARE_SKILL - gain))

    def slips(self, problem: Problem, role: str, feature: str) -> bool:
        """A misreading, which the stage repeats whenever it writes that feature."""
        rate = self.most_slips * self._draw("carelessness", role)
        return self._draw("slip", problem.key, feature) < rate

    def influences(self, upstream: str, downstream: str) -> bool:
        return self._draw("influence", upstream, downstream) < _INFLUENCE_RATE

    def _gain(self, feature: str, topic: str) -> float:
        low, high = _NEEDED_GAIN if self.speciality(feature) == topic else _OTHER_GAIN
        return low + (high - low) * self._draw("gain", feature)

    @lru_cache(maxsize=2**17)  # noqa: B019
    def _is_planted(self, problem: Problem, names: tuple[str, ...]) -> bool:
        weight = math.prod(self._draw("weight", name) for name in names)
        if len(names) == 1:
            is_on_topic = self.speciality(names[0]) == problem.topic
            chance = _SINGLE_RATE * weight**2 * (_ON_TOPIC if is_on_topic else 1)
        else:
            chance = _JOINT_RATES[len(names)] * weight
        return self._draw("cause", problem.key, *names) < chance

    @lru_cache(maxsize=2**16)  # noqa: B019
    def _draw(self, *names: str) -> float:
        return derive_seed("pipeline world", VERSION, self.seed, names) / 2**31

"""Estimates from the outcomes of repeated runs with and without one part of a team."""

import math
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

_Z_95 = 1.959964


@dataclass(frozen=True)
class Effect:
    """The accuracy lost by the removal, from -1 to 1, with its 95% interval."""

    value: float
    low: float
    high: float


def task_effect(with_part: Sequence[float], without: Sequence[float], paired: bool) -> Effect:
    """Intervals are Bonett and Price's for paired runs, else Agresti and Caffo's.

    Both add pseudo-counts: with five runs, a plain interval often has no width at all.
    """
    runs = len(with_part)
    padded = runs + 2
    if paired:
        losses = [a - b for a, b in zip(with_part, without, strict=True)]
        broke, fixed = ((1 + sum(max(0, s * loss) for loss in losses)) / padded for s in (1, -1))
        centre = broke - fixed
        variance = (broke + fixed - centre**2) / padded
    else:
        before, after = (sum(with_part) + 1) / padded, (sum(without) + 1) / padded
        centre = before - after
        variance = (before * (1 - before) + after * (1 - after)) / padded
    margin = _Z_95 * math.sqrt(variance)
    value = (sum(with_part) - sum(without)) / runs
    return Effect(value, max(-1.0, centre - margin), min(1.0, centre + margin))


def semantic_entropy(classes: Sequence[Hashable]) -> float:
    """In nats. Counts are sorted, so that equal splits give exactly equal floats."""
    runs = len(classes)
    return sum(count / runs * math.log(runs / count) for count in sorted(Counter(classes).values()))

"""Bootstrap intervals."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

_RESAMPLES = 5000


@dataclass(frozen=True)
class Estimate:
    mean: float
    low: float
    high: float


def mean_change(points: ArrayLike) -> Estimate:
    """The mean of one change in accuracy per task, with its 95% percentile interval.

    Given a row for each training seed, the rows are resampled as well as the tasks.
    """
    table = np.atleast_2d(np.asarray(points, dtype=float))
    mean, (seeds, tasks) = float(table.mean()), table.shape
    if np.allclose(table, mean):
        # Resampling would claim certainty. This share of tasks could differ and still go unseen.
        unseen = 1 - 0.025 ** (1 / tasks)
        return Estimate(mean, mean - unseen * (100 + mean), mean + unseen * (100 - mean))
    rng = np.random.default_rng(0)
    means = [
        table[rng.integers(seeds, size=(seeds, 1)), rng.integers(tasks, size=tasks)].mean()
        for _ in range(_RESAMPLES)
    ]
    low, high = np.quantile(means, [0.025, 0.975])
    return Estimate(mean, float(low), float(high))

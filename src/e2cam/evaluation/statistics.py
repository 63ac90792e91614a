"""Bootstrap intervals."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

_RESAMPLES = 5000


@dataclass(frozen=True)
class Estimate:
    mean: float
    low: float | None  # None with fewer than two tasks
    high: float | None


def mean_by_task(values: ArrayLike) -> Estimate:
    """The mean of one value per task, with its 95% percentile interval.

    Given a row for each training seed, the rows are resampled as well as the tasks.
    """
    table = np.atleast_2d(np.asarray(values, dtype=float))
    seeds, tasks = table.shape
    if tasks < 2:
        return Estimate(float(table.mean()), None, None)
    rng = np.random.default_rng(0)
    means = [
        table[rng.integers(seeds, size=(seeds, 1)), rng.integers(tasks, size=tasks)].mean()
        for _ in range(_RESAMPLES)
    ]
    low, high = np.quantile(means, [0.025, 0.975])
    return Estimate(float(table.mean()), float(low), float(high))

"""Bootstrap intervals and rank correlation."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

_RESAMPLES = 5000
_MANY = 50  # with this many tasks that differ from the rest, a plain bootstrap keeps its level


@dataclass(frozen=True)
class Estimate:
    mean: float
    low: float
    high: float

    def columns(self, name: str) -> dict[str, Any]:
        low, high = (None, None) if np.isnan(self.low) else (self.low, self.high)
        return {name: self.mean, f"{name}_low": low, f"{name}_high": high}


def task_means(values: Iterable[tuple[int, str, float]]) -> NDArray[np.float64]:
    """From (training seed, task, value): each task's mean in a column, with a row for each seed."""
    cells = defaultdict[int, dict[str, list[float]]](lambda: defaultdict(list))
    for training, task, value in values:
        cells[training][task].append(value)
    return np.array([list(map(fmean, tasks.values())) for tasks in cells.values()], ndmin=2)


def mean_columns(name: str, table: ArrayLike, lowest: float, highest: float) -> dict[str, Any]:
    """A figure's mean over the tasks, and its interval. All are None where there is no task."""
    if not np.size(table):
        return dict.fromkeys((name, f"{name}_low", f"{name}_high"))
    return mean_of_strata([table], lowest, highest).columns(name)


def mean_of_runs(values: Sequence[float]) -> Estimate:
    """With Student's interval, which is NaN for one run."""
    from scipy.stats import sem, t

    margin = t.ppf(0.975, len(values) - 1) * sem(values) if len(values) > 1 else np.nan
    return Estimate(fmean(values), fmean(values) - float(margin), fmean(values) + float(margin))


def mean_of_strata(strata: Sequence[ArrayLike], lowest: float, highest: float) -> Estimate:
    """With its 95% bootstrap interval. Each stratum counts alike and has its own tasks.

    Given a row for each training seed, which all strata share, the rows are resampled too.
    """
    tables = [np.atleast_2d(np.asarray(points, dtype=float)) for points in strata]
    rng = np.random.default_rng(0)
    seed_weights, means, differing = _resample(rng, np.ones(len(tables[0]))), [], []
    for table in tables:
        # Most tasks score alike, so it is quicker to resample the distinct columns.
        columns, counts = np.unique(table, axis=1, return_counts=True)
        means.append((seed_weights @ columns * _resample(rng, counts)).sum(axis=1))
        differing.append(counts.sum() - counts.max())
    # Resampling cannot draw a kind of task that the sample missed, which matters when few tasks
    # differ from the rest. So each end gives a share to one more task, as extreme as can be, as
    # Clopper and Pearson's interval does. The share fades as more tasks differ.
    tasks = len(tables) * min(table.shape[1] for table in tables)
    unseen = (1 - np.linspace(0, 1, _RESAMPLES) ** (1 / tasks)) * max(0, 1 - min(differing) / _MANY)
    mean = np.mean(means, axis=0)
    return Estimate(
        fmean(float(table.mean()) for table in tables),
        float(np.quantile(mean + unseen * (lowest - mean), 0.025)),
        float(np.quantile(mean + unseen * (highest - mean), 0.975)),
    )


def _resample(rng: np.random.Generator, counts: ArrayLike) -> NDArray[np.float64]:
    """For each resample, the share that each item makes up."""
    sizes = np.asarray(counts, dtype=float)
    total = int(sizes.sum())
    return rng.multinomial(total, sizes / total, size=_RESAMPLES) / total


def kendall_tau(first: Sequence[float], second: Sequence[float]) -> float | None:
    """Kendall's τ-b. It is undefined where either side ties everything."""
    if len(set(first)) < 2 or len(set(second)) < 2:
        return None

    from scipy.stats import kendalltau  # slow to import, and most commands never need it

    return float(kendalltau(first, second).statistic)

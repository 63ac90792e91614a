"""Is the mean loss within a limit? A test by betting, valid for any number of tasks.

A gambler starts with 1 and, before each task, stakes part of it on the loss staying under the
limit. Were the true loss past the limit, no way of staking could gain on average, and the wealth
would ever reach 1/level with a chance of at most `level` (Ville's inequality). So the stakes, the
normal approximations behind them and the moment of stopping affect only the power.
"""

from collections.abc import Sequence
from math import ceil, log, log1p, pi, sqrt

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtri

_MOST_STAKED = 0.9  # of the wealth, on one task
_AIM = 1.1  # times the wealth that passes, which is then reached before the last task
_DOUBT = 2.0  # standard errors
_PRIOR_SQUARE = 0.25  # stands for one task, so that a calm start is not taken for no variance
_POWER = 0.8


class LossTest:
    """Tests at several levels at once, the strictest first. Losses lie between -1 and 1.

    `earlier` losses guide the stakes and count for nothing. At most `tasks` more will follow.
    """

    def __init__(
        self, limit: float, levels: Sequence[float], tasks: int, earlier: ArrayLike = ()
    ) -> None:
        self._limit, self._tasks, self._levels = limit, tasks, np.array(levels)
        self._progress = self._levels.copy()  # wealth, as a share of that which passes
        margins = limit - np.asarray(earlier, dtype=float)
        self._seen, self._sum, self._squares = len(margins), margins.sum(), (margins**2).sum()
        self._gained, self.done = 0.0, 0

    @property
    def strictest_passed(self) -> int | None:
        """The index of a level at which it has passed, as it has at every looser one."""
        short = np.flatnonzero(self._progress < 1)
        index = int(short[-1]) + 1 if len(short) else 0
        return index if index < len(self._levels) else None

    @property
    def is_hopeless(self) -> bool:
        """Whether even a lucky rest of the tasks would leave it short of the loosest level."""
        margin, spread = self._estimate()
        lucky = margin + _DOUBT * spread / sqrt(max(1, self._seen))
        total = self._gained + (self._tasks - self.done) * lucky
        return bool(total < -ndtri(self._levels[-1]) * spread * sqrt(self._tasks))

    def add(self, losses: ArrayLike) -> None:
        margins = self._limit - np.asarray(losses, dtype=float)
        while len(margins):
            # Stakes are set for several tasks at a time, and more often at both ends.
            size = 1 + min(self._tasks - self.done, self._seen) // 40
            part, margins = margins[:size], margins[size:]
            path = self._progress * np.cumprod(1 + np.outer(part, self._stakes()), axis=0)
            self._progress = np.where(path.max(axis=0) >= 1, 1.0, path[-1])
            self._seen, self.done = self._seen + len(part), self.done + len(part)
            self._sum, self._gained = self._sum + part.sum(), self._gained + part.sum()
            self._squares += part @ part

    def _estimate(self) -> tuple[float, float]:
        margin = self._sum / max(1, self._seen)
        scatter = self._squares - self._seen * margin**2
        return margin, sqrt((scatter + _PRIOR_SQUARE) / (self._seen + 1))

    def _stakes(self) -> NDArray[np.float64]:
        margin, spread = self._estimate()
        square = spread**2 + margin**2
        # These stakes keep the wealth at the chance that a z-test on all the tasks will pass, so
        # the two are about as powerful.
        chance = np.maximum(self._progress / _AIM, 1e-12)
        density = np.exp(-(ndtri(chance) ** 2) / 2) / sqrt(2 * pi)
        tracking = density / (chance * sqrt(square * (self._tasks - self.done)))
        # Where the margin is plain, Kelly's stake passes sooner and saves calls.
        kelly = (margin - _DOUBT * spread / sqrt(max(1, self._seen))) / square
        stakes = np.minimum(np.maximum(tracking, kelly), _most_stake(self._limit))
        return np.where(self._progress < 1, stakes, 0.0)


def tasks_to_pass(limit: float, level: float, loss: float = 0.0, variance: float = 0.0) -> int:
    """With no variance, the fewest tasks that pass. With some, enough to pass 4 times in 5."""
    margin = limit - loss
    calm = -log(level) / log1p(_most_stake(limit) * margin)
    return ceil(max(calm, variance * ((ndtri(_POWER) - ndtri(level)) / margin) ** 2))


def _most_stake(limit: float) -> float:
    return _MOST_STAKED / (1 - limit)

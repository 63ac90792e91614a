"""What every search shares: remembered verdicts, a limit on executions, and proof of a cause."""

from collections.abc import Awaitable, Callable, Iterable, Sequence

from e2cam.runtime.concurrency import all_or_none, for_each

Features = frozenset[str]
# Whether the run with these features corrupted fails, or None if it gave no usable reply. The
# number is 0 for the search's own run, and counts up through the fresh seeds that confirm it.
Execute = Callable[[Features, int], Awaitable[bool | None]]
_AT_ONCE = 16


class ExecutionsSpentError(Exception):
    """Ends a search, which keeps the causes that it has proved."""


class Oracle:
    def __init__(
        self, features: Sequence[str], execute: Execute, limit: int | None, confirmations: int
    ) -> None:
        self.features = tuple(features)
        self._execute, self._limit, self._confirmations = execute, limit, confirmations
        self.observed: dict[Features, bool | None] = {}
        self.fresh_runs: dict[Features, list[bool | None]] = {}
        self.unproved: set[Features] = set()  # failing, but neither shown to be a cause nor not
        self._overruled: dict[Features, bool] = {}
        self._causes: set[Features] = set()

    @property
    def causes(self) -> list[Features]:
        """Smallest first, and none inside another."""
        minimal = (c for c in self._causes if not any(other < c for other in self._causes))
        return sorted(minimal, key=lambda c: (len(c), sorted(map(self.features.index, c))))

    def in_order(self, features: Features) -> tuple[str, ...]:
        return tuple(name for name in self.features if name in features)

    def holds_a_cause(self, features: Features) -> bool:
        return any(cause <= features for cause in self._causes)

    def verdict(self, features: Features) -> bool | None:
        """Of a set that has been executed. Fresh seeds overrule the search's own run."""
        return self._overruled.get(features, self.observed[features])

    async def fails(self, features: Features) -> bool | None:
        if not features:
            return False
        await self.execute_all([features])
        if features not in self.observed:
            raise ExecutionsSpentError
        return self.verdict(features)

    async def execute_all(self, sets: Iterable[Features]) -> None:
        """As far as the limit allows."""
        room = None if self._limit is None else self._limit - len(self.observed)
        if new := [features for features in sets if features not in self.observed][:room]:
            failed = await for_each(new, lambda s: self._execute(s, 0), min(_AT_ONCE, len(new)))
            self.observed.update(zip(new, failed, strict=True))

    async def trace(self, features: Features) -> None:
        """Execute a set and, if it fails, follow it down to a cause.

        A cause fails, and each set that lacks one of its features has been run and has passed.
        """
        while await self.fails(features) and not self._is_explained(features):
            smaller = [features - {name} for name in self.in_order(features)]
            for subset in smaller:
                if await self.fails(subset) and subset not in self.unproved:
                    await self.trace(subset)
                    break
            else:
                if all(not subset or self.verdict(subset) is False for subset in smaller):
                    await self._confirm(features, smaller)
                else:
                    self.unproved.add(features)

    def _is_explained(self, features: Features) -> bool:
        return features in self.unproved or self.holds_a_cause(features)

    async def _confirm(self, features: Features, smaller: Sequence[Features]) -> None:
        """Noise can fake the failure of a set, and just as well the pass of a subset."""
        if self._confirmations:
            if await self._mostly(features, failed=False):
                self._overruled[features] = False
                return
            if not await self._mostly(features, failed=True):
                self.unproved.add(features)
                return
            for subset in filter(None, smaller):
                if await self._mostly(subset, failed=True):
                    self._overruled[subset] = True
                    return
        self._causes.add(features)

    async def _mostly(self, features: Features, failed: bool) -> bool:
        """On fresh seeds. A tie counts as a pass."""
        if features not in self.fresh_runs:
            seeds = range(1, self._confirmations + 1)
            self.fresh_runs[features] = await all_or_none(self._execute(features, s) for s in seeds)
        return 2 * self.fresh_runs[features].count(failed) >= self._confirmations + failed

"""Tests large sets first, and shrinks those that fail.

One pass clears all subsets at once, provided that more corruption never cures a failure. That is
audited, and a pass that is caught hiding a cause clears nothing.
"""

import random
from collections.abc import Iterator

from e2cam.labeling.cam.oracle import Features, Oracle
from e2cam.labeling.cam.search_by_size import Reaches, sets_of


class GroupSearch:
    def __init__(
        self, oracle: Oracle, max_size: int, reaches: Reaches, audits: int, seed: int
    ) -> None:
        self._oracle, self._max_size, self._reaches = oracle, max_size, reaches
        self._audits, self._rng = audits, random.Random(seed)

    async def run(self) -> None:
        await self._explore()
        left = self._audits
        while left and (features := self._doubtful()):
            known = len(self._oracle.causes)
            await self._oracle.fails(features)
            await self._oracle.trace(features)
            if len(self._oracle.causes) > known:
                await self._explore()  # an audit that pays off is not counted
            else:
                left -= 1

    async def _explore(self) -> None:
        oracle = self._oracle
        while candidate := self._first_open():
            is_alone = len(candidate) == 1 and self._most_fail_alone()
            group = candidate if is_alone else self._grown(candidate)
            if await oracle.fails(group) is None:
                group = candidate
            if await oracle.fails(group):
                await oracle.trace(await self._shrunk(group))

    def _untried(self) -> Iterator[Features]:
        """The sets that could still be causes, smallest first."""
        for size in range(1, self._max_size + 1):
            for features in sets_of(self._oracle.features, size):
                if self._may_be_minimal(features) and self._oracle.observed.get(features, True):
                    yield features

    def _first_open(self) -> Features | None:
        passes = self._trusted_passes()
        return next((s for s in self._untried() if not any(s <= p for p in passes)), None)

    def _doubtful(self) -> Features | None:
        """One of the smallest sets that are only inferred to pass, since those weigh most."""
        for size in range(1, self._max_size + 1):
            candidates = sets_of(self._oracle.features, size)
            untried = [s for s in candidates if s not in self._oracle.observed]
            if inferred := list(filter(self._may_be_minimal, untried)):
                return self._rng.choice(inferred)
        return None

    def _may_be_minimal(self, features: Features) -> bool:
        oracle = self._oracle
        is_blocked = oracle.holds_a_cause(features) or any(s <= features for s in oracle.unproved)
        return not is_blocked and self._reaches(features)

    def _trusted_passes(self) -> list[Features]:
        oracle = self._oracle
        passes = (features for features in oracle.observed if oracle.verdict(features) is False)
        return [features for features in passes if not oracle.holds_a_cause(features)]

    def _most_fail_alone(self) -> bool:
        """Groups then cost more than they save."""
        alone = sum(len(cause) == 1 for cause in self._oracle.causes)
        return alone >= 2 and alone >= len(frozenset().union(*self._trusted_passes()))

    def _grown(self, candidate: Features) -> Features:
        """Features that have passed least are added first, so that a pass clears the most."""
        passes = self._trusted_passes()
        group = candidate
        for name in sorted(self._oracle.features, key=lambda n: sum(n in p for p in passes)):
            if self._may_be_minimal(group | {name}):
                group |= {name}
        return group

    async def _shrunk(self, group: Features) -> Features:
        """Bisects for the last feature that the failure needs, until those found suffice."""
        core: Features = frozenset()
        rest = [name for name in self._oracle.features if name in group]
        while rest and not await self._probably_fails(core):
            cleared = [p for p in self._trusted_passes() if core <= p]
            harmless = max((p.intersection(rest) for p in cleared), key=len, default=frozenset())
            rest.sort(key=lambda name: name not in harmless)
            passing, failing = min(len(harmless), len(rest) - 1), len(rest)
            while failing - passing > 1:
                middle = (passing + failing) // 2
                if await self._probably_fails(core.union(rest[:middle])):
                    failing = middle
                else:
                    passing = middle
            core, rest = core | {rest[failing - 1]}, rest[: failing - 1]
        return core

    async def _probably_fails(self, features: Features) -> bool:
        is_cleared = any(features <= passing for passing in self._trusted_passes())
        if is_cleared and features not in self._oracle.observed:
            return False
        return bool(await self._oracle.fails(features))


def audit(oracle: Oracle) -> tuple[int, int]:
    """How many sets were run though an earlier pass covered them, and how many of those failed."""
    passes: list[Features] = []
    covered = []
    for features, failed in oracle.observed.items():
        if failed is not None and any(features < passing for passing in passes):
            covered.append(features)
        if failed is False:
            passes.append(features)
    return len(covered), sum(bool(oracle.verdict(features)) for features in covered)

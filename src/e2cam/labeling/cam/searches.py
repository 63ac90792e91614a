"""Which sets of features to corrupt: all of them, the paper's choice, or large groups first."""

import asyncio
import random
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import combinations, product

from e2cam.labeling.cam.oracle import ExecutionsSpentError, Features, Oracle

Reaches = Callable[[Features], bool]
Influence = Mapping[str, Collection[str]]  # the features that each one's corruption changes


def sets_of(features: Sequence[str], size: int) -> Iterator[Features]:
    return map(frozenset, combinations(features, size))


async def search_exhaustively(oracle: Oracle, max_size: int, reaches: Reaches) -> None:
    """A set with a feature that cannot reach the code runs just as it does without it."""
    for size in range(1, max_size + 1):
        candidates = sets_of(oracle.features, size)
        await _try_all(
            oracle, [s for s in candidates if not oracle.holds_a_cause(s) and reaches(s)]
        )


async def search_as_the_paper(
    oracle: Oracle,
    max_size: int,
    patience: int,
    overlap: bool,
    influence_of: Callable[[str], Sequence[str]],
) -> None:
    """`influence_of` is asked only about single features whose run has passed."""
    await _try_all(oracle, list(sets_of(oracle.features, 1)))
    harmless = [name for name in oracle.features if oracle.verdict(frozenset([name])) is False]
    # It embeds texts, which would stall the calls of every other problem.
    influence = await asyncio.to_thread(lambda: {name: influence_of(name) for name in harmless})
    pruned: set[Features] = set()
    for size in range(2, max_size + 1):
        used = set() if overlap else {name for cause in oracle.causes for name in cause}
        candidates = sets_of([name for name in oracle.features if name not in used], size)
        misses = 0
        for features in sorted(candidates, key=lambda s: -len(collective_influence(s, influence))):
            if features in oracle.observed or features in pruned or oracle.holds_a_cause(features):
                continue
            await oracle.fails(features)
            await oracle.trace(features)
            if oracle.verdict(features) is False:
                pruned.update(_implied_by(features, influence))
            misses = 0 if oracle.verdict(features) else misses + 1
            if misses == patience:
                break


def collective_influence(features: Iterable[str], influence: Influence) -> set[str]:
    """An estimate for a set that needs no execution: the union of its members' influence."""
    return {changed for name in features for changed in influence.get(name, ())}


def _implied_by(passing: Features, influence: Influence) -> Iterator[Features]:
    """The sets that swap members for features which their corruption had already changed."""
    return map(frozenset, product(*([name, *influence.get(name, ())] for name in passing)))


async def _try_all(oracle: Oracle, candidates: Sequence[Features]) -> None:
    try:
        await oracle.execute_all(candidates)
    except ExecutionsSpentError:
        await _try_all(oracle, [features for features in candidates if features in oracle.observed])
        raise
    for features in candidates:
        await oracle.trace(features)


class GroupSearch:
    """Tests large sets first, and shrinks those that fail.

    One pass clears all subsets at once, provided that more corruption never cures a failure. That
    is audited, and a pass that is caught hiding a cause clears nothing.
    """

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

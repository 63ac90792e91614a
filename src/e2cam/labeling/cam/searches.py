"""Which sets of features to corrupt: all of them, the paper's choice, or large groups first."""

import asyncio
import random
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, groupby, product

from e2cam.labeling.cam.oracle import Features, Oracle

Reaches = Callable[[Features], bool]
Influence = Mapping[str, Collection[str]]  # the features that each one's corruption changes


def sets_of(features: Sequence[str], size: int) -> Iterator[Features]:
    return map(frozenset, combinations(features, size))


async def search_exhaustively(oracle: Oracle, max_size: int, reaches: Reaches) -> None:
    """A set with a feature that cannot reach the code runs just as it does without it."""
    for size in range(1, max_size + 1):
        sets = sets_of(oracle.features, size)
        await _try_all(oracle, [s for s in sets if not oracle.holds_a_cause(s) and reaches(s)])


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
    await oracle.execute_all(candidates)
    for features in candidates:
        await oracle.trace(features)


@dataclass(frozen=True)
class GroupSearch:
    """Tests large sets first, and shrinks those that fail.

    One pass clears all subsets at once, provided that more corruption never cures a failure. That
    is audited, and a pass that is caught hiding a cause clears nothing.
    """

    oracle: Oracle
    max_size: int
    reaches: Reaches
    audits: int
    seed: int

    async def run(self) -> None:
        await self._explore()
        left, rng = self.audits, random.Random(self.seed)
        while left and (features := self._doubtful(rng)):
            known = len(self.oracle.causes)
            await self.oracle.trace(features)
            if len(self.oracle.causes) > known:
                await self._explore()  # an audit that pays off is not counted
            else:
                left -= 1

    async def _explore(self) -> None:
        oracle = self.oracle
        while candidate := self._first_open():
            is_alone = len(candidate) == 1 and self._most_fail_alone()
            group = candidate if is_alone else self._grown(candidate)
            if await oracle.fails(group) is None:
                group = candidate
            if await oracle.fails(group):
                await oracle.trace(await self._shrunk(group))

    def _candidates(self) -> Iterator[Features]:
        """The sets that could still be causes, smallest first."""
        for size in range(1, self.max_size + 1):
            yield from filter(self._may_be_minimal, sets_of(self.oracle.features, size))

    def _first_open(self) -> Features | None:
        passes = self._trusted_passes()
        unrefuted = (s for s in self._candidates() if self.oracle.observed.get(s, True))
        return next((s for s in unrefuted if not any(s <= p for p in passes)), None)

    def _doubtful(self, rng: random.Random) -> Features | None:
        """One of the smallest sets that are only inferred to pass, since those weigh most."""
        inferred = (s for s in self._candidates() if s not in self.oracle.observed)
        return next((rng.choice(list(sets)) for _, sets in groupby(inferred, len)), None)

    def _may_be_minimal(self, features: Features) -> bool:
        oracle = self.oracle
        is_blocked = oracle.holds_a_cause(features) or any(s <= features for s in oracle.unproved)
        return not is_blocked and self.reaches(features)

    def _trusted_passes(self) -> list[Features]:
        oracle = self.oracle
        passes = (features for features in oracle.observed if oracle.verdict(features) is False)
        return [features for features in passes if not oracle.holds_a_cause(features)]

    def _most_fail_alone(self) -> bool:
        """Groups then cost more than they save."""
        alone = sum(len(cause) == 1 for cause in self.oracle.causes)
        return alone >= 2 and alone >= len(frozenset().union(*self._trusted_passes()))

    def _grown(self, candidate: Features) -> Features:
        """Features that have passed least are added first, so that a pass clears the most."""
        passes = self._trusted_passes()
        group = candidate
        for name in sorted(self.oracle.features, key=lambda n: sum(n in p for p in passes)):
            if self._may_be_minimal(group | {name}):
                group |= {name}
        return group

    async def _shrunk(self, group: Features) -> Features:
        """Bisects for the last feature that the failure needs, until those found suffice."""
        core: Features = frozenset()
        rest = list(self.oracle.in_order(group))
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
        if is_cleared and features not in self.oracle.observed:
            return False
        return bool(await self.oracle.fails(features))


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

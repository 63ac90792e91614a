"""The searches that try small sets first: the paper's, and the exhaustive one."""

import asyncio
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

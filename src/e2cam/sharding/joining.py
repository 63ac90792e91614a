"""Joins the calls, labels and records of shards, and never loses any."""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from math import inf
from operator import gt, itemgetter
from pathlib import Path
from typing import TypeVar

from e2cam.errors import E2camError
from e2cam.io.console import say
from e2cam.labeling import label_file
from e2cam.labeling.labels import Label
from e2cam.llm import store
from e2cam.llm.origins import Origins, add_origins, joined, read_origins
from e2cam.sharding.search import Finished

_Item = TypeVar("_Item")
_TWO_MODELS = (
    "To keep their replies apart, run those shards again with llm.tag=NAME, or merge into another "
    "cache_dir and out. If it is the same model, add same_model=true."
)


def merge_origins(folders: Sequence[Path], targets: Sequence[Path], same_model: bool) -> None:
    found: Origins = {}
    for folder in folders:
        found = joined(read_origins(folder), found, folder, same_model, _TWO_MODELS)
    for target in targets:  # so that none is written unless all can be
        joined(read_origins(target), found, target, same_model, _TWO_MODELS)
    for target in targets:
        add_origins(target, found, same_model, _TWO_MODELS)


def merge_calls(folders: Sequence[Path], cache_dir: Path) -> None:
    with closing(store.CallStore(cache_dir)) as calls:
        added = sum(calls.absorb(f) for f in folders if (f / store.FILE_NAME).exists())
    say(f"{len(folders):,} shards added {added:,} calls to the store in {cache_dir}.")


def refuse_to_lose_labels(out: Path, merged: Iterable[Label]) -> None:
    if not (out / label_file.FILE_NAME).exists():
        return
    old, new = _extents(label_file.read_labels(out)), _extents(merged)
    if lost := sum(key not in new or any(map(gt, old[key], new[key])) for key in old):
        raise E2camError(
            f"{out} holds {lost:,} label(s) that the shards do not, or hold with fewer runs, and "
            "that a merge would overwrite. Choose another out=DIR."
        )


def _extents(labels: Iterable[Label]) -> dict[int, tuple[float, int]]:
    """Of each finished label, the calls that it was allowed and the agents that it measured."""
    return {
        hash((label.key, label.inputs, label.conditions)): (
            label.allowance or inf,
            sum(isinstance(part, str) for part in label.without),
        )
        for label in labels
        if not label.failure
    }


def in_order(shards: Finished, parts: Mapping[Path, Iterable[_Item]]) -> Iterator[_Item]:
    """A shard's file may end with labels from a higher `limit`. Those have no place."""
    placed = (zip(file.places, parts[folder], strict=False) for folder, file in shards.items())
    return (item for _, item in heapq.merge(*placed, key=itemgetter(0)))


def total(counts: Iterable[Mapping[str, int]]) -> dict[str, int]:
    found = Counter[str]()
    for count in counts:
        found.update(count)
    return dict(found)

"""Finds the shards of one job, joins their calls, labels and records, and never loses any."""

import heapq
from collections import Counter, defaultdict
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
from e2cam.llm.origins import add_origins, joined, read_origins
from e2cam.sharding.shard import Shard, shard_folders
from e2cam.sharding.shard_file import FILE_NAME, ShardFile

Finished = dict[Path, ShardFile]  # by folder, in the order of the shards
_Item = TypeVar("_Item")
_TWO_MODELS = (
    "To keep their replies apart, run those shards again with llm.tag=NAME, or merge into another "
    "cache_dir and out. If it is the same model, add same_model=true."
)


def find_folders(paths: Sequence[Path]) -> list[Path]:
    """Each path is a shard's folder, or holds some."""
    found: dict[Path, Path] = {}
    for path in paths:
        if not path.is_dir():
            raise E2camError(f"There is no folder {path}. Check the path.")
        is_shard = (path / FILE_NAME).exists() or Shard.named(path.name)
        if not (folders := [path] if is_shard else shard_folders(path)):
            jobs = [str(job) for job in sorted(path.iterdir()) if shard_folders(job)]
            raise E2camError(
                f"{path} holds the shards of a sweep. Merge each job apart: {', '.join(jobs)}."
                if jobs
                else f"{path} holds no shard. Give the `out` of a command that had shards=N."
            )
        found |= {folder.resolve(): folder for folder in folders}
    return list(found.values())


def read_whole_job(folders: Sequence[Path]) -> Finished:
    """Refuses a set of shards that would not add up to a single run."""
    files = {folder: ShardFile.read(folder) for folder in folders}
    shards = {f: file.shard if file else Shard.named(f.name) for f, file in files.items()}
    known = {folder: shard for folder, shard in shards.items() if shard}
    _refuse_other_splits(known)
    present = set(known.values())
    wanted = [Shard(index, count) for count in {s.count for s in present} for index in range(count)]
    gaps: dict[str, Sequence[object]] = {
        "Missing": [shard.name for shard in wanted if shard not in present],
        "Unfinished, or changed since they finished": [f for f in files if not files[f]],
    }
    if problems := [f"{problem}: {_listed(names)}." for problem, names in gaps.items() if names]:
        raise E2camError(
            f"{' '.join(problems)} Run the same command again for these shards, or copy their "
            "whole folders here. To keep only the calls so far, add calls_only=true."
        )
    finished = {f: file for f in sorted(known, key=known.__getitem__) if (file := files[f])}
    _refuse_other_jobs(finished)
    return finished


def _refuse_other_splits(shards: dict[Path, Shard]) -> None:
    by_count, by_shard = defaultdict(list), defaultdict(list)
    for folder, shard in shards.items():
        by_count[shard.count].append(folder)
        by_shard[shard].append(folder)
    if len(by_count) > 1:
        splits = "; ".join(f"shards={n}: {_listed(folders)}" for n, folders in by_count.items())
        raise E2camError(f"These belong to different splits ({splits}). List those of one.")
    for shard, folders in by_shard.items():
        if len(folders) > 1:
            raise E2camError(f"{shard.name} is there twice: {_listed(folders)}. List only one.")


def _refuse_other_jobs(finished: Finished) -> None:
    (first_folder, first), *others = finished.items()
    expected, by_difference = {"command": first.command, **first.job}, defaultdict(list)
    for folder, file in others:
        job = {"command": file.command, **file.job}
        keys = [key for key in job if expected.get(key, job[key]) != job[key]]
        if difference := ", ".join(f"{k}={job[k]} (not {expected[k]})" for k in keys[:4]):
            by_difference[difference].append(folder)
    if by_difference:
        found = " ".join(f"{_listed(f)}: {text}." for text, f in by_difference.items())
        raise E2camError(
            f"Some shards were not made as {first_folder} was. {found} Run every shard with the "
            "same settings and files."
        )


def _listed(names: Iterable[object]) -> str:
    return ", ".join(map(str, names))


def merge_origins(folders: Sequence[Path], targets: Sequence[Path], same_model: bool) -> None:
    names = dict.fromkeys(name for folder in folders for name in read_origins(folder))
    # All are joined first, so that none is written unless all can be.
    found = {n: joined([*folders, *targets], n, [], same_model, _TWO_MODELS) for n in names}
    for target in targets:
        for name, origins in found.items():
            add_origins(target, name, origins, same_model, _TWO_MODELS)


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

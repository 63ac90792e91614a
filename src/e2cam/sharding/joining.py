"""Finds the shards of one job, joins their calls, labels and records, and never loses any."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import product
from math import inf
from operator import gt, itemgetter
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel

from e2cam.errors import E2camError
from e2cam.evaluation import records
from e2cam.io.console import say
from e2cam.io.files import read_card
from e2cam.labeling import label_file
from e2cam.labeling.label_file import read_labels, write_labels
from e2cam.labeling.labels import Label
from e2cam.labeling.summary import SUMMARY_FORMAT, LabelSummary, summarise, write_summary
from e2cam.llm import store
from e2cam.llm.origins import add_origins, joined, read_origins
from e2cam.sharding.shard import Shard, shard_folders
from e2cam.sharding.shard_file import FILE_NAME, FIX, EvaluationInputs, ShardFile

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
    named = {f: file.shard if file else Shard.named(f.name) for f, file in files.items()}
    shards = {folder: shard for folder, shard in named.items() if shard}
    counts = _grouped({folder: shard.count for folder, shard in shards.items()})
    if len(counts) > 1:
        splits = "; ".join(f"shards={count}: {_listed(own)}" for count, own in counts.items())
        raise E2camError(f"These belong to different splits ({splits}). List those of one.")
    for shard, own in (present := _grouped(shards)).items():
        if len(own) > 1:
            raise E2camError(f"{shard.name} is there twice: {_listed(own)}. List only one.")
    wanted = (Shard(index, count) for count in counts for index in range(count))
    gaps: dict[str, Sequence[object]] = {
        "Missing": [shard.name for shard in wanted if shard not in present],
        "Unfinished, or changed since they finished": [f for f in files if not files[f]],
    }
    if problems := [f"{problem}: {_listed(names)}." for problem, names in gaps.items() if names]:
        raise E2camError(
            f"{' '.join(problems)} Run the same command again for these shards, or copy their "
            "whole folders here. To keep only the calls so far, add calls_only=true."
        )
    finished = {f: file for f in sorted(shards, key=shards.__getitem__) if (file := files[f])}
    first = next(iter(finished))
    differences = _grouped({f: file.unlike(finished[first]) for f, file in finished.items()})
    if found := " ".join(f"{_listed(own)}: {text}." for text, own in differences.items() if text):
        raise E2camError(
            f"Some shards were not made as {first} was. {found} Run every shard with the same "
            "settings and files."
        )
    return finished


def merge_calls(
    folders: Sequence[Path], cache_dir: Path, same_model: bool, *label_folders: Path
) -> None:
    """Into the call store. It and the folders remember which servers gave the replies."""
    targets, rule = (cache_dir, *label_folders), (same_model, _TWO_MODELS)
    names = dict.fromkeys(name for folder in folders for name in read_origins(folder))
    # All are joined first, so that none is written unless all can be.
    origins = {name: joined([*folders, *targets], name, [], *rule) for name in names}
    for target, name in product(targets, origins):
        add_origins(target, name, origins[name], *rule)
    with closing(store.CallStore(cache_dir)) as calls:
        added = sum(calls.absorb(f) for f in folders if (f / store.FILE_NAME).exists())
    say(f"{len(folders):,} shards added {added:,} calls to the store in {cache_dir}.")


def merge_labels(shards: Finished, out: Path) -> tuple[Sequence[Label], LabelSummary]:
    parts = [read_labels(folder) for folder in shards]
    summaries = (read_card(f / "summary.json", _Spending, SUMMARY_FORMAT, FIX) for f in shards)
    spent = _total(summary.spent for summary in summaries)
    if (out / label_file.FILE_NAME).exists():
        old, new = _extents(read_labels(out)), _extents(_in_order(shards, parts))
        if lost := sum(key not in new or any(map(gt, old[key], new[key])) for key in old):
            raise E2camError(
                f"{out} holds {lost:,} label(s) that the shards do not, or hold with fewer runs, "
                "and that a merge would overwrite. Choose another out=DIR."
            )
    write_labels(out, _in_order(shards, parts))
    labels = read_labels(out)
    write_summary(out, summary := summarise(labels), spent)
    return labels, summary


def merged_evaluation(shards: Finished) -> tuple[EvaluationInputs, list[records.Record]]:
    parts = [file.evaluation for file in shards.values() if file.evaluation]
    agents = max(part.setting.agents for part in parts)  # a designer's teams differ in size
    whole = parts[0].model_copy()
    whole.setting = replace(whole.setting, agents=agents)
    whole.tasks = [task for part in parts for task in part.tasks]
    whole.spent = _total(part.spent for part in parts)
    found = [records.read_records(folder / records.FILE_NAME) for folder in shards]
    return whole, list(_in_order(shards, found))


class _Spending(BaseModel):
    spent: dict[str, int]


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


def _in_order(shards: Finished, parts: Iterable[Iterable[_Item]]) -> Iterator[_Item]:
    """A shard's file may end with labels from a higher `limit`. Those have no place."""
    placed = map(zip, (file.places for file in shards.values()), parts)
    return (item for _, item in heapq.merge(*placed, key=itemgetter(0)))


def _total(counts: Iterable[Mapping[str, int]]) -> dict[str, int]:
    found = Counter[str]()
    for count in counts:
        found.update(count)
    return dict(found)


def _grouped(values: Mapping[Path, _Item]) -> dict[_Item, list[Path]]:
    groups = defaultdict(list)
    for folder, value in values.items():
        groups[value].append(folder)
    return groups


def _listed(names: Iterable[object]) -> str:
    return ", ".join(map(str, names))

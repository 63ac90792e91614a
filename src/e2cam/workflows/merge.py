"""Joining the shards of a labelling or an evaluation."""

import json
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from e2cam.errors import E2camError
from e2cam.evaluation import records
from e2cam.io.console import say
from e2cam.io.files import check_format, read_text, write_atomically
from e2cam.io.locks import exclusive
from e2cam.labeling import label_file
from e2cam.labeling.summary import SUMMARY_FORMAT, summarise, write_summary
from e2cam.settings import Paths, UserPath
from e2cam.sharding.joining import (
    Finished,
    find_folders,
    in_order,
    merge_calls,
    merge_origins,
    read_whole_job,
    refuse_to_lose_labels,
    total,
)
from e2cam.workflows.command import CommandSettings, Result, read_record
from e2cam.workflows.label import show_labels
from e2cam.workflows.session import CACHE_DIR
from e2cam.workflows.tracking import WandbSettings, tracked


class MergeSettings(CommandSettings):
    command = "merge"

    shards: Paths  # the `out` of a sharded job, or a list of folders; with no `out` they join there
    cache_dir: UserPath = CACHE_DIR  # the call store that gets the shards' calls
    calls_only: bool = False  # join only the call stores, of any shards, finished or not
    same_model: bool = False  # true: the shards' servers differ, but held the same model
    wandb: WandbSettings = WandbSettings()  # for an evaluation


def run(settings: MergeSettings) -> Result:
    folders = find_folders(settings.shards)
    with ExitStack() as locks:
        for folder in folders:
            locks.enter_context(exclusive(folder, "Merge when it has finished."))
        if settings.calls_only:
            merge_origins(folders, [settings.cache_dir], settings.same_model)
            merge_calls(folders, settings.cache_dir)
            return Result()
        shards, out = read_whole_job(folders), _out(settings, folders)
        locks.enter_context(exclusive(out))
        # Earlier results of an evaluation move aside, while labels are resumed.
        is_resumed = any(file.command == "label" for file in shards.values())
        merge_origins(folders, [settings.cache_dir, *[out] * is_resumed], settings.same_model)
        merge_calls(folders, settings.cache_dir)
        first_folder, first = next(iter(shards.items()))
        run_file = f"{first.command}.yaml"
        run_record = read_record(first_folder / run_file)
        run_record["config"]["shard"] = None
        if first.command == "label":
            _merge_labels(shards, out)
        else:
            _merge_evaluation(shards, out, settings.wandb, run_record["config"])
        write_atomically(out / run_file, yaml.safe_dump(run_record, sort_keys=False))
        settings.record(out)
    if failed := ", ".join(str(folder) for folder, file in shards.items() if file.failures):
        say(f"Some tasks failed. They are in {failed}. Run those again, and then merge again.")
    return Result(out, failures=[failure for file in shards.values() for failure in file.failures])


def _out(settings: MergeSettings, folders: Sequence[Path]) -> Path:
    parents = {folder.parent for folder in folders}
    if settings.out is None and len(parents) > 1:
        raise E2camError("The shards lie in several folders. Say where they join, with out=DIR.")
    out = settings.out or parents.pop()
    if out.resolve() in {folder.resolve() for folder in folders}:
        raise E2camError(f"{out} is one of the shards. Choose another out=DIR.")
    return out


def _merge_labels(shards: Finished, out: Path) -> None:
    parts = {folder: label_file.read_labels(folder) for folder in shards}
    spent = total(map(_spent, shards))
    refuse_to_lose_labels(out, in_order(shards, parts))
    label_file.write_labels(out, in_order(shards, parts))
    labels, first = label_file.read_labels(out), next(iter(shards.values()))
    write_summary(out, summary := summarise(labels), spent)
    show_labels(labels, summary, first.ranking, out)


def _merge_evaluation(
    shards: Finished, out: Path, wandb: WandbSettings, config: dict[str, Any]
) -> None:
    # Loads matplotlib, which labels do not need.
    from e2cam.workflows.evaluate import write_results

    parts = [file.evaluation for file in shards.values() if file.evaluation]
    agents = max(part.setting.agents for part in parts)  # a designer's teams differ in size
    whole = parts[0].model_copy(
        update={
            "setting": replace(parts[0].setting, agents=agents),
            "tasks": [task for part in parts for task in part.tasks],
            "spent": total(part.spent for part in parts),
        }
    )
    found = {folder: records.read_records(folder / records.FILE_NAME) for folder in shards}
    runs = (read_record(folder / "evaluate.yaml") for folder in shards)
    notes = dict.fromkeys(note for run in runs for note in run.get("notes", ()))
    with tracked(wandb, "evaluate", out, config) as tracker:
        write_results(out, whole, list(in_order(shards, found)), tracker, None, list(notes))


def _spent(folder: Path) -> dict[str, int]:
    with suppress(ValueError):
        if isinstance(summary := json.loads(read_text(path := folder / "summary.json")), dict):
            check_format(summary.get("format"), SUMMARY_FORMAT, path)
            return dict(summary["spent"])
    raise E2camError(f"{folder}/summary.json is damaged. Run its command again: it sends no call.")

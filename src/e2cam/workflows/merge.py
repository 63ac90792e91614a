"""Joining the shards of a labelling or an evaluation."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import yaml

from e2cam.errors import E2camError
from e2cam.io.console import say
from e2cam.io.files import write_atomically
from e2cam.io.locks import exclusive
from e2cam.settings import Paths, UserPath
from e2cam.sharding import joining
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
    folders = joining.find_folders(settings.shards)
    with ExitStack() as locks:
        for folder in folders:
            locks.enter_context(exclusive(folder, "Merge when it has finished."))
        if settings.calls_only:
            joining.merge_calls(folders, settings.cache_dir, settings.same_model)
            return Result()
        shards, out = joining.read_whole_job(folders), _out(settings, folders)
        locks.enter_context(exclusive(out))
        first = next(iter(shards.values()))
        runs = [read_record(folder / f"{first.command}.yaml") for folder in shards]
        runs[0]["config"]["shard"] = None
        # Labels are resumed, so `out` must know their model. An evaluation's results move aside.
        if first.command == "label":
            joining.merge_calls(folders, settings.cache_dir, settings.same_model, out)
            show_labels(*joining.merge_labels(shards, out), first.ranking, out)
        else:
            from e2cam.workflows.evaluate import write_results  # which loads matplotlib

            joining.merge_calls(folders, settings.cache_dir, settings.same_model)
            inputs, records = joining.merged_evaluation(shards)
            notes = list(dict.fromkeys(note for run in runs for note in run.get("notes", ())))
            with tracked(settings.wandb, "evaluate", out, runs[0]["config"]) as tracker:
                write_results(out, inputs, records, tracker, None, notes)
        write_atomically(out / f"{first.command}.yaml", yaml.safe_dump(runs[0], sort_keys=False))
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

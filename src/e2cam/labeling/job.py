"""A labelling job over many tasks, which resumes from its output folder."""

import asyncio
import logging
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import compress, starmap
from pathlib import Path
from typing import Any, Literal

from e2cam.errors import E2camError
from e2cam.io.files import write_atomically
from e2cam.labeling.label_file import FILE_NAME, LabelFile, LazyLabels, Place, append_label, line_of
from e2cam.labeling.labeler import JUDGES, Labeler
from e2cam.labeling.labels import Label, LabelProtocol
from e2cam.runtime.concurrency import for_each, width_to_fill
from e2cam.runtime.run import Case
from e2cam.runtime.runner import Runner

_Key = tuple[str, str, str]
_State = Literal["failed", "partial", "complete"]
_FIX = "Choose another out=DIR. Calls that are unchanged come from the call store."
_SAME_JUDGE = " If only its code changed, not its verdicts, keep its version with e2cam.versioned."
_log = logging.getLogger(__name__)


class LabelJob:
    """Construction only reads, and refuses a folder whose labels would not match the new ones."""

    def __init__(self, labeler: Labeler, cases: Sequence[Case], folder: Path) -> None:
        self._labeler, self._folder, self.finished = labeler, folder, 0
        self._places: dict[_Key, Place] = {}
        self._found: dict[_Key, _State] = {}  # as the job began
        inputs = [(blank.key, blank.inputs) for blank in starmap(labeler.blank, cases)]
        if (folder / FILE_NAME).exists():
            self._scan(dict(inputs))
        self._keys = [key for key, _ in inputs]
        self.pending = list(compress(cases, (self._found.get(k) != "complete" for k in self._keys)))

    def stored(self) -> Sequence[Label]:
        """The labels of a job with nothing pending, as `run` would return them."""
        if not self._keys:  # a shard may get no task, and then has no file
            return []
        file = LabelFile(self._folder)
        return LazyLabels(len(self._keys), lambda i: self._derived_again(file, self._keys[i]))

    async def run(self, runner: Runner) -> Sequence[Label]:
        """Label what is missing or failed, and return the labels of this job's cases."""
        folder, places, keys = self._folder, self._places, self._keys
        unsaved, last = dict[_Key, Label](), max(places.values(), default=Place(0, 0))

        def append(label: Label) -> None:
            nonlocal last
            places[label.key] = last = append_label(folder, label, last)

        async def label_one(case: Case) -> None:
            label = await self._labeler.label(*case, runner)
            self.finished += 1
            if label.failure and self._found.get(label.key) == "partial":
                unsaved[label.key] = label  # what was measured before still holds
            else:  # in a thread, so that the disk stalls no call
                await asyncio.wrap_future(writer.submit(append, label))

        ready = min((self._labeler.runs_at_once(team) for _, team in self.pending), default=1)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / FILE_NAME).touch()
        with ThreadPoolExecutor(1, thread_name_prefix="labels") as writer:
            await for_each(self.pending, label_one, width_to_fill(runner.llm, ready))
        write_atomically(folder / FILE_NAME, self._in_order())
        file = LabelFile(folder)
        return LazyLabels(len(keys), lambda i: unsaved.get(keys[i]) or file.label(places[keys[i]]))

    def _derived_again(self, file: LabelFile, key: _Key) -> Label:
        label = file.label(self._places[key])
        return self._labeler.derived(label, label.read_team())

    def _in_order(self) -> Iterator[bytes]:
        """In task order, followed by any labels of other tasks. Notes where each line goes."""
        file, start = LabelFile(self._folder), 0
        for key in dict.fromkeys([*self._keys, *self._places]):
            if self._found.get(key) == "complete":
                line = line_of(self._derived_again(file, key))
            else:
                line = file.line(self._places[key])
            self._places[key] = Place(start, len(line) - 1)
            start += len(line)
            yield line

    def _scan(self, inputs: dict[_Key, str]) -> None:
        folder, tasks = self._folder, {key[:2] for key in inputs}
        for label, place in LabelFile(folder).scan():
            if changes := _changes(label.conditions, self._labeler.conditions):
                hint = _SAME_JUDGE if changes.startswith(JUDGES) else ""
                raise E2camError(f"{folder} holds labels made with {changes}. {_FIX}{hint}")
            if inputs.get(label.key, label.inputs) != label.inputs:
                raise E2camError(
                    f"Task {label.task_id} or its prompts have changed since the labels in "
                    f"{folder} were made. {_FIX}"
                )
            # An edited team file gives new graph ids, which would sit unnoticed beside the old.
            if label.key[:2] in tasks and label.key not in inputs:
                raise E2camError(
                    f"{folder} holds labels of another team for task {label.task_id}. {_FIX}"
                )
            self._places[label.key] = place
            lacking: _State = "failed" if label.failure else "partial"
            self._found[label.key] = "complete" if self._labeler.is_complete(label) else lacking
        if others := len(self._places.keys() - inputs.keys()):
            _log.warning("%s also holds %d label(s) of other tasks, which stay.", folder, others)


def _changes(old: LabelProtocol, new: LabelProtocol) -> str:
    def flat(conditions: LabelProtocol) -> dict[str, Any]:
        plain = conditions.model_dump(exclude={"sampling", "options"})
        return dict.fromkeys(JUDGES) | plain | vars(conditions.sampling) | dict(conditions.options)

    before, now = flat(old), flat(new)
    shared = (key for key in now if key in before)
    return ", ".join(f"{k}={before[k]} (now {now[k]})" for k in shared if before[k] != now[k])

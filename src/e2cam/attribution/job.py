"""A labelling job over many tasks, which resumes from its output folder."""

import asyncio
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

from e2cam.attribution.label_file import FILE_NAME, append_label, read_labels, write_labels
from e2cam.attribution.labels import Conditions, Label
from e2cam.attribution.paper import PaperLabeler
from e2cam.errors import E2camError
from e2cam.graph.team import Team
from e2cam.runtime.concurrency import for_each, width_to_fill
from e2cam.runtime.executor import Case
from e2cam.runtime.forecast import CallCounter
from e2cam.runtime.runner import Runner
from e2cam.tasks.task import Task

_log = logging.getLogger(__name__)


class Labeler(Protocol):
    @property
    def dataset(self) -> str: ...

    @property
    def conditions(self) -> Conditions: ...

    def blank(self, task: Task, team: Team) -> Label:
        """The label with all that is known before any call."""

    def is_complete(self, label: Label) -> bool:
        """Whether a stored label holds every outcome that this labeler needs."""

    def derived_again(self, label: Label) -> Label:
        """A complete label under this labeler's options that need no call."""

    async def label(self, task: Task, team: Team, runner: Runner) -> Label: ...


class LabelJob:
    """Construction only reads, and refuses a folder whose labels would not match the new ones."""

    def __init__(self, labeler: Labeler, cases: Sequence[Case], folder: Path) -> None:
        self._labeler, self._folder = labeler, folder
        stored = read_labels(folder) if (folder / FILE_NAME).exists() else []
        self._labels = {label.key: label for label in stored}
        blanks = [labeler.blank(task, team) for task, team in cases]
        self._keys = [blank.key for blank in blanks]
        self._refuse_to_mix(blanks)
        if others := len(self._labels.keys() - self._keys):
            _log.warning("%s also holds %d label(s) of other tasks, which stay.", folder, others)
        self.finished = 0
        self.pending = [
            case
            for case, key in zip(cases, self._keys, strict=True)
            if key not in self._labels or not labeler.is_complete(self._labels[key])
        ]

    def stored(self) -> list[Label]:
        """The labels of a job with nothing pending, as `run` would return them."""
        self._derive_stored_again()
        return [self._labels[key] for key in self._keys]

    async def run(self, runner: Runner) -> list[Label]:
        """Label what is missing or failed, and return the labels of this job's cases."""
        self._rewrite()  # drops a half-written line, which the next append would join
        appending = asyncio.Lock()

        async def label_one(case: Case) -> None:
            label = await self._labeler.label(*case, runner)
            results[label.key] = label
            self.finished += 1
            if label.failure and label.key in self._labels and not self._labels[label.key].failure:
                return  # what was measured before still holds
            self._labels[label.key] = label
            async with appending:
                await asyncio.to_thread(append_label, self._folder, label)

        self._derive_stored_again()
        results = dict(self._labels)
        width = width_to_fill(runner.llm.concurrency, self._labeler.conditions.repetitions)
        await for_each(self.pending, label_one, width)
        self._rewrite()
        return [results[key] for key in self._keys]

    def _derive_stored_again(self) -> None:
        for key, label in self._labels.items():
            if self._labeler.is_complete(label):
                self._labels[key] = self._labeler.derived_again(label)

    def _rewrite(self) -> None:
        """In task order, followed by any labels of tasks outside this job."""
        keys = dict.fromkeys([*self._keys, *self._labels])
        write_labels(self._folder, (self._labels[key] for key in keys if key in self._labels))

    def _refuse_to_mix(self, blanks: Sequence[Label]) -> None:
        fix = "Choose another out=DIR. Calls that are unchanged come from the call store."
        for stored in self._labels.values():
            if changes := _changes(stored.conditions, self._labeler.conditions):
                raise E2camError(f"{self._folder} holds labels made with {changes}. {fix}")
        for blank in blanks:
            if self._labels.get(blank.key, blank).inputs != blank.inputs:
                raise E2camError(
                    f"Task {blank.task_id} or its prompts have changed since the labels in "
                    f"{self._folder} were made. {fix}"
                )
        # An edited team file gives new graph ids, which would sit unnoticed beside the old ones.
        keys = set(self._keys)
        tasks = {key[:2] for key in keys}
        for stored in self._labels.values():
            if stored.key[:2] in tasks and stored.key not in keys:
                raise E2camError(
                    f"{self._folder} holds labels of another team for task {stored.task_id}. {fix}"
                )


async def cases_within(labeler: PaperLabeler, cases: Sequence[Case], max_calls: int) -> list[Case]:
    """The leading cases that cost at most `max_calls`, whatever the store already holds."""
    counter = CallCounter(labeler.conditions.llm, None)
    for index, case in enumerate(cases):
        await counter.add(labeler.runs(*case), labeler.conditions.sampling)
        if counter.distinct <= max_calls:
            continue
        if index == 0:
            raise E2camError(
                f"max_calls={max_calls} is too few: the first graph takes {counter.distinct}. "
                "Raise it, or lower the cost with labeler.paired=true or labeler.repetitions."
            )
        return list(cases[:index])
    return list(cases)


def _changes(old: Conditions, new: Conditions) -> str:
    def flat(conditions: Conditions) -> dict[str, Any]:
        plain = conditions.model_dump(exclude={"sampling", "options"})
        return plain | vars(conditions.sampling) | dict(conditions.options)

    before, now = flat(old), flat(new)
    shared = (key for key in now if key in before)
    return ", ".join(f"{k}={before[k]} (now {now[k]})" for k in shared if before[k] != now[k])

"""A labelling job over many tasks, which resumes from its output folder."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple, Self

from e2cam.errors import E2camError
from e2cam.graph.team import Team
from e2cam.graph.team_file import graph_id, team_to_dict
from e2cam.io.files import write_atomically
from e2cam.labeling.label_file import FILE_NAME, Appender, LabelFile, LazyLabels, Place, line_of
from e2cam.labeling.labels import Failure, Label, LabelProtocol
from e2cam.llm.backend import CallFailedError
from e2cam.runtime.concurrency import for_each, width_to_fill
from e2cam.runtime.executor import Case
from e2cam.runtime.run import RunSpec
from e2cam.runtime.runner import Runner
from e2cam.tasks.grading.grader import GRADER_VERSION
from e2cam.tasks.task import Task

_Key = tuple[str, str, str]
_FIX = "Choose another out=DIR. Calls that are unchanged come from the call store."
_JUDGES = ("grader", "same_answer")
_SAME_JUDGE = " If only its code changed, not its verdicts, keep its version with e2cam.versioned."
_log = logging.getLogger(__name__)


class Labeler(ABC):
    dataset: str
    conditions: LabelProtocol

    def runs_at_once(self, team: Team) -> int:
        """The fewest that one graph has ready, which sets how many graphs are worked on."""
        # Paired runs begin with the same calls, so only their repetitions are sure to be ready.
        variants = 1 if self.conditions.paired else 1 + len(team.edges)
        return self.conditions.repetitions * variants

    def blank(self, task: Task, team: Team) -> Label:
        """The label with all that is known before any call."""
        return Label(
            task_id=task.id,
            graph_id=graph_id(team),
            status="ok",
            dataset=self.dataset,
            question=task.statement,
            team=team_to_dict(team),
            conditions=self.conditions,
            grader=GRADER_VERSION,
            **self._own_fields(task, team),
        )

    def is_complete(self, label: Label) -> bool:
        """Whether a stored label holds every outcome that this labeler needs."""
        return label.status == "ok" and label.grader >= GRADER_VERSION

    def derived_again(self, label: Label) -> Label:
        """A complete label under this labeler's options that need no call."""
        return label

    async def label(self, task: Task, team: Team, runner: Runner) -> Label:
        blank = self.blank(task, team)
        try:
            runner = await runner.judging_by(self._reference(task, team))
            label = await self._fill(blank, task, team, runner)
        except CallFailedError as error:
            return blank.model_copy(update={"status": "failed", "failure": Failure.of(error)})
        return label.model_copy(update={"reference": runner.reference})

    def _reference(self, task: Task, team: Team) -> RunSpec:
        """The first intact run, unless seeds are not paired: then that would be favoured."""
        return self._spec(task, team, 0 if self.conditions.paired else -1)

    def _spec(self, task: Task, team: Team, repetition: int) -> RunSpec:
        apart = () if self.conditions.paired else (graph_id(team),)
        return RunSpec(team, task, ("label", self.conditions.seed, repetition, *apart))

    @abstractmethod
    def within(self, cases: Sequence[Case], max_calls: int) -> tuple[Self, Sequence[Case]]:
        """A labeler, and the leading cases that it labels for `max_calls`, stored ones included."""

    @abstractmethod
    def most_calls(self, task: Task, team: Team) -> int: ...

    @abstractmethod
    def _own_fields(self, task: Task, team: Team) -> dict[str, Any]: ...

    @abstractmethod
    async def _fill(self, label: Label, task: Task, team: Team, runner: Runner) -> Label: ...


class _Line(NamedTuple):
    place: Place
    failed: bool
    reused: bool  # complete before this job began


class LabelJob:
    """Construction only reads, and refuses a folder whose labels would not match the new ones."""

    def __init__(self, labeler: Labeler, cases: Sequence[Case], folder: Path) -> None:
        self._labeler, self._folder = labeler, folder
        self._keys, inputs = list[_Key](), dict[_Key, str]()
        for case in cases:
            blank = labeler.blank(*case)
            self._keys.append(key := blank.key)
            inputs[key] = blank.inputs
        self._lines = self._scan(inputs) if (folder / FILE_NAME).exists() else {}
        if others := len(self._lines.keys() - inputs.keys()):
            _log.warning("%s also holds %d label(s) of other tasks, which stay.", folder, others)
        self.finished = 0
        self.pending = [
            case
            for case, key in zip(cases, self._keys, strict=True)
            if key not in self._lines or not self._lines[key].reused
        ]

    def stored(self) -> Sequence[Label]:
        """The labels of a job with nothing pending, as `run` would return them."""
        if not self._keys:  # a shard may get no task, and then has no file
            return []
        file, places = LabelFile(self._folder), [self._lines[key].place for key in self._keys]
        return LazyLabels(len(places), lambda i: self._labeler.derived_again(file.label(places[i])))

    async def run(self, runner: Runner) -> Sequence[Label]:
        """Label what is missing or failed, and return the labels of this job's cases."""
        folder, lines = self._folder, self._lines
        unsaved: dict[_Key, Label] = {}

        async def label_one(case: Case) -> None:
            label = await self._labeler.label(*case, runner)
            self.finished += 1
            if label.failure and label.key in lines and not lines[label.key].failed:
                unsaved[label.key] = label  # what was measured before still holds
                return
            place = await appender.append(label)
            lines[label.key] = _Line(place, bool(label.failure), reused=False)

        ready = min((self._labeler.runs_at_once(team) for _, team in self.pending), default=1)
        width = width_to_fill(runner.llm, ready)
        with closing(Appender(folder, (line.place for line in lines.values()))) as appender:
            await for_each(self.pending, label_one, width)
        write_atomically(folder / FILE_NAME, self._in_order())
        file, keys = LabelFile(folder), self._keys
        return LazyLabels(
            len(keys), lambda i: unsaved.get(keys[i]) or file.label(lines[keys[i]].place)
        )

    def _in_order(self) -> Iterator[bytes]:
        """In task order, followed by any labels of other tasks. Notes where each line goes."""
        file, start = LabelFile(self._folder), 0
        for key in dict.fromkeys([*self._keys, *self._lines]):
            old = self._lines[key]
            if old.reused:
                line = line_of(self._labeler.derived_again(file.label(old.place)))
            else:
                line = file.line(old.place)
            self._lines[key] = old._replace(place=Place(start, len(line) - 1))
            start += len(line)
            yield line

    def _scan(self, inputs: dict[_Key, str]) -> dict[_Key, _Line]:
        folder, lines, tasks = self._folder, {}, {key[:2] for key in inputs}
        for label, place in LabelFile(folder).scan():
            if changes := _changes(label.conditions, self._labeler.conditions):
                hint = _SAME_JUDGE if changes.startswith(_JUDGES) else ""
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
            lines[label.key] = _Line(place, bool(label.failure), self._labeler.is_complete(label))
        return lines


def _changes(old: LabelProtocol, new: LabelProtocol) -> str:
    def flat(conditions: LabelProtocol) -> dict[str, Any]:
        plain = conditions.model_dump(exclude={"sampling", "options"})
        return dict.fromkeys(_JUDGES) | plain | vars(conditions.sampling) | dict(conditions.options)

    before, now = flat(old), flat(new)
    shared = (key for key in now if key in before)
    return ", ".join(f"{k}={before[k]} (now {now[k]})" for k in shared if before[k] != now[k])

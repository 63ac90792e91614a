"""A labeler whose labels name the user's judges."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from e2cam.errors import E2camError
from e2cam.graph.team import Team
from e2cam.hashing import digest
from e2cam.labeling.e2.team_labeler import TeamLabeler
from e2cam.labeling.label_file import FILE_NAME, LabelFile
from e2cam.labeling.labels import Label, LabelProtocol
from e2cam.runtime.judging import Judges
from e2cam.runtime.runner import Runner
from e2cam.tasks.task import Task


@dataclass(frozen=True)
class JudgedLabeler:
    """With no judges, its labels are those of `inner`."""

    inner: TeamLabeler
    judges: Judges

    @cached_property
    def conditions(self) -> LabelProtocol:
        options = (*self.inner.conditions.options, *self.judges.names.items())
        return self.inner.conditions.model_copy(update={"options": options})

    @property
    def runs_at_once(self) -> int:
        return self.inner.runs_at_once

    def blank(self, task: Task, team: Team) -> Label:
        return self._signed(self.inner.blank(task, team))

    def is_complete(self, label: Label) -> bool:
        return self.inner.is_complete(label)

    def derived_again(self, label: Label) -> Label:
        return self.inner.derived_again(label)

    async def label(self, task: Task, team: Team, runner: Runner) -> Label:
        return self._signed(await self.inner.label(task, team, runner))

    def refuse_other_judges(self, folder: Path) -> None:
        """A folder's labels share their conditions, so the first speaks for all."""
        if not (folder / FILE_NAME).exists() or not (first := next(LabelFile(folder).scan(), None)):
            return
        stored = dict(first[0].conditions.options)
        for key in vars(self.judges):
            before, now = (names.get(key, "None") for names in (stored, self.judges.names))
            if before != now:
                raise E2camError(
                    f"{folder} holds labels made with {key}={before} (now {now}). Choose another "
                    "out: the agents' calls come from the call store. If it is only the function's "
                    "code that changed and not its verdicts, keep its version with e2cam.versioned."
                )

    def _signed(self, label: Label) -> Label:
        """`inputs` changes too, so that a command refuses to add its own labels to these."""
        if not self.judges.names:
            return label
        inputs = digest(label.inputs, self.judges.names)[:16]
        return label.model_copy(update={"conditions": self.conditions, "inputs": inputs})

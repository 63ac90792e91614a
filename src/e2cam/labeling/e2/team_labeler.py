"""What the labelers of teams have in common."""

from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from pathlib import Path
from typing import Self

from e2cam.errors import E2camError
from e2cam.graph.team import Team
from e2cam.graph.team_file import graph_id, team_to_dict
from e2cam.hashing import digest
from e2cam.labeling.label_file import FILE_NAME, LabelFile
from e2cam.labeling.labels import Failure, Label, LabelProtocol, LabelRules
from e2cam.llm.backend import CallFailedError
from e2cam.runtime.executor import Case
from e2cam.runtime.judging import Judges
from e2cam.runtime.prompts import wording_digest
from e2cam.runtime.run import RunSpec
from e2cam.runtime.runner import Runner
from e2cam.tasks.grading.grader import GRADER_VERSION
from e2cam.tasks.task import Task


@dataclass(frozen=True)
class TeamLabeler(ABC):
    dataset: str
    conditions: LabelProtocol
    rules: LabelRules = LabelRules()
    judges: Mapping[str, str] = field(default_factory=dict)  # the names of the user's own

    def runs_at_once(self, team: Team) -> int:
        # Paired runs begin with the same calls, so only their repetitions are sure to be ready.
        variants = 1 if self.conditions.paired else 1 + len(team.edges)
        return self.conditions.repetitions * variants

    def judged_by(self, judges: Judges, folder: Path) -> Self:
        """One whose labels name these judges. A folder of other judges' labels is refused."""
        # A folder's labels share their conditions, so the first speaks for all.
        if (folder / FILE_NAME).exists() and (first := next(LabelFile(folder).scan(), None)):
            _refuse_other_judges(folder, first[0], judges)
        options = (*self.conditions.options, *judges.names.items())
        conditions = self.conditions.model_copy(update={"options": options})
        return replace(self, conditions=conditions, judges=judges.names)

    def blank(self, task: Task, team: Team) -> Label:
        wording = wording_digest(task, team)
        return Label(
            task_id=task.id,
            graph_id=graph_id(team),
            status="ok",
            dataset=self.dataset,
            question=task.statement,
            kind=task.kind,
            team=team_to_dict(team),
            # With the judges, so that a command refuses to add its own labels to theirs.
            inputs=digest(wording, self.judges)[:16] if self.judges else wording,
            conditions=self.conditions,
            grader=GRADER_VERSION,
        )

    def is_complete(self, label: Label) -> bool:
        return label.status == "ok" and label.grader >= GRADER_VERSION

    def derived_again(self, label: Label) -> Label:
        return self.rules.fill(label, label.read_team())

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

    def within(self, cases: Sequence[Case], max_calls: int) -> tuple[Self, Sequence[Case]]:
        """A labeler, and the leading cases that it labels for `max_calls`, stored ones included."""
        costs = list(accumulate(self.most_calls(*case) for case in cases))
        if costs[0] > max_calls:
            raise E2camError(
                f"max_calls={max_calls} is too few: the first graph takes {costs[0]}. Raise it, or "
                "lower the cost with labeler.paired=true or labeler.repetitions."
            )
        return self, cases[: bisect_right(costs, max_calls)]

    @abstractmethod
    def most_calls(self, task: Task, team: Team) -> int: ...

    @abstractmethod
    async def _fill(self, label: Label, task: Task, team: Team, runner: Runner) -> Label: ...


def _refuse_other_judges(folder: Path, stored: Label, judges: Judges) -> None:
    for key in vars(judges):
        before = dict(stored.conditions.options).get(key, "None")
        if before != (now := judges.names.get(key, "None")):
            raise E2camError(
                f"{folder} holds labels made with {key}={before} (now {now}). Choose another "
                "out: the agents' calls come from the call store. If it is only the function's "
                "code that changed and not its verdicts, keep its version with e2cam.versioned."
            )

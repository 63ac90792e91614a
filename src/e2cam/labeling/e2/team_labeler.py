"""What the labelers of teams have in common."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from pathlib import Path
from typing import Any, Self

from e2cam.errors import E2camError
from e2cam.graph.team import Team
from e2cam.hashing import digest
from e2cam.labeling.job import Labeler
from e2cam.labeling.label_file import FILE_NAME, LabelFile
from e2cam.labeling.labels import Label, LabelProtocol, LabelRules
from e2cam.runtime.executor import Case
from e2cam.runtime.prompts import wording_digest
from e2cam.tasks.task import Task


@dataclass(frozen=True)
class TeamLabeler(Labeler):
    dataset: str
    conditions: LabelProtocol
    rules: LabelRules = LabelRules()
    judges: Mapping[str, str] = field(default_factory=dict)  # the names of the user's own

    def judged_by(self, judges: Mapping[str, str], folder: Path) -> Self:
        """One whose labels name these judges. A folder of other judges' labels is refused."""
        # A folder's labels share their conditions, so the first speaks for all.
        if (folder / FILE_NAME).exists() and (first := next(LabelFile(folder).scan(), None)):
            _refuse_other_judges(folder, first[0], judges)
        options = (*self.conditions.options, *judges.items())
        conditions = self.conditions.model_copy(update={"options": options})
        return replace(self, conditions=conditions, judges=judges)

    def _own_fields(self, task: Task, team: Team) -> dict[str, Any]:
        wording = wording_digest(task, team)
        # With the judges, so that a command refuses to add its own labels to theirs.
        inputs = digest(wording, self.judges)[:16] if self.judges else wording
        return {"kind": task.kind, "inputs": inputs}

    def derived_again(self, label: Label) -> Label:
        return self.rules.fill(label, label.read_team())

    def within(self, cases: Sequence[Case], max_calls: int) -> tuple[Self, Sequence[Case]]:
        costs = list(accumulate(self.most_calls(*case) for case in cases))
        if costs[0] > max_calls:
            raise E2camError(
                f"max_calls={max_calls} is too few: the first graph takes {costs[0]}. Raise it, or "
                "lower the cost with labeler.paired=true or labeler.repetitions."
            )
        return self, cases[: bisect_right(costs, max_calls)]


def _refuse_other_judges(folder: Path, stored: Label, judges: Mapping[str, str]) -> None:
    for key in ("grader", "same_answer"):
        before = dict(stored.conditions.options).get(key, "None")
        if before != (now := judges.get(key, "None")):
            raise E2camError(
                f"{folder} holds labels made with {key}={before} (now {now}). Choose another "
                "out: the agents' calls come from the call store. If it is only the function's "
                "code that changed and not its verdicts, keep its version with e2cam.versioned."
            )

"""A labeler whose labels name the user's judges, and class free-text answers as they do."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from e2cam.errors import E2camError
from e2cam.graph.team import Team
from e2cam.hashing import digest
from e2cam.labeling.e2.team_labeler import TeamLabeler
from e2cam.labeling.label_file import FILE_NAME, LabelFile
from e2cam.labeling.labels import Failure, Label, LabelProtocol
from e2cam.labeling.utility import JointRuns, Measurements
from e2cam.llm.backend import CallFailedError
from e2cam.runtime.judging import JudgedGrader, Judges
from e2cam.runtime.runner import Outcome, Runner
from e2cam.tasks.task import Task


@dataclass(frozen=True)
class JudgedLabeler:
    """With no judges, its labels are those of `inner`."""

    inner: TeamLabeler
    judges: Judges

    @property
    def dataset(self) -> str:
        return self.inner.dataset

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
        label, grader = await self.inner.label(task, team, runner), runner.grader
        # Classes cost a verdict for each pair of answers, and only the paper's entropy reads them.
        needs_classes = not label.failure and label.utility_rule is not None
        if needs_classes and isinstance(grader, JudgedGrader) and grader.compares(task):
            measured = label.measurements()
            try:
                classes = await _classes(task, _outcomes(measured), grader)
                label = self.inner.rules.fill(label, _classed(measured, classes))
            except CallFailedError as error:
                failed = {"status": "failed", "failure": Failure.of(error)}
                label = self.inner.blank(task, team).model_copy(update=failed)
        return self._signed(label)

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


async def _classes(task: Task, outcomes: Iterable[Outcome], grader: JudgedGrader) -> dict[str, str]:
    """Each answer joins the first class whose first member it matches.

    Answers are taken in sorted order, so even a test that is not transitive gives the same classes
    whichever call finished first.
    """
    classes: dict[str, str] = {}
    for answer in sorted({o.answer for o in outcomes if o.answer is not None}):
        for first in dict.fromkeys(classes.values()):
            if await grader.same(task, answer, first):
                classes[answer] = first
                break
        classes.setdefault(answer, answer)
    return classes


def _outcomes(measured: Measurements) -> list[Outcome]:
    groups = [measured.baseline, *measured.without_edge.values(), *measured.without_agent.values()]
    groups += [
        group for runs in measured.joint.values() for group in (runs.baseline, runs.outcomes)
    ]
    return [outcome for group in groups for outcome in group]


def _classed(measured: Measurements, classes: Mapping[str, str]) -> Measurements:
    def again(outcomes: Sequence[Outcome]) -> tuple[Outcome, ...]:
        return tuple(
            o if o.answer is None else replace(o, answer_class=classes[o.answer]) for o in outcomes
        )

    return Measurements(
        measured.team,
        again(measured.baseline),
        {edge: again(outcomes) for edge, outcomes in measured.without_edge.items()},
        {agent: again(outcomes) for agent, outcomes in measured.without_agent.items()},
        {
            part: JointRuns(runs.removed, again(runs.baseline), again(runs.outcomes))
            for part, runs in measured.joint.items()
        },
        measured.calls,
    )

"""E2-Explainer's protocol: run the intact team M times, and M times without each single part."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from e2cam.graph.team import Mask, Part, Team
from e2cam.labeling.e2.paired_runs import calls_taken, first_pass, parts_of
from e2cam.labeling.labeler import Labeler, LabelerOptions
from e2cam.labeling.labels import Label, MeasuredRun
from e2cam.labeling.utility import UtilityRule
from e2cam.runtime.concurrency import all_or_none
from e2cam.runtime.judging import JudgedGrader
from e2cam.runtime.run import RunSpec
from e2cam.runtime.runner import Runner
from e2cam.settings import checked
from e2cam.tasks.task import Outcome, Task


@dataclass(frozen=True)
class PaperLabeler(Labeler):
    rule: UtilityRule = UtilityRule()

    def runs(self, task: Task, team: Team) -> list[RunSpec]:
        reference = [self._reference(task, team)] * task.lacks_answer
        return reference + list(self._plan(task, team).values())

    def is_complete(self, label: Label) -> bool:
        lacks_runs = self.rule.nodes == "removal" and label.removed_no_agent
        return super().is_complete(label) and not lacks_runs

    def most_calls(self, task: Task, team: Team) -> int:
        if self.conditions.paired:
            return self.conditions.repetitions * first_pass(team, self.rule.nodes == "removal")
        smaller = sum(team.without([agent]).calls for agent in self._agents_to_remove(team))
        one_pass = team.calls * (1 + len(team.edges)) + smaller
        return self.conditions.repetitions * one_pass + team.calls * task.lacks_answer

    async def _measure(self, label: Label, task: Task, team: Team, runner: Runner) -> Label:
        plan = self._plan(task, team)
        # One failure voids the label, so its remaining calls are not worth sending.
        results = await all_or_none(map(runner.measure, plan.values()))
        classes = await _classes(task, (outcome for outcome, _ in results), runner)
        runs = []
        for (removed, repetition), (outcome, run) in zip(plan, results, strict=True):
            if outcome.answer in classes:
                outcome = replace(outcome, answer_class=classes[outcome.answer])
            runs.append(MeasuredRun.of(removed, repetition, outcome, run))
        return label.having(runs=tuple(runs), calls_taken=calls_taken(runs, self.conditions.paired))

    def _agents_to_remove(self, team: Team) -> list[str]:
        return [a for a in parts_of(team) if isinstance(a, str) and self.rule.nodes == "removal"]

    def _plan(self, task: Task, team: Team) -> dict[tuple[Mask, int], RunSpec]:
        """By mask and repetition."""
        parts: list[Part] = [*team.edges, *self._agents_to_remove(team)]
        teams = {mask: team.without(mask) for mask in ((), *((part,) for part in parts))}
        repetitions = range(self.conditions.repetitions)
        return {(mask, n): self._spec(task, teams[mask], n) for mask in teams for n in repetitions}


@checked
class PaperOptions(UtilityRule, LabelerOptions):
    name, _LABELER, _RULE = "paper", PaperLabeler, UtilityRule

    # True: share seeds, and so calls, between the intact team and each removal.
    paired: bool = False


async def _classes(task: Task, outcomes: Iterable[Outcome], runner: Runner) -> dict[str, str]:
    """Where the user's function compares answers, each joins the first class that it matches.

    Answers are taken in sorted order, so even a test that is not transitive gives the same classes
    whichever call finished first.
    """
    if not (isinstance(grader := runner.grader, JudgedGrader) and grader.compares(task)):
        return {}
    classes: dict[str, str] = {}
    for answer in sorted({o.answer for o in outcomes if o.answer is not None}):
        for first in dict.fromkeys(classes.values()):
            if await grader.same(task, answer, first):
                classes[answer] = first
                break
        classes.setdefault(answer, answer)
    return classes

"""E2-Explainer's protocol: run the intact team M times, and M times without each single part."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from e2cam.graph.team import Part, Team
from e2cam.labeling.e2.paired_runs import calls_taken, first_pass, removable_agents
from e2cam.labeling.e2.team_labeler import TeamLabeler
from e2cam.labeling.labels import Label, MeasuredRun
from e2cam.labeling.utility import UtilityRule
from e2cam.runtime.concurrency import all_or_none
from e2cam.runtime.judging import JudgedGrader
from e2cam.runtime.run import RunSpec
from e2cam.runtime.runner import Runner
from e2cam.tasks.task import Outcome, Task


@dataclass(frozen=True)
class PaperLabeler(TeamLabeler):
    def runs(self, task: Task, team: Team) -> list[RunSpec]:
        reference = [self._reference(task, team)] * task.lacks_answer
        return reference + list(self._plan(task, team).values())

    def is_complete(self, label: Label) -> bool:
        if not super().is_complete(label):
            return False
        has_agents = any(isinstance(part, str) for part in label.without)
        return has_agents or not self._removes_agents(len(label.nodes))

    def most_calls(self, task: Task, team: Team) -> int:
        removes_agents = self._removes_agents(len(team.agents))
        if self.conditions.paired:
            return self.conditions.repetitions * first_pass(team, removes_agents)
        smaller = [team.without([a]).calls for a in removable_agents(team) if removes_agents]
        one_pass = team.calls * (1 + len(team.edges)) + sum(smaller)
        return self.conditions.repetitions * one_pass + team.calls * task.lacks_answer

    async def _fill(self, label: Label, task: Task, team: Team, runner: Runner) -> Label:
        plan = self._plan(task, team)
        # One failure voids the label, so its remaining calls are not worth sending.
        results = await all_or_none(map(runner.measure, plan.values()))
        classes = await _classes(task, (outcome for outcome, _ in results), runner)
        runs = []
        for (removed, repetition), (outcome, run) in zip(plan, results, strict=True):
            if outcome.answer in classes:
                outcome = replace(outcome, answer_class=classes[outcome.answer])
            runs.append(MeasuredRun.of(removed, repetition, outcome, run))
        update = {"runs": tuple(runs), "calls_taken": calls_taken(runs, self.conditions.paired)}
        return self.rules.fill(label.model_copy(update=update), team)

    def _removes_agents(self, team_size: int) -> bool:
        rule = self.rules.utility
        return isinstance(rule, UtilityRule) and rule.nodes == "removal" and team_size > 1

    def _plan(self, task: Task, team: Team) -> dict[tuple[tuple[Part, ...], int], RunSpec]:
        """By mask and repetition."""
        agents = removable_agents(team) if self._removes_agents(len(team.agents)) else []
        parts: list[Part] = [*team.edges, *agents]
        teams = {mask: team.without(mask) for mask in ((), *((part,) for part in parts))}
        repetitions = range(self.conditions.repetitions)
        return {(mask, n): self._spec(task, teams[mask], n) for mask in teams for n in repetitions}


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

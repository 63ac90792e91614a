"""E2-Explainer's protocol: run the intact team M times, and M times without each single part."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import chain

from e2cam.graph.team import Part, Team
from e2cam.labeling.calls import calls_taken
from e2cam.labeling.e2.paired_runs import removable_agents, without
from e2cam.labeling.e2.quota import first_pass
from e2cam.labeling.e2.team_labeler import TeamLabeler
from e2cam.labeling.labels import Label
from e2cam.labeling.utility import Measurements, UtilityRule
from e2cam.runtime.concurrency import all_or_none
from e2cam.runtime.executor import Run, Trace
from e2cam.runtime.judging import JudgedGrader
from e2cam.runtime.runner import Outcome, Runner
from e2cam.tasks.task import Task


@dataclass(frozen=True)
class PaperLabeler(TeamLabeler):
    def runs(self, task: Task, team: Team) -> list[Run]:
        reference = [self._reference(task, team)] * task.lacks_answer
        return reference + [run for runs in self._plan(task, team).values() for run in runs]

    def is_complete(self, label: Label) -> bool:
        if not super().is_complete(label):
            return False
        return not self._removes_agents(len(label.nodes)) or any(n.outcomes for n in label.nodes)

    def most_calls(self, task: Task, team: Team) -> int:
        removes_agents = self._removes_agents(len(team.agents))
        if self.conditions.paired:
            return self.conditions.repetitions * first_pass(team, removes_agents)
        smaller = [team.without_agent(a).calls for a in removable_agents(team) if removes_agents]
        one_pass = team.calls * (1 + len(team.edges)) + sum(smaller)
        return self.conditions.repetitions * one_pass + team.calls * task.lacks_answer

    async def _fill(
        self, label: Label, task: Task, team: Team, runner: Runner
    ) -> tuple[Label, Trace]:
        plan = self._plan(task, team)
        # One failure voids the label, so its remaining calls are not worth sending.
        results = await all_or_none(all_or_none(map(runner.run, runs)) for runs in plan.values())
        classes = await _classes(task, (o for graded in results for o, _ in graded), runner)
        outcomes = {
            removed: [
                replace(o, answer_class=classes[o.answer]) if o.answer in classes else o
                for o, _ in graded
            ]
            for removed, graded in zip(plan, results, strict=True)
        }
        measured = Measurements(
            team,
            baseline=outcomes[None],
            without_edge={edge: outcomes[edge] for edge in team.edges},
            without_agent={a: outcomes[a] for a in team.agent_ids if a in outcomes},
        )
        traces = [trace for graded in results for _, trace in graded]
        taken = set().union(*map(calls_taken, chain(*plan.values()), traces))
        label = label.model_copy(update={"calls_taken": len(taken)})
        return self.rules.fill(label, measured), traces[0]

    def _removes_agents(self, team_size: int) -> bool:
        rule = self.rules.utility
        return isinstance(rule, UtilityRule) and rule.nodes == "removal" and team_size > 1

    def _plan(self, task: Task, team: Team) -> dict[Part | None, list[Run]]:
        agents = removable_agents(team) if self._removes_agents(len(team.agents)) else []
        parts: list[Part] = [*team.edges, *agents]
        variants = {None: team} | {part: without(team, [part]) for part in parts}
        repetitions = range(self.conditions.repetitions)
        return {part: self._runs(task, variant, repetitions) for part, variant in variants.items()}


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

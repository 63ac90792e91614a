"""The fast labeler: one paired pass over many graphs, and further runs only where they count."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

from e2cam.attribution.allowance import Allowance, paired_calls
from e2cam.attribution.effects import task_effect
from e2cam.attribution.labels import Label
from e2cam.attribution.paired_runs import PairedRuns, parts_of, without
from e2cam.attribution.redundancy import find_keepers, most_search_runs
from e2cam.attribution.signed import SignedRule, SupportedOutcome
from e2cam.attribution.team_labeler import TeamLabeler
from e2cam.attribution.utility import JointRuns, Measurements, Part
from e2cam.errors import E2camError
from e2cam.graph.team import Team
from e2cam.graph.team_file import team_from_dict
from e2cam.runtime.concurrency import all_or_none
from e2cam.runtime.executor import Case, Trace
from e2cam.runtime.runner import Outcome, Runner
from e2cam.tasks.task import Task

# Under max_calls, a graph gets at least this many first passes' worth, for its joint removals.
_LEAST_PASSES = 1.5


@dataclass(frozen=True)
class FastLabeler(TeamLabeler):
    """Each graph has an allowance of its own, so no label depends on order, shards or timing."""

    passes: float | None = None  # the allowance, as a multiple of the first pass's calls

    def blank(self, task: Task, team: Team) -> Label:
        return super().blank(task, team).model_copy(update={"allowance": self._allowance(team)})

    def is_complete(self, label: Label) -> bool:
        if not super().is_complete(label):
            return False
        if self._grades_agents and not isinstance(label.baseline[0], SupportedOutcome):
            return False
        if label.allowance is None:
            return True
        allowance = self._allowance(team_from_dict(label.team))
        return allowance is not None and allowance <= label.allowance

    async def within(self, cases: Sequence[Case], max_calls: int) -> tuple[Self, Sequence[Case]]:
        """More graphs come first. What is left once all are covered buys repetitions."""
        least, total = _LEAST_PASSES if self._searches else 1, 0
        for index, (_, team) in enumerate(cases):
            total += _first_pass(team)
            if least * total <= max_calls:
                continue
            if index:
                return replace(self, passes=least), cases[:index]
            if total > max_calls:
                raise E2camError(
                    f"max_calls={max_calls} is too few: the first graph takes {total}. Raise it."
                )
            return replace(self, passes=max_calls / total), cases[:1]
        return replace(self, passes=max_calls / max(1, total)), cases

    async def most_calls(self, task: Task, team: Team) -> int:
        search = self._searches * most_search_runs(len(parts_of(team))) * team.calls
        most = self.conditions.repetitions * _first_pass(team) + search
        return min(most, self._allowance(team) or most)

    async def _measure(self, task: Task, team: Team, runner: Runner) -> tuple[Measurements, Trace]:
        allowance = Allowance(self._allowance(team))
        runs = PairedRuns(task, runner, self.conditions.seed, self._grades_agents)
        variants = {part: without(team, [part]) for part in parts_of(team)}
        baseline, singles = list[Outcome](), {part: list[Outcome]() for part in variants}
        joint: dict[Part, JointRuns] | None = None if self._searches else {}
        undecided, traces = list(variants), list[Trace]()
        for repetition in range(self.conditions.repetitions):
            undecided = [p for p in undecided if allowance.spend([team, variants[p]], repetition)]
            if baseline and not undecided:
                break
            teams = [team, *(variants[part] for part in undecided)]
            (intact, trace), *others = await all_or_none(runs.run(t, repetition) for t in teams)
            baseline.append(intact)
            traces.append(trace)
            for part, (outcome, _) in zip(undecided, others, strict=True):
                singles[part].append(outcome)
            if joint is None and intact.correct:
                spare = [part for part, outcomes in singles.items() if outcomes[-1].correct]
                joint = await find_keepers(team, spare, repetition, runs, allowance)
            undecided = _undecided(baseline, {part: singles[part] for part in undecided})
        edges = {edge: singles[edge] for edge in team.edges}
        agents = {agent: singles[agent] for agent in team.agent_ids if agent in singles}
        return Measurements(team, baseline, edges, agents, joint or {}), traces[0]

    @property
    def _searches(self) -> bool:
        return bool(dict(self.conditions.options)["joint"])

    @property
    def _grades_agents(self) -> bool:
        rule = self.derivation.utility
        return isinstance(rule, SignedRule) and rule.agent_weight > 0

    def _allowance(self, team: Team) -> int | None:
        return None if self.passes is None else int(self.passes * _first_pass(team))


@lru_cache(maxsize=256)
def _first_pass(team: Team) -> int:
    return paired_calls([team, *(without(team, [part]) for part in parts_of(team))])


def _undecided(baseline: Sequence[Outcome], singles: dict[Part, list[Outcome]]) -> list[Part]:
    """The parts whose sign another run could change."""

    def verdict(outcome: Outcome) -> tuple[bool, float]:
        support = outcome.support if isinstance(outcome, SupportedOutcome) else outcome.correct
        return outcome.correct, support

    # A task that is far too easy or too hard for the team says nothing about any part.
    if len({verdict(o) for outcomes in (baseline, *singles.values()) for o in outcomes}) == 1:
        return []

    def is_settled(outcomes: Sequence[Outcome]) -> bool:
        if len(outcomes) > 1 and list(map(verdict, outcomes)) == list(map(verdict, baseline)):
            return True
        effect = task_effect([o.correct for o in baseline], [o.correct for o in outcomes], True)
        return effect.low > 0 or effect.high < 0

    return [part for part, outcomes in singles.items() if not is_settled(outcomes)]

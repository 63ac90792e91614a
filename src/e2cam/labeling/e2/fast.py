"""The fast labeler: one paired pass over many graphs, and further runs only where they count."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from e2cam.graph.team import Edge, Part, Team
from e2cam.graph.team_file import graph_id
from e2cam.hashing import digest
from e2cam.labeling.e2.paired_runs import (
    WITH_SEARCH,
    CallQuota,
    PairedRuns,
    calls_taken,
    first_pass,
    parts_of,
    share_out,
)
from e2cam.labeling.e2.team_labeler import TeamLabeler
from e2cam.labeling.labels import Joint, Label
from e2cam.labeling.utility import SignedRule, support_lost, task_effect
from e2cam.runtime.concurrency import all_or_none, let_others_pass
from e2cam.runtime.executor import Case
from e2cam.runtime.runner import Runner
from e2cam.tasks.task import Outcome, Task

_CONFIRMATIONS = 2  # on other seeds, since one run of a real model breaks by chance too


@dataclass(frozen=True)
class FastLabeler(TeamLabeler):
    """Each graph has an allowance of its own, so no label depends on order, shards or timing."""

    allowances: Mapping[tuple[str, str], int] | None = None  # calls, by task and graph

    def runs_at_once(self, team: Team) -> int:
        return 1  # a search waits for one run to choose the next

    def _own_fields(self, task: Task, team: Team) -> dict[str, Any]:
        return super()._own_fields(task, team) | {"allowance": self._allowance(task, team)}

    def is_complete(self, label: Label) -> bool:
        if not super().is_complete(label):
            return False
        if self._grades_agents and not label.grades_agents:
            return False
        if label.allowance is None or self.allowances is None:
            return label.allowance is None
        return label.allowance >= self.allowances.get((label.task_id, label.graph_id), 0)

    def within(self, cases: Sequence[Case], max_calls: int) -> tuple[Self, Sequence[Case]]:
        allowances = share_out(cases, max_calls, self._searches)
        return replace(self, allowances=allowances), cases[: len(allowances)]

    async def _fill(self, label: Label, task: Task, team: Team, runner: Runner) -> Label:
        quota = CallQuota(self.most_calls(task, team))
        runs = PairedRuns(task, team, runner, self.conditions.seed, self._grades_agents)
        variants = {part: team.without([part]) for part in parts_of(team)}
        baseline, singles = list[Outcome](), {part: list[Outcome]() for part in variants}
        joint: list[Joint] | None = None if self._searches else []
        undecided = list(variants)
        for repetition in range(self.conditions.repetitions):
            undecided = [p for p in undecided if quota.spend([team, variants[p]], repetition)]
            if baseline and not undecided:
                break
            teams = [team, *(variants[part] for part in undecided)]
            intact, *others = await all_or_none(runs.run(t, repetition) for t in teams)
            baseline.append(intact)
            for part, outcome in zip(undecided, others, strict=True):
                singles[part].append(outcome)
            if joint is None and intact.correct:
                latest = {part: outcomes[-1] for part, outcomes in singles.items()}
                joint = await find_representatives(team, intact, latest, repetition, runs, quota)
                let_others_pass()
            undecided = _undecided(baseline, {part: singles[part] for part in undecided})
        update = {"runs": (measured := runs.measured), "joint": tuple(joint or ())}
        label = label.model_copy(update=update | {"calls_taken": calls_taken(measured, True)})
        return self.rules.fill(label, team)

    @property
    def _searches(self) -> bool:
        return bool(dict(self.conditions.options)["joint"])

    @property
    def _grades_agents(self) -> bool:
        rule = self.rules.utility
        return isinstance(rule, SignedRule) and rule.agent_weight > 0

    def most_calls(self, task: Task, team: Team) -> int:
        most = first_pass(team) * max(self.conditions.repetitions, WITH_SEARCH * self._searches)
        return min(most, self._allowance(task, team) or most)

    def _allowance(self, task: Task, team: Team) -> int | None:
        return None if self.allowances is None else self.allowances[task.id, graph_id(team)]


def _undecided(baseline: Sequence[Outcome], singles: dict[Part, list[Outcome]]) -> list[Part]:
    """The parts whose sign another run could change."""

    def is_idle(part: Part) -> bool:
        pairs = zip(baseline, singles[part], strict=True)
        return all(a.value == b.value and not support_lost(part, a, b) for a, b in pairs)

    # A task that is far too easy or too hard for the team says nothing about any part.
    if len({outcome.value for outcome in baseline}) == 1 and all(map(is_idle, singles)):
        return []

    def is_settled(part: Part, outcomes: Sequence[Outcome]) -> bool:
        if len(outcomes) > 1 and is_idle(part):
            return True
        _, low, high = task_effect([o.value for o in baseline], [o.value for o in outcomes], True)
        return low > 0 or high < 0

    return [part for part, outcomes in singles.items() if not is_settled(part, outcomes)]


async def find_representatives(
    team: Team,
    intact: Outcome,
    singles: Mapping[Part, Outcome],
    repetition: int,
    runs: PairedRuns,
    quota: CallQuota,
) -> list[Joint]:
    """One part to keep of each set whose members stand in for each other.

    Single removals score two redundant parts as zero each, so pruning could take both. Here the
    parts that seem spare are removed together. If that breaks the team, they are removed by halves,
    and each removal that does no harm stays. Of a redundant set, only the last then proves needed.

    `intact` is a right run in this repetition, and `singles` the latest run without each part.
    Where a part was settled before this repetition, that run is not paired with `intact`.
    Edges and agents are searched apart, since a budget may keep agents that the team could spare.
    """
    representatives = []
    for kind in (Edge, str):
        spare = [p for p, o in singles.items() if isinstance(p, kind) and not _hurt(p, intact, o)]
        search = _Halving(team, intact, repetition, runs, quota)
        await search.remove(sorted(spare, key=lambda part: _turn(team, part)))
        for part, smaller in search.suspects.items():
            if await search.confirm(part, smaller):
                repetitions = tuple(range(repetition, repetition + 1 + _CONFIRMATIONS))
                removed = team.lacking_in(smaller)
                representatives.append(Joint(part=part, removed=removed, repetitions=repetitions))
    return representatives


@dataclass
class _Halving:
    team: Team  # less all that has proved spare
    outcome: Outcome
    repetition: int
    runs: PairedRuns
    quota: CallQuota
    suspects: dict[Part, Team] = field(default_factory=dict)  # with the team that needed each

    async def remove(self, group: Sequence[Part]) -> None:
        if group and not set(self.team.agent_ids) <= set(group):
            smaller = self.team.without(group)
            if not self.quota.spend([smaller], self.repetition):
                return
            outcome = await self.runs.run(smaller, self.repetition, searched=True)
            if not _hurt(group[0], self.outcome, outcome):
                self.team, self.outcome = smaller, outcome
                return
            if len(group) == 1:
                self.suspects[group[0]] = self.team
        if len(group) > 1:
            await self.remove(group[: len(group) // 2])
            await self.remove(group[len(group) // 2 :])

    async def confirm(self, part: Part, team: Team) -> bool:
        """Whether its removal hurts on other seeds too."""
        teams = [team, team.without([part])]
        for other in range(self.repetition + 1, self.repetition + 1 + _CONFIRMATIONS):
            if not self.quota.spend(teams, other):
                return False
            pair = await all_or_none(self.runs.run(each, other, searched=True) for each in teams)
            if not _hurt(part, *pair):
                return False
        return True


def _hurt(part: Part, before: Outcome, after: Outcome) -> bool:
    """An agent is spare as long as the team's answer holds without it."""
    fewer_right = isinstance(part, Edge) and support_lost(part, before, after) > 0
    return fewer_right or after.correct < before.correct


def _turn(team: Team, part: Part) -> tuple[str, str]:
    """By role, so that every graph keeps the same member, and an edge with its sender."""
    ends = (part.source, part.target) if isinstance(part, Edge) else (part,)
    return " ".join(digest(team.agent(e).role) for e in ends), str(part)

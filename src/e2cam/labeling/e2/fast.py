"""The fast labeler: one paired pass over many graphs, and further runs only where they count."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

from e2cam.errors import E2camError
from e2cam.graph.team import Edge, Mask, Part, Team
from e2cam.graph.team_file import graph_id
from e2cam.hashing import digest
from e2cam.labeling.e2.paired_runs import CallQuota, PairedRuns, calls_taken, first_pass, parts_of
from e2cam.labeling.labeler import Labeler, LabelerOptions
from e2cam.labeling.labels import Joint, Label
from e2cam.labeling.utility import SignedRule, support_lost, task_effect
from e2cam.runtime.concurrency import all_or_none, let_others_pass
from e2cam.runtime.run import Case
from e2cam.runtime.runner import Runner
from e2cam.settings import checked
from e2cam.tasks.task import Outcome, Task

_CONFIRMATIONS = 2  # on other seeds, since one run of a real model breaks by chance too
# In first passes. A search for redundancy is of no use unless it can be finished and confirmed, so
# under a tight max_calls a few graphs get enough for that, and the others only their first pass.
_WITH_SEARCH = 4
_LEAST_ON_AVERAGE = 1.25


@dataclass(frozen=True)
class FastLabeler(Labeler):
    """Each graph has an allowance of its own, so no label depends on order, shards or timing."""

    rule: SignedRule = SignedRule()
    allowances: Mapping[tuple[str, str], int] | None = None  # calls, by task and graph

    def runs_at_once(self, team: Team) -> int:
        return 1  # a search waits for one run to choose the next

    def _own_fields(self, task: Task, team: Team) -> dict[str, Any]:
        return super()._own_fields(task, team) | {"allowance": self._allowance(task, team)}

    def is_complete(self, label: Label) -> bool:
        if not super().is_complete(label) or (self.rule.agent_weight and not label.grades_agents):
            return False
        if label.allowance is None or self.allowances is None:
            return label.allowance is None
        return label.allowance >= self.allowances.get((label.task_id, label.graph_id), 0)

    def within(self, cases: Sequence[Case], max_calls: int) -> tuple[Self, Sequence[Case]]:
        """More graphs come before more passes."""
        shares, total = dict[tuple[str, str], int](), 0
        for task, team in cases:
            cost = first_pass(team)
            if shares and total + cost > max_calls / (_LEAST_ON_AVERAGE if self._searches else 1):
                break
            shares[task.id, graph_id(team)], total = cost, total + cost
        if (spare := max_calls - total) < 0:
            raise E2camError(
                f"max_calls={max_calls} is too few: the first graph takes {total}. Raise it."
            )
        for name in sorted(shares, key=digest):
            extra = shares[name] * (max_calls - total) // total
            if self._searches:
                extra = min(spare, max(extra, shares[name] * (_WITH_SEARCH - 1)))
            shares[name], spare = shares[name] + extra, spare - extra
        return replace(self, allowances=shares), cases[: len(shares)]

    def most_calls(self, task: Task, team: Team) -> int:
        most = first_pass(team) * max(self.conditions.repetitions, _WITH_SEARCH * self._searches)
        return min(most, self._allowance(task, team) or most)

    async def _measure(self, label: Label, task: Task, team: Team, runner: Runner) -> Label:
        quota, undecided = CallQuota(team, self.most_calls(task, team)), parts_of(team)
        runs = PairedRuns(team, partial(self._spec, task), runner, self.rule.agent_weight > 0)
        baseline, singles = list[Outcome](), {part: list[Outcome]() for part in undecided}
        joint: list[Joint] | None = None if self._searches else []
        for repetition in range(self.conditions.repetitions):
            undecided = [part for part in undecided if quota.spend([(), (part,)], repetition)]
            if baseline and not undecided:
                break
            masks = [(), *((part,) for part in undecided)]
            intact, *others = await all_or_none(runs.run(mask, repetition) for mask in masks)
            baseline.append(intact)
            for part, outcome in zip(undecided, others, strict=True):
                singles[part].append(outcome)
            if joint is None and intact.correct:
                # A part that was settled earlier has no run that is paired with this one.
                spare = [p for p, outcomes in singles.items() if not _hurt(p, intact, outcomes[-1])]
                joint = await _RedundancySearch(runs, quota, repetition).representatives(spare)
                let_others_pass()
            undecided = _undecided(baseline, {part: singles[part] for part in undecided})
        taken = calls_taken(measured := runs.measured, paired=True)
        return label.having(runs=measured, joint=tuple(joint or ()), calls_taken=taken)

    @property
    def _searches(self) -> bool:
        return bool(dict(self.conditions.options)["joint"])

    def _allowance(self, task: Task, team: Team) -> int | None:
        return None if self.allowances is None else self.allowances[task.id, graph_id(team)]


@checked
class FastOptions(SignedRule, LabelerOptions):
    name, _LABELER, _RULE = "fast", FastLabeler, SignedRule

    joint: bool = True  # find redundant parts with joint removals, and keep one of each set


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


@dataclass(frozen=True)
class _RedundancySearch:
    """Single removals score two redundant parts as zero each, so pruning could take both.

    Here the parts that seem spare are removed together. If that breaks the team, they are removed
    by halves, and each removal that does no harm stays. Of a redundant set, only the last then
    proves needed.
    """

    runs: PairedRuns
    quota: CallQuota
    repetition: int  # in which the intact team was right

    async def representatives(self, spare: Sequence[Part]) -> list[Joint]:
        """Edges and agents are searched apart: a budget may keep agents that the team can spare."""
        found, ordered = [], sorted(spare, key=self._turn)
        repetitions = tuple(range(self.repetition, self.repetition + 1 + _CONFIRMATIONS))
        for kind in (Edge, str):
            suspects = await self._halve([part for part in ordered if isinstance(part, kind)])
            for part, gone in suspects.items():
                if await self._hurts_again(part, gone, repetitions[1:]):
                    found.append(Joint(part=part, removed=gone, repetitions=repetitions))
        return found

    async def _halve(self, spare: list[Part]) -> dict[Part, Mask]:
        """The parts whose removal hurt, each with those that were gone by then."""
        team, suspects, groups = self.runs.team, {}, [spare] if spare else []
        gone, before = team.mask([]), await self.runs.run((), self.repetition)
        while groups:
            group = groups.pop()
            mask = team.mask([*gone, *group])
            if not set(team.agent_ids) <= set(mask):
                if not self.quota.spend([mask], self.repetition):
                    continue
                after = await self.runs.run(mask, self.repetition, searched=True)
                if not _hurt(group[0], before, after):
                    gone, before = mask, after
                    continue
                if len(group) == 1:
                    suspects[group[0]] = gone
            if half := len(group) // 2:
                groups += group[half:], group[:half]  # the first half is tried first
        return suspects

    async def _hurts_again(self, part: Part, gone: Mask, repetitions: Sequence[int]) -> bool:
        masks = gone, self.runs.team.mask([*gone, part])
        for repetition in repetitions:
            if not self.quota.spend(masks, repetition):
                return False
            pair = await all_or_none(self.runs.run(m, repetition, searched=True) for m in masks)
            if not _hurt(part, *pair):
                return False
        return True

    def _turn(self, part: Part) -> tuple[str, str]:
        """By role, so that every graph keeps the same member, and an edge with its sender."""
        ends = (part.source, part.target) if isinstance(part, Edge) else (part,)
        return " ".join(digest(self.runs.team.agent(end).role) for end in ends), str(part)


def _hurt(part: Part, before: Outcome, after: Outcome) -> bool:
    """An agent is spare as long as the team's answer holds without it."""
    fewer_right = isinstance(part, Edge) and support_lost(part, before, after) > 0
    return fewer_right or after.correct < before.correct

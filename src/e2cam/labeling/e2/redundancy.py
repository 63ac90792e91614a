"""Finds parts that stand in for each other, and one of each such set to keep.

Single removals score two redundant parts as zero each, so pruning could take both. Here the parts
that seem spare are removed together. If that breaks the team, they are removed by halves, and each
removal that does no harm stays. Of a redundant set, only the last then proves to be needed.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from e2cam.graph.team import Edge, Part, Team
from e2cam.hashing import digest
from e2cam.labeling.e2.paired_runs import PairedRuns
from e2cam.labeling.e2.quota import CallQuota
from e2cam.labeling.labels import Joint
from e2cam.labeling.utility import support_lost
from e2cam.runtime.concurrency import all_or_none
from e2cam.tasks.task import Outcome

_CONFIRMATIONS = 2  # on other seeds, since one run of a real model breaks by chance too


async def find_representatives(
    team: Team,
    intact: Outcome,
    singles: Mapping[Part, Outcome],
    repetition: int,
    runs: PairedRuns,
    quota: CallQuota,
) -> list[Joint]:
    """`intact` is a right run in this repetition, and `singles` the latest run without each part.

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

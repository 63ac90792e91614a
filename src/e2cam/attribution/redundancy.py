"""Finds parts that stand in for each other, and one of each such set to keep.

Single removals score two redundant parts as zero each, so pruning could take both. Here the parts
that seem spare are removed together. If that breaks the team, they are removed by halves, and each
removal that does no harm stays. Of a redundant set, only the last then proves to be needed.
"""

from collections.abc import Sequence

from e2cam.attribution.allowance import Allowance
from e2cam.attribution.paired_runs import PairedRuns, parts_of, without
from e2cam.attribution.utility import JointRuns, Part
from e2cam.graph.team import Edge, Team
from e2cam.hashing import digest
from e2cam.runtime.concurrency import all_or_none
from e2cam.runtime.runner import Outcome

_CONFIRMATIONS = 2  # on other seeds, since one run of a real model breaks by chance too


def most_search_runs(parts: int) -> int:
    return 2 * parts + 2 * _CONFIRMATIONS * parts


async def find_keepers(
    team: Team, spare: Sequence[Part], repetition: int, runs: PairedRuns, allowance: Allowance
) -> dict[Part, JointRuns]:
    """`spare` holds the parts whose single removal left the answer right in this repetition."""
    suspects: dict[Part, tuple[Team, Outcome, Outcome]] = {}
    current, passed = team, None

    async def remove(group: list[Part]) -> None:
        nonlocal current, passed
        present = parts_of(current)
        if not (group := [part for part in group if part in present]):
            return
        if not set(current.agent_ids) <= set(group):
            smaller = without(current, group)
            if not allowance.spend([smaller], repetition):
                return
            outcome, _ = await runs.run(smaller, repetition)
            if outcome.correct:
                current, passed = smaller, outcome
                return
            if len(group) == 1:
                if passed:
                    suspects[group[0]] = current, passed, outcome
                return
        await remove(group[: len(group) // 2])
        await remove(group[len(group) // 2 :])

    await remove(sorted(spare, key=lambda part: _turn(team, part)))
    keepers = {}
    for part, (smaller, *pair) in suspects.items():
        teams, pairs = [smaller, without(smaller, [part])], [pair]
        for other in range(repetition + 1, repetition + 1 + _CONFIRMATIONS):
            if not allowance.spend(teams, other):
                break
            results = await all_or_none(runs.run(each, other) for each in teams)
            pairs.append([outcome for outcome, _ in results])
            if [outcome.correct for outcome in pairs[-1]] != [True, False]:
                break
        else:
            baseline, outcomes = zip(*pairs, strict=True)
            keepers[part] = JointRuns(_missing(team, smaller), baseline, outcomes)
    return keepers


def _turn(team: Team, part: Part) -> tuple[bool, str, str]:
    """Agents go before edges, and both by role, so that every graph keeps the same member."""
    ends = (part.source, part.target) if isinstance(part, Edge) else (part,)
    return isinstance(part, Edge), " ".join(digest(team.agent(e).role) for e in ends), str(part)


def _missing(team: Team, smaller: Team) -> tuple[str, ...]:
    agents = [agent for agent in team.agent_ids if agent not in smaller.agent_ids]
    edges = [edge for edge in team.edges_among(smaller.agent_ids) if edge not in smaller.edges]
    return tuple(map(str, [*agents, *edges]))

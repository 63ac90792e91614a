"""Each graph's share of max_calls. Calls are counted from the teams alone, before any is sent."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache, reduce
from itertools import count
from operator import or_

from e2cam.errors import E2camError
from e2cam.graph.team import Edge, Part, Team
from e2cam.graph.team_file import graph_id
from e2cam.hashing import digest
from e2cam.labeling.e2.paired_runs import parts_of
from e2cam.runtime.executor import Case, senders_by_turn
from e2cam.runtime.run import Turn, call_names

# In first passes. A search for redundancy is of no use unless it can be finished and confirmed, so
# under a tight max_calls a few graphs get enough for that, and the others only their first pass.
WITH_SEARCH = 4
_LEAST_ON_AVERAGE = 1.25


class CallQuota:
    """Stored calls count too, so the same limit always buys the same runs."""

    def __init__(self, calls: int) -> None:
        self._limit = calls
        self._spent: set[tuple[int, str]] = set()

    def spend(self, teams: Iterable[Team], repetition: int) -> bool:
        """Pay for a run of each team, or for none if that would pass the limit."""
        new = {(repetition, call) for team in teams for call in _calls(team)} - self._spent
        if len(self._spent) + len(new) > self._limit:
            return False
        self._spent |= new
        return True


def share_out(cases: Sequence[Case], max_calls: int, searches: bool) -> dict[tuple[str, str], int]:
    """The calls of each leading case, by task and graph. More graphs come before more passes."""
    shares, total = dict[tuple[str, str], int](), 0
    for task, team in cases:
        cost = first_pass(team)
        if not shares and cost > max_calls:
            raise E2camError(
                f"max_calls={max_calls} is too few: the first graph takes {cost}. Raise it."
            )
        if shares and total + cost > max_calls / (_LEAST_ON_AVERAGE if searches else 1):
            break
        shares[task.id, graph_id(team)], total = cost, total + cost
    spare = max_calls - total
    for name in sorted(shares, key=digest):
        cost = shares[name]
        extra = cost * (max_calls - total) // total
        if searches:
            extra = min(spare, max(extra, cost * (WITH_SEARCH - 1)))
        shares[name], spare = cost + extra, spare - extra
    return shares


@lru_cache(maxsize=256)
def first_pass(team: Team, removes_agents: bool = True) -> int:
    """The calls of the team and of the team without each part. Equal replies make them fewer.

    Paired runs share a call where the same messages lead up to it. Each message is a bit, since
    building a team for each of a thousand parts is too slow.
    """
    senders, bits = senders_by_turn(team), (1 << n for n in count())
    inboxes = {turn: [(sender, next(bits)) for sender in heard] for turn, heard in senders.items()}
    carried = defaultdict[Part | None, int](int)
    for turn, inbox in inboxes.items():
        for (source, index), bit in inbox:
            carried[source] |= bit
            carried[Edge(source, turn[0], index < turn[1])] |= bit
    calls = set[tuple[Turn, int]]()
    for part in (None, *(parts_of(team) if removes_agents else team.edges)):
        gone, behind = carried[part], dict[Turn, int]()
        for turn, inbox in inboxes.items():
            if turn[0] != part:
                behind[turn] = reduce(or_, [b | behind[s] for s, b in inbox if not b & gone], 0)
        calls.update(behind.items())
    mending = {agent.id: agent.runs_code for agent in team.agents}
    return sum(1 + mending.get(agent, 0) for (agent, _), _ in calls)


@lru_cache(maxsize=512)
def _calls(team: Team) -> list[str]:
    """With the turns that an agent may take to mend its code."""
    turns = {agent.id: agent.runs_code for agent in team.agents}
    names = call_names(senders_by_turn(team))
    named = ((name, turns.get(agent, 0)) for (agent, _), name in names.items())
    return [name + "+" * turn for name, more in named for turn in range(1 + more)]

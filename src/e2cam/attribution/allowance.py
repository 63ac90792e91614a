"""Counts the calls of paired runs from the teams alone, so a limit holds before any is sent."""

from collections.abc import Iterable
from functools import lru_cache

from e2cam.graph.team import VOTE, Team
from e2cam.hashing import digest


class Allowance:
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


def paired_calls(teams: Iterable[Team]) -> int:
    """Of one run of each of these parts of one team. Equal replies can only make it fewer."""
    return len({call for team in teams for call in _calls(team)})


@lru_cache(maxsize=512)
def _calls(team: Team) -> tuple[str, ...]:
    """Each call is named by its speaker, its round and the calls that it hears."""
    names: dict[tuple[str, int], str] = {}
    for index in range(team.rounds):
        for agent in team.speaking_order:
            heard = [
                names[edge.source, index - edge.temporal]
                for edge in team.edges_into(agent.id)
                if index >= edge.temporal
            ]
            names[agent.id, index] = digest(agent.id, index, heard)
    last_words = [names[agent, team.rounds - 1] for agent in team.agent_ids]
    return (*names.values(), *([] if team.decider == VOTE else [digest(last_words)]))

"""A team file names its functions, and a program gives their code."""

import logging
from collections.abc import Iterable
from dataclasses import replace

from e2cam.errors import E2camError
from e2cam.graph.function import AnyFunction, Function, versioned
from e2cam.graph.team import Team

_log = logging.getLogger(__name__)


def with_code(team: Team, functions: Iterable[AnyFunction], path: object) -> Team:
    given = list(map(versioned, functions))
    spare = [function for function in given if function not in team.functions]

    def code_of(stored: Function | None) -> Function | None:
        if stored is None:
            return None
        found = [f for f in given if f == stored] or [f for f in spare if f.name == stored.name]
        if not found:
            return stored  # it can still be pruned, drawn and saved
        first = found[0]
        if any(f != first or (f.call != first.call and not f.is_digest) for f in found):
            raise E2camError(
                f"{path} names {stored}, and {len(found)} of the functions given could be it. Give "
                "each a version of its own with e2cam.versioned, and save the team again."
            )
        if first != stored:
            _log.warning("%s was saved with %s, and now gets %s.", path, stored, first)
        return first

    agents = tuple(replace(agent, function=code_of(agent.function)) for agent in team.agents)
    return replace(team, agents=agents, decider_function=code_of(team.decider_function))

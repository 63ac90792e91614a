"""A team as named steps, which a framework runs with the very prompts that were labelled."""

from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from itertools import product
from typing import NamedTuple, get_args

from e2cam.errors import E2camError, suggest
from e2cam.graph.team import Agent, Team
from e2cam.hashing import derive_seed
from e2cam.llm.backend import CallFailedError
from e2cam.llm.calls import Completion, Request, Sampling
from e2cam.runtime.functions import FunctionRequest, require_code
from e2cam.runtime.run import Turn, senders_by_turn
from e2cam.runtime.runner import own_answer, request_of
from e2cam.tasks.task import Kind, task_from_statement

Ask = Callable[[Request], Awaitable[Completion]]
DECIDER = "decider"
_RESERVED = (DECIDER, "user", "question", "replies", "answer", "__start__", "__end__")


class ExportedTurn(NamedTuple):
    name: str  # an identifier, as frameworks require
    agent: Agent | None  # None for the decider
    waits_for: list[str]
    # Given the question and every reply so far. It passes on only those that the agent hears.
    speak: Callable[[str, Mapping[str, str], Ask], Awaitable[Completion]]


def exported_turns(team: Team, kind: Kind, sampling: Sampling = Sampling()) -> list[ExportedTurn]:
    """Each agent in each round, and then the decider."""
    if kind not in get_args(Kind):
        raise E2camError(f"There is no kind {kind!r}. {suggest(str(kind), get_args(Kind))}")
    require_code(team)
    if runner := next((agent for agent in team.agents if agent.runs_code), None):
        raise E2camError(
            f"Agent {runner.id} has runs_code, and an exported team has no sandbox. Remove it, "
            "or give the agent a function that runs the code."
        )
    names, senders = _names(team), senders_by_turn(team)
    last_words = [(agent, team.rounds - 1) for agent in team.agent_ids]

    async def speak(turn: Turn | None, text: str, said: Mapping[str, str], ask: Ask) -> Completion:
        name, agent = (names[turn], team.agent(turn[0])) if turn else (DECIDER, None)
        heard = {sender: said[names[sender]] for sender in (senders[turn] if turn else last_words)}
        task, seed = task_from_statement(kind, text), derive_seed("use", text, name)
        if not (agent or team.calls_decider):
            return Completion(own_answer(team, task, heard, seed), "stop", 0, 0)
        request = request_of(team, agent, turn[1] if turn else 0, task, heard, sampling, seed)
        answer = request.answer() if isinstance(request, FunctionRequest) else ask(request)
        try:
            return await answer
        except CallFailedError as error:
            raise E2camError(f"{name} has no reply. {error}") from error

    turns = [
        ExportedTurn(name, team.agent(t[0]), [names[s] for s in senders[t]], partial(speak, t))
        for t, name in names.items()
    ]
    return [*turns, ExportedTurn(DECIDER, None, list(names.values()), partial(speak, None))]


def _names(team: Team) -> dict[Turn, str]:
    names: dict[Turn, str] = {}
    for index, agent in product(range(team.rounds), team.agent_ids):
        name = "".join(c if c.isalnum() and f"_{c}".isidentifier() else "_" for c in agent)
        name = name if name.isidentifier() else f"_{name}"
        name += f"_round_{index + 1}" if team.rounds > 1 else ""
        while name in _RESERVED or name in names.values():
            name += "_"
        names[agent, index] = name
    return names

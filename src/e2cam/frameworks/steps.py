"""A team as named steps, which a framework runs with the very prompts that were labelled."""

from collections.abc import Awaitable, Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import get_args

from e2cam.errors import E2camError, suggest
from e2cam.graph.team import Agent, Team
from e2cam.hashing import derive_seed
from e2cam.llm.backend import CallFailedError
from e2cam.llm.calls import Completion, Request, Sampling
from e2cam.runtime.functions import FunctionRequest, require_code
from e2cam.runtime.roles import with_role_prompts
from e2cam.runtime.run import Turn, senders_by_turn
from e2cam.runtime.runner import own_answer, request_of
from e2cam.tasks.task import Kind, task_from_statement

Ask = Callable[[Request], Awaitable[Completion]]
DECIDER = "decider"
_RESERVED = (DECIDER, "user", "question", "replies", "answer", "__start__", "__end__")


@dataclass(frozen=True)
class ExportedTurn:
    name: str  # an identifier, as frameworks require
    agent: Agent | None  # None for the decider
    round_index: int
    hears: Mapping[Turn, str]  # the names of those steps
    waits_for: tuple[str, ...]


class Steps:
    """Each agent in each round, and then the decider."""

    def __init__(self, team: Team, kind: Kind, sampling: Sampling = Sampling()) -> None:
        if kind not in get_args(Kind):
            raise E2camError(f"There is no kind {kind!r}. {suggest(str(kind), get_args(Kind))}")
        require_code(team)
        if runner := next((agent for agent in team.agents if agent.runs_code), None):
            raise E2camError(
                f"Agent {runner.id} has runs_code, and an exported team has no sandbox. Remove it, "
                "or give the agent a function that runs the code."
            )
        self._team, self._kind, self._sampling = with_role_prompts(team), kind, sampling

    def __iter__(self) -> Iterator[ExportedTurn]:
        team, names, senders = self._team, self._names(), senders_by_turn(self._team)
        for (agent_id, index), name in names.items():
            hears = {sender: names[sender] for sender in senders[agent_id, index]}
            yield ExportedTurn(name, team.agent(agent_id), index, hears, tuple(hears.values()))
        last_words = {turn: name for turn, name in names.items() if turn[1] == team.rounds - 1}
        yield ExportedTurn(DECIDER, None, 0, last_words, tuple(names.values()))

    async def speak(
        self, step: ExportedTurn, question: str, said: Mapping[str, str], ask: Ask
    ) -> Completion:
        """`said` may hold every reply so far. Only those that the step hears are passed on."""
        heard = {turn: said[name] for turn, name in step.hears.items()}
        task, seed = (
            task_from_statement(self._kind, question),
            derive_seed("use", question, step.name),
        )
        if not (step.agent or self._team.calls_decider):
            return Completion(own_answer(self._team, task, heard, seed), "stop", 0, 0)
        request = request_of(
            self._team, step.agent, step.round_index, task, heard, self._sampling, seed
        )
        try:
            return await (
                request.answer() if isinstance(request, FunctionRequest) else ask(request)
            )
        except CallFailedError as error:
            raise E2camError(f"{step.name} has no reply. {error}") from error

    def _names(self) -> dict[Turn, str]:
        team, names = self._team, dict[Turn, str]()
        for index in range(team.rounds):
            for agent_id in team.agent_ids:
                name = _identifier(agent_id)
                name += f"_round_{index + 1}" if team.rounds > 1 else ""
                while name in _RESERVED or name in names.values():
                    name += "_"
                names[agent_id, index] = name
        return names


def _identifier(text: str) -> str:
    name = "".join(c if c.isalnum() and f"_{c}".isidentifier() else "_" for c in text)
    return name if name.isidentifier() else f"_{name}"

"""A run whose turns are chosen as it goes. Its calls and seeds are those of the whole run."""

from collections.abc import Awaitable, Mapping, Sequence

from e2cam.graph.team import Team
from e2cam.llm.backend import CallFailedError
from e2cam.llm.calls import Reply
from e2cam.runtime.concurrency import run_graph, settle
from e2cam.runtime.executor import (
    DECIDER,
    Run,
    Trace,
    Turn,
    ask,
    in_steps,
    own_answer,
    senders_by_turn,
)
from e2cam.runtime.runner import Runner
from e2cam.tasks.grading.answers import extract_answer

Step = Mapping[Turn, Sequence[Turn]]  # turns that are taken together, and what each reads
_SILENCE = Reply("", "stop", 0, 0)


class Stepwise:
    """With `spares_voters`, a turn that fails is silent, unless the team cannot do without it.

    That is for serving alone: in a measurement it would pass for the removal of an agent.
    """

    def __init__(self, run: Run, runner: Runner, spares_voters: bool = False) -> None:
        self._run, self._runner = run, runner
        self._spares = spares_voters and run.team.output is None
        self.failures: dict[Turn, CallFailedError] = {}
        self.replies: dict[Turn, Reply] = {}
        self.answers: dict[Turn, str | None] = {}
        self.steps: list[Step] = []

    async def take(self, step: Step) -> None:
        replies = await settle(self._ask(turn, heard) for turn, heard in step.items())
        for turn, reply in zip(step, replies, strict=True):
            self._note(turn, reply)
        self.steps.append(step)

    async def take_all(self) -> str:
        """Every turn, each as soon as it can be taken. Returns the team's answer."""
        run, team, senders = self._run, self._run.team, senders_by_turn(self._run.team)

        async def speak(turn: Turn, turns: Mapping[Turn, Awaitable[None]]) -> None:
            for sender in senders[turn]:
                await turns[sender]
            self._note(turn, await self._ask(turn, senders[turn]))

        await run_graph(senders, speak)
        self.steps += in_steps(team)
        if team.calls_decider:
            return self.replies[DECIDER, 0].text
        last_words = self._said([(agent, team.rounds - 1) for agent in team.agent_ids])
        return own_answer(team, run.task, last_words, run.seed(None, 0)) if last_words else ""

    def ended_with(self, answer: str) -> tuple[Team, Trace]:
        """The part of the team that ran, and its trace."""
        team, replies = self._run.team, dict(self.replies)
        verdict = replies.pop((DECIDER, 0), None)
        read = {(s, a, i != j) for step in self.steps for (a, i), of in step.items() for s, j in of}
        edges = [edge for edge in team.edges if (edge.source, edge.target, edge.temporal) in read]
        agents = [agent for agent in team.agents if any(agent.id == a for a, _ in replies)]
        ran = Team(agents or team.agents[:1], edges, rounds=team.rounds)
        return ran, Trace(replies, verdict, answer, len(self.steps))

    def _note(self, turn: Turn, reply: Reply) -> None:
        self.replies[turn], self.answers[turn] = reply, extract_answer(self._run.task, reply.text)

    def _said(self, turns: Sequence[Turn]) -> dict[Turn, str]:
        return {turn: self.replies[turn].text for turn in turns if turn not in self.failures}

    async def _ask(self, turn: Turn, senders: Sequence[Turn]) -> Reply:
        run, runner, heard = self._run, self._runner, self._said(senders)
        try:
            if turn[0] == DECIDER and senders and not heard:
                raise self.failures[senders[0]]
            return await ask(
                run, turn, heard, runner.llm, runner.sampling, runner.by_model, runner.grader
            )
        except CallFailedError as error:
            if not self._spares or turn[0] in run.team.pinned:
                raise
            self.failures[turn] = error
            return _SILENCE

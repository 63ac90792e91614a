"""A run whose turns are chosen as it goes. Its calls and seeds are those of the whole run."""

from collections.abc import Mapping, Sequence

from e2cam.graph.team import Team
from e2cam.llm.calls import Reply
from e2cam.runtime.concurrency import settle
from e2cam.runtime.executor import DECIDER, Run, Trace, Turn, ask
from e2cam.runtime.runner import Runner
from e2cam.tasks.grading.answers import extract_answer

Step = Mapping[Turn, Sequence[Turn]]  # turns that are taken together, and what each reads


class Stepwise:
    def __init__(self, run: Run, runner: Runner) -> None:
        self._run, self._runner = run, runner
        self.replies: dict[Turn, Reply] = {}
        self.answers: dict[Turn, str | None] = {}
        self.steps: list[Step] = []

    async def take(self, step: Step) -> None:
        replies = await settle(self._ask(turn, heard) for turn, heard in step.items())
        for turn, reply in zip(step, replies, strict=True):
            self.replies[turn] = reply
            self.answers[turn] = extract_answer(self._run.task, reply.text)
        self.steps.append(step)

    def ended_with(self, answer: str) -> tuple[Team, Trace]:
        """The part of the team that ran, and its trace."""
        team, replies = self._run.team, dict(self.replies)
        verdict = replies.pop((DECIDER, 0), None)
        read = {(s, a, i != j) for step in self.steps for (a, i), of in step.items() for s, j in of}
        edges = [edge for edge in team.edges if (edge.source, edge.target, edge.temporal) in read]
        agents = [agent for agent in team.agents if any(agent.id == a for a, _ in replies)]
        ran = Team(agents or team.agents[:1], edges, rounds=team.rounds)
        return ran, Trace(replies, verdict, answer, len(self.steps))

    async def _ask(self, turn: Turn, senders: Sequence[Turn]) -> Reply:
        runner, heard = self._runner, {sender: self.replies[sender].text for sender in senders}
        return await ask(
            self._run, turn, heard, runner.llm, runner.sampling, runner.by_model, runner.grader
        )

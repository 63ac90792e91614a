"""Rules that stop once the answers agree."""

from collections import Counter
from dataclasses import dataclass

from e2cam.pruners.base import PruningCase
from e2cam.runtime.executor import Executor, senders_by_turn, vote
from e2cam.runtime.prompts import Delivery
from e2cam.runtime.run import DECIDER, Run, RunSpec
from e2cam.runtime.runner import Runner


@dataclass(frozen=True)
class _Ordered:
    order: tuple[str, ...]  # the most accurate agent first

    @classmethod
    def of(cls, case: PruningCase) -> "_Ordered":
        assert case.averages is not None
        return cls(tuple(agent.id for agent in case.averages.best_first(case.team)))

    @property
    def name(self) -> str:
        return " ".join([type(self).__name__, *self.order])

    async def run(self, spec: RunSpec, runner: Runner) -> Run:
        raise NotImplementedError


class TwoAgree(_Ordered):
    """Agents answer alone until two match. If none do, the most accurate one's answer stands."""

    async def run(self, spec: RunSpec, runner: Runner) -> Run:
        talk = Executor(spec, runner.speak)
        for agents in (self.order[:2], *((agent,) for agent in self.order[2:])):
            await talk.take({(agent, 0): () for agent in agents})
            if max(_tally(talk, 0).values(), default=0) > 1:
                break
        tally = _tally(talk, 0)
        best = max(talk.calls.values(), key=lambda call: tally[call.answer])
        return talk.ended_with(best.reply.text)


class SettledVote(_Ordered):
    """The team runs as it is, and votes, until the agents that are left could not change that."""

    async def run(self, spec: RunSpec, runner: Runner) -> Run:
        team, talk, last = spec.team, Executor(spec, runner.speak), spec.team.rounds - 1
        senders = senders_by_turn(team)
        waiting = sorted(
            (t for t in senders if t[0] != DECIDER), key=lambda t: (t[1], self.order.index(t[0]))
        )
        while waiting:
            first, second, *_ = *sorted(_tally(talk, last).values(), reverse=True), 0, 0
            if (open_votes := sum(index == last for _, index in waiting) - first + second) < 0:
                break
            ready = [turn for turn in waiting if not set(senders[turn]) & set(waiting)]
            await talk.take({turn: senders[turn] for turn in ready[: open_votes // 2 + 1]})
            waiting = [turn for turn in waiting if turn not in talk.calls]
        ballots = [
            Delivery(team.agent(c.agent), c.reply.text)
            for c in talk.calls.values()
            if c.nth == last
        ]
        return talk.ended_with(vote(spec.task, ballots, spec.seed(None, 0)))


def _tally(talk: Executor, round_index: int) -> Counter[str | None]:
    return Counter(
        c.answer for c in talk.calls.values() if c.answer is not None and c.nth == round_index
    )

"""Rules that stop once the answers agree."""

from collections import Counter
from dataclasses import dataclass

from e2cam.graph.team import Team
from e2cam.pruners.base import PruningCase
from e2cam.runtime.executor import DECIDER, Run, Trace, senders_by_turn, vote
from e2cam.runtime.prompts import Delivery
from e2cam.runtime.runner import Runner
from e2cam.runtime.stepwise import Stepwise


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

    async def run(self, run: Run, runner: Runner) -> tuple[Team, Trace]:
        raise NotImplementedError


class TwoAgree(_Ordered):
    """Agents answer alone until two match. If none do, the most accurate one's answer stands."""

    async def run(self, run: Run, runner: Runner) -> tuple[Team, Trace]:
        talk = Stepwise(run, runner)
        for agents in (self.order[:2], *((agent,) for agent in self.order[2:])):
            await talk.take({(agent, 0): () for agent in agents})
            if max(_tally(talk, 0).values(), default=0) > 1:
                break
        tally = _tally(talk, 0)
        best = max(talk.answers, key=lambda turn: tally[talk.answers[turn]])
        return talk.ended_with(talk.replies[best].text)


class SettledVote(_Ordered):
    """The team runs as it is, and votes, until the agents that are left could not change that."""

    async def run(self, run: Run, runner: Runner) -> tuple[Team, Trace]:
        team, talk, last = run.team, Stepwise(run, runner), run.team.rounds - 1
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
            waiting = [turn for turn in waiting if turn not in talk.replies]
        ballots = [
            Delivery(team.agent(a), r.text) for (a, i), r in talk.replies.items() if i == last
        ]
        return talk.ended_with(vote(run.task, ballots, run.seed(None, 0)))


def _tally(talk: Stepwise, round_index: int) -> Counter[str | None]:
    return Counter(
        a for (_, index), a in talk.answers.items() if a is not None and index == round_index
    )

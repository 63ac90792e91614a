"""Rules that ask agents in turn, and stop by the answers so far."""

import json
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from e2cam.explainer.ranks import Floats
from e2cam.graph.budget import Budget
from e2cam.pruners.base import PruningCase
from e2cam.runtime.run import DECIDER, Run, RunSpec, senders_by_turn
from e2cam.runtime.runner import Executor, Runner, vote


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
        return _by_plurality(talk)


class FirstReadable(_Ordered):
    """Agents answer alone, one after another, until a reply holds an answer."""

    def stops(self, answers: Sequence[Hashable]) -> bool:
        return answers[-1] is not None

    async def run(self, spec: RunSpec, runner: Runner) -> Run:
        talk = Executor(spec, runner.speak)
        for agent in self.order:
            await talk.take({(agent, 0): ()})
            if self.stops([call.answer for call in talk.calls.values()]):
                break
        return _by_plurality(talk)


@dataclass(frozen=True)
class LogisticStop(FirstReadable):
    """Likewise, until a logistic model of the votes is sure enough of the leading answer.

    It is fitted to the training labels, and its bar is the one that saved nearest to the budget's
    share of the calls there.
    """

    weights: tuple[float, ...] = ()
    bar: float = 0.0

    @classmethod
    def of(cls, case: PruningCase) -> "LogisticStop":
        assert case.averages is not None
        assert isinstance(case.budget, Budget)
        order, ballots = _Ordered.of(case).order, tuple(case.averages.ballots.items())
        return cls(order, *_fitted(order, ballots, float(case.budget.agents)))

    @property
    def name(self) -> str:
        return f"{super().name} {self.weights} {self.bar}"

    def stops(self, answers: Sequence[Hashable]) -> bool:
        return bool(np.dot(_standing(answers), self.weights) >= self.bar)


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
        ballots = [call.reply.text for call in talk.calls.values() if call.nth == last]
        return talk.ended_with(vote(spec.task, ballots, spec.seed(None, 0)))


@lru_cache(maxsize=64)
def _fitted(
    order: tuple[str, ...], ballots: tuple[tuple[str, int], ...], saving: float
) -> tuple[tuple[float, ...], float]:
    from scipy.optimize import minimize

    # An agent that never answered alone in training counts as giving no answer.
    runs = [list(map(json.loads(pattern).get, order)) for pattern, _ in ballots or [("{}", 1)]]
    counts = np.array([count for _, count in ballots] or [1])
    so_far = [[run[:asked] for asked in range(1, len(order) + 1)] for run in runs]
    rows = np.array([list(map(_standing, run)) for run in so_far])
    signs = np.array([[1 if _leader(of) == 0 else -1 for of in run] for run in so_far])

    def loss(weights: Floats) -> float:
        return float(counts @ np.logaddexp(0, -signs * (rows @ weights)).sum(1) + weights @ weights)

    weights = minimize(loss, np.zeros(rows.shape[-1])).x.round(3)

    def miss(bar: float) -> float:
        asked = 1 + np.cumprod(rows[:, :-1] @ weights < bar, axis=1).sum(1)
        return abs(100 * (1 - float(np.average(asked, weights=counts)) / len(order)) - saving)

    return tuple(weights.tolist()), min((np.unique(rows @ weights) - 1e-9).tolist(), key=miss)


def _standing(answers: Sequence[Hashable]) -> list[float]:
    votes = Counter(answer for answer in answers if answer is not None)
    first, second, *_ = *sorted(votes.values(), reverse=True), 0, 0
    return [1, first == 0, first, second, len(answers) - first, answers[0] == _leader(answers)]


def _leader(answers: Sequence[Hashable]) -> Hashable:
    """Of answers with equal votes, the one that was given first."""
    return max(answers, key=lambda answer: answer is not None and answers.count(answer))


def _by_plurality(talk: Executor) -> Run:
    answers: list[Hashable] = [call.answer for call in talk.calls.values()]
    return talk.ended_with([*talk.calls.values()][answers.index(_leader(answers))].reply.text)


def _tally(talk: Executor, round_index: int) -> Counter[str | None]:
    return Counter(
        c.answer for c in talk.calls.values() if c.answer is not None and c.nth == round_index
    )

"""From the network's view of a run so far to the next step."""

from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import inf, sqrt
from random import Random

import numpy as np

from e2cam.errors import E2camError
from e2cam.explainer.hindsight import Hindsight
from e2cam.explainer.role_averages import role_of
from e2cam.explainer.scope import Rates, rates_of
from e2cam.explainer.state import Read, State, part_of
from e2cam.hashing import question_digest
from e2cam.runtime.prompts import HEADER_TOKENS
from e2cam.runtime.run import DECIDER, Call, Run, Step, Turn

Said = Mapping[Turn, Call]
Chances = tuple[dict[Turn, float], dict[Read, float]]
THRESHOLDS = (0.0, *np.geomspace(0.001, 10, 128).round(6).tolist())  # whose savings are measured
_STATES = 4096  # remembered; a question that is asked again and again has no end of them


@dataclass(frozen=True)
class Decision:
    step: Step  # empty where the run stops
    answer: Turn | None  # the turn whose answer it trusts most so far
    chances: Mapping[Turn, float]  # that a taken turn is right, or what another would gain
    reason: str


class Policy:
    """A turn is taken if its chance of mending the answer is above `threshold` times its cost.

    Costs are shares of the whole run's: in money where every agent has a price, or else in tokens.
    """

    def __init__(
        self,
        predict: Callable[[State], Chances],
        start: State,
        tokens: Mapping[str, tuple[float, float]],
        rates: Rates | None = None,
    ) -> None:
        self._predict, self.start, self._team = predict, start, start.run.team
        names = (*self._team.agent_ids, DECIDER)
        self.prices = dict(zip(names, rates or rates_of(self._team), strict=True))
        typical = tuple(np.mean([*tokens.values()], axis=0))
        turns = zip(start.turns, start.agents, strict=True)
        self._usual = {turn: tokens.get(role_of(agent), typical) for turn, agent in turns}
        self._total = sum(self.prices[a].of(*pair) for (a, _), pair in self._usual.items()) or 1.0
        self._draw = Random(question_digest(start.question)).random()
        self._seen: dict[object, Chances] = {}

    def decide(self, said: Said, threshold: float, steps_left: int | None = None) -> Decision:
        (chances, needs), threshold = self._chances(said), self._applied(threshold)
        answered = [turn for turn, call in said.items() if call.answer is not None]
        answer = max(answered or said, key=chances.__getitem__, default=None)
        bar = {turn: threshold * cost for turn, cost in self._costs(said).items()}
        worth = {turn: chances[turn] - bar[turn] for turn in bar}
        ranked, senders = sorted(worth, key=worth.__getitem__, reverse=True), self.start.senders
        wanted = [turn for turn in ranked if worth[turn] >= 0] or ([] if answered else ranked[:1])
        # A turn is taken only once, so it waits for a message that is worth its sender's cost.
        while wanted and (steps_left is None or steps_left > 1):
            gains = {s: needs[s, wanted[0]] - bar[s] for s in senders[wanted[0]] if s in bar}
            if max(gains.values(), default=0) <= 0:
                break
            wanted = [max(gains, key=gains.__getitem__)]
        # Under a bound on the steps, the turns that are wanted now are spread over those left.
        chosen = wanted[: max(1, len(wanted) // steps_left) if steps_left else 1]
        if pinned := [turn for turn in worth if self._is_pinned(turn)]:
            ready = [turn for turn in pinned if not any(s in pinned for s in senders[turn])]
            chosen = [*pinned, *chosen] if steps_left == 1 else ready
        if steps_left == 0 or not chosen:
            reason = "no other turn was worth its cost" if worth else "every turn was taken"
            return Decision({}, answer, chances, "it reached max_steps" if chosen else reason)

        def reads(sender: Turn, turn: Turn) -> bool:
            is_fixed = turn[0] == DECIDER or part_of((sender, turn)) in self._team.keep
            cost = self._to_read(said[sender], turn[0])
            return is_fixed or needs[sender, turn] >= threshold * cost

        step = {t: [s for s in senders[t] if s in said and reads(s, t)] for t in chosen}
        return Decision(step, answer, chances, "")

    def admits(
        self, threshold: float, calls: Sequence[Call], agent: str, heard: Sequence[Call]
    ) -> list[Call] | None:
        """For a program, which orders its own calls: what this one reads, or None to skip it."""
        if (turn := (agent, self._team.rounds - 1)) not in self._usual:
            return list(heard)
        said = {call.turn: call for call in calls if call.turn != turn}
        (chances, needs), threshold = self._chances(said), self._applied(threshold)
        if agent not in self._team.pinned and chances[turn] < threshold * self._costs(said)[turn]:
            return None
        need = {sender[0]: needs[sender, turn] for sender in self.start.senders[turn]}
        return [c for c in heard if need.get(c.agent, inf) >= threshold * self._to_read(c, agent)]

    def spent(self, said: Said) -> float:
        """Where no call's tokens are known, as in a team of functions, each counts as one."""
        if len({call.reply.is_counted for call in said.values()}) > 1:
            raise E2camError(
                "Some of this team's calls have an unknown cost, so an adaptive budget cannot say "
                "what it saves. Let each function return e2cam.Reply with its tokens."
            )
        usual = self.prices[DECIDER]  # for a program's calls that are of no known agent
        replies = ((self.prices.get(call.agent, usual), call.reply) for call in said.values())
        return sum(price.of(r.prompt_tokens, max(1, r.completion_tokens)) for price, r in replies)

    def replayed(
        self, known: Hindsight, threshold: float, max_steps: int | None = None
    ) -> tuple[list[Decision], Said]:
        """A run on a label's calls, with no LLM. The last decision is to stop."""
        decisions, said, left = list[Decision](), dict[Turn, Call](), max_steps
        while True:
            decisions.append(decision := self.decide(said, threshold, left))
            if not decision.step:
                return decisions, said
            said |= {turn: known.ask(turn, heard, said) for turn, heard in decision.step.items()}
            left = left and left - 1

    def _applied(self, threshold: float) -> float:
        """Between two measured thresholds, each question gets one, so their savings mix exactly."""
        above = min(bisect_right(THRESHOLDS, threshold), len(THRESHOLDS) - 1)
        low, high = THRESHOLDS[above - 1 : above + 1]
        return high if threshold - low > self._draw * (high - low) else low

    def _costs(self, said: Said) -> dict[Turn, float]:
        """Of the turns that are left. Long calls so far foretell long ones, though only in part."""
        made = [(sum(own), said[t].reply.tokens) for t, own in self._usual.items() if t in said]
        usual, actual = np.sum([pair for pair in made if pair[1]] or [(1, 1)], axis=0)  # 0: unknown
        scale = sqrt(actual / usual) / self._total
        left = ((turn, pair) for turn, pair in self._usual.items() if turn not in said)
        return {turn: scale * self.prices[turn[0]].of(*pair) for turn, pair in left}

    def _to_read(self, call: Call, reader: str) -> float:
        return self.prices[reader].of(call.reply.completion_tokens + HEADER_TOKENS, 0) / self._total

    def _is_pinned(self, turn: Turn) -> bool:
        ends = ((p,) if isinstance(p, str) else (p.source, p.target) for p in self._team.keep)
        return any(turn[0] in own for own in ends)

    def _chances(self, said: Said) -> Chances:
        if (key := frozenset(said.values())) not in self._seen:
            if len(self._seen) >= _STATES:
                self._seen.popitem()  # the newest, since every run passes through the first
            state = State(self.start.question, Run(self._team, tuple(said.values())))
            self._seen[key] = self._predict(state)
        return self._seen[key]

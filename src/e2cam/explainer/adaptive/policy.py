"""From the network's view of a run so far to the next step."""

from collections.abc import Mapping
from dataclasses import dataclass
from random import Random
from statistics import fmean

import torch

from e2cam.explainer.adaptive.replay import Replay, Taken
from e2cam.explainer.adaptive.state import RunGraph, State
from e2cam.explainer.features import collated
from e2cam.explainer.network import Network
from e2cam.explainer.role_averages import role_of
from e2cam.explainer.scope import Rates, rates_of
from e2cam.graph.team import Edge
from e2cam.hashing import question_digest
from e2cam.runtime.prompts import HEADER_TOKENS
from e2cam.runtime.run import DECIDER, Step, Turn

ONE_BUDGET = torch.full((1, 2), 0.5)  # the budget acts through the threshold, and not the network
_DITHER = 0.15
_STATES = 4096  # remembered; a question that is asked again and again has no end of them
_CARRY_OVER = 0.3  # of one reply's length to the next, as a power: most of it is chance


@dataclass(frozen=True)
class Decision:
    step: Step  # empty where the run stops
    answer: Turn | None  # the turn whose answer it trusts most so far
    chances: Mapping[Turn, float]  # that a taken turn is right, or that another would mend it
    reason: str


class Policy:
    """A turn is taken if its chance of mending the answer is above `threshold` times its cost.

    Costs are shares of the whole run's: in money where every agent has a price, or else in tokens.
    """

    def __init__(
        self,
        network: Network,
        graph: RunGraph,
        tokens: Mapping[str, tuple[float, float]],
        openers: Mapping[str, float],
        senders_first: bool = True,
        rates: Rates | None = None,
    ) -> None:
        self._network, self.graph, self._senders_first = network, graph, senders_first
        turns = dict(zip(graph.turns, graph.agents, strict=True))
        rate = dict(
            zip((*graph.team.agent_ids, DECIDER), rates or rates_of(graph.team), strict=True)
        )
        self.prices = {turn: rate[turn[0]] for turn in turns}
        typical = tuple(map(fmean, zip(*tokens.values(), strict=True)))
        self._usual = {turn: tokens.get(role_of(agent), typical) for turn, agent in turns.items()}
        self._total = sum(self.prices[t].of(*pair) for t, pair in self._usual.items()) or 1.0
        # Runs that look alike would all change at one threshold, and skip the budgets between.
        self._dither = 1 + Random(question_digest(graph.question)).uniform(-_DITHER, _DITHER)
        self._seen: dict[object, tuple[dict[Turn, float], dict[tuple[Turn, Turn], float]]] = {}
        if all(role_of(agent) in openers for agent in graph.agents):
            first = {t: 0 if t[1] else openers[role_of(agent)] for t, agent in turns.items()}
            self._seen[frozenset()] = first, {}

    def decide(self, state: State, threshold: float, steps_left: int | None = None) -> Decision:
        chances, needs = self._predict(state)
        threshold *= self._dither
        answered = [turn for turn, said in state.items() if said.answer is not None]
        answer = max(answered or state, key=chances.__getitem__, default=None)
        bar = {turn: threshold * cost for turn, cost in self._costs(state).items()}
        worth = {turn: chances[turn] - bar[turn] for turn in bar}
        ranked = sorted(worth, key=worth.__getitem__, reverse=True)
        wanted = [turn for turn in ranked if worth[turn] >= 0] or ([] if answered else ranked[:1])
        # A turn is taken only once, so it waits for a message that is worth its sender's cost.
        while wanted and self._senders_first and (steps_left is None or steps_left > 1):
            first = wanted[0]
            untaken = (s for s in self.graph.senders[first] if s in bar)
            gains = {s: needs.get((s, first), 0) - bar[s] for s in untaken}
            if max(gains.values(), default=0) <= 0:
                break
            wanted = [max(gains, key=gains.__getitem__)]
        # Under a bound on the steps, the turns that are wanted now are spread over those left.
        chosen = wanted[: max(1, len(wanted) // steps_left) if steps_left else 1]
        if pinned := [turn for turn in worth if self._is_pinned(turn)]:
            ready = [t for t in pinned if not any(s in pinned for s in self.graph.senders[t])]
            chosen = [*pinned, *chosen] if steps_left == 1 else ready
        if steps_left == 0 or not chosen:
            reason = "no other turn was worth its cost" if worth else "every turn was taken"
            return Decision({}, answer, chances, "it reached max_steps" if chosen else reason)

        def reads(turn: Turn, sender: Turn) -> bool:
            cost = (
                self.prices[turn].of(state[sender].reply.completion_tokens + HEADER_TOKENS, 0)
                / self._total
            )
            edge = Edge(sender[0], turn[0], sender[1] < turn[1])
            is_fixed = turn[0] == DECIDER or edge in self.graph.team.keep
            return is_fixed or needs[sender, turn] >= threshold * cost

        step = {t: [s for s in self.graph.senders[t] if s in state and reads(t, s)] for t in chosen}
        return Decision(step, answer, chances, "")

    def _costs(self, state: State) -> dict[Turn, float]:
        """Of the turns that are left. A long question is dear for every agent."""
        usual = self._usual
        alone = [
            said.reply.prompt_tokens - usual[t][0]
            for t, said in state.items()
            if not self.graph.senders[t]
        ]
        more = fmean(alone or [0])
        written = sum(said.reply.completion_tokens for said in state.values())
        longer = (written / sum(usual[t][1] for t in state)) ** _CARRY_OVER if written else 1
        return {
            turn: self.prices[turn].of(max(0, read + more), longer * writes) / self._total
            for turn, (read, writes) in usual.items()
            if turn not in state
        }

    def _is_pinned(self, turn: Turn) -> bool:
        ends = (p if isinstance(p, str) else (p.source, p.target) for p in self.graph.team.keep)
        return any(turn[0] == end if isinstance(end, str) else turn[0] in end for end in ends)

    def _predict(self, state: State) -> tuple[dict[Turn, float], dict[tuple[Turn, Turn], float]]:
        if (key := frozenset(state.items())) not in self._seen:
            if len(self._seen) >= _STATES:
                self._seen.popitem()  # the newest, since every run passes through the first
            with torch.inference_mode():
                logits = self._network(collated(self.graph.tensors(state)), ONE_BUDGET)
            nodes, edges = (logits[part].flatten().sigmoid().tolist() for part in ("node", "edge"))
            self._seen[key] = (
                dict(zip(self.graph.turns, nodes, strict=True)),
                dict(zip(self.graph.messages, edges, strict=False)),
            )
        return self._seen[key]


def replayed(
    policy: Policy, replay: Replay, threshold: float, max_steps: int | None = None
) -> tuple[list[Decision], Taken]:
    """A run on a label's calls, with no LLM. The last decision is to stop."""
    decisions, taken, left = list[Decision](), Taken(), max_steps
    while True:
        state = {turn: call for turn, (_, call) in taken.items()}
        decisions.append(decision := policy.decide(state, threshold, left))
        if not decision.step:
            return decisions, taken
        taken |= {turn: replay.ask(turn, heard, taken) for turn, heard in decision.step.items()}
        left = left and left - 1

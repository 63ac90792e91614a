"""Labels as partial runs, with what hindsight says of each turn."""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import log, nan

import torch
from torch import Tensor

from e2cam.explainer.adaptive.replay import Replay, Taken
from e2cam.explainer.adaptive.state import RunGraph
from e2cam.explainer.data import Graphs
from e2cam.explainer.examples import Example
from e2cam.graph.pruning import Scores
from e2cam.graph.team import Edge
from e2cam.runtime.run import DECIDER, Turn

_STATES, _FEWEST, _MOST = 8000, 8, 64  # in all, and for each run
_GUIDANCE = 8.0  # how closely half of the states follow the static explainer's scores


@dataclass(frozen=True)
class Episode:
    """One repetition of one label."""

    example: Example
    graph: RunGraph
    replay: Replay

    def states(self, count: int, guide: Scores, rng: random.Random) -> Iterator[dict[str, Tensor]]:
        """Turns are drawn with no look at their replies, which would give away who is right."""
        turns, drawn = self.graph.turns, set[frozenset[Turn]]()
        for draw in range(count):
            lean = _GUIDANCE * (draw % 2)
            keys = {t: lean * guide.agents.get(t[0], 0.5) - log(rng.expovariate(1)) for t in turns}
            size = draw and min(rng.randint(1, len(turns)), rng.randint(1, len(turns) + 1))
            if (
                chosen := frozenset(sorted(turns, key=keys.__getitem__, reverse=True)[:size])
            ) not in drawn:
                drawn.add(chosen)
                yield self._state(chosen)

    @property
    def as_openers(self) -> list[float]:
        """How good each turn is as the first."""
        return self._state(frozenset())["node_good"].tolist()

    def _state(self, chosen: frozenset[Turn]) -> dict[str, Tensor]:
        graph, taken = self.graph, Taken()
        good, answered, silent = [], [], []
        needed = {(s, t) for s, t in graph.messages if self._effect(s, t) > 0}
        for turn, senders in graph.senders.items():
            name, call = self.replay.ask(turn, [s for s in senders if s in taken], taken)
            if turn in chosen:
                taken[turn] = name, call
            # An agent that is wrong itself is still worth asking if another needs its message,
            # though not before it has heard what it needs itself.
            is_ready = all(sender in taken for sender in senders if (sender, turn) in needed)
            helps = turn not in chosen and is_ready and any(s == turn for s, _ in needed)
            good.append(max(float(bool(call.correct)), helps))
            answered.append(turn in chosen and call.answer is not None)
            if call.answer is None and turn not in chosen:
                silent.append(len(good) - 1)
        if not any(answered):
            # A first reply with no answer is no wrong answer, since another turn will follow it.
            usual = sum(good) / max(1, len(good) - 1)
            good = [max(g, usual) if place in silent else g for place, g in enumerate(good)]
        tensors = graph.tensors({turn: call for turn, (_, call) in taken.items()})
        reads = [nan if t[0] == DECIDER else float((s, t) in needed) for s, t in graph.messages]
        reads += [nan] * (len(tensors["edge_ends"]) - len(reads))
        return tensors | {
            "node_good": torch.tensor(good, dtype=torch.float),
            "node_taken": torch.tensor([turn in chosen for turn in graph.turns]),
            "node_answered": torch.tensor(answered),
            "edge_needed": torch.tensor(reads),
        }

    def _effect(self, sender: Turn, turn: Turn) -> float:
        effects = self.example.effects
        if turn[0] == DECIDER:
            return effects.agents[sender[0]]
        return effects.edges[Edge(sender[0], turn[0], sender[1] < turn[1])]


def sampled_states(
    episodes: Sequence[Episode], guides: Sequence[Scores], total: int, seed: int
) -> Graphs:
    """`total` counts the episodes of both sides of the split."""
    rng, count = random.Random(seed), min(_MOST, max(_FEWEST, _STATES // total))
    columns, roles = defaultdict[str, list[Tensor]](list), 0
    for index, (episode, guide) in enumerate(zip(episodes, guides, strict=True)):
        for state in episode.states(count, guide, rng):
            own = {"node_role": state["node_role"] + roles, "query_of_graph": torch.tensor([index])}
            for name, values in (state | own).items():
                if name not in ("query", "role"):
                    columns[name].append(values)
        for name in ("query", "role"):
            columns[name].append(episode.graph.base[name])
        roles += len(episode.graph.base["role"])
    return Graphs({name: torch.cat(values) for name, values in columns.items()})

"""What each threshold of an adaptive budget saves, replayed on the validation tasks."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from e2cam.explainer.card import AdaptiveCard
from e2cam.explainer.gauge import Gauge
from e2cam.explainer.hindsight import Hindsight
from e2cam.explainer.policy import THRESHOLDS, Chances, Policy, Said
from e2cam.explainer.role_averages import role_of
from e2cam.explainer.scope import shared_traits, traits_of
from e2cam.explainer.state import State
from e2cam.runtime.run import Call, Turn

_STEP_BOUNDS = (None, 1, 2, 3)
_MOST_TEAMS, _FEWEST_LABELS = 12, 2  # for each team to get thresholds of its own


def gauged(predict: Callable[[State], Chances], labels: Sequence[Hindsight]) -> AdaptiveCard:
    seen = defaultdict(list)
    for known in labels:
        start = State.start("", known.team)
        for turn, agent in zip(start.turns, start.agents, strict=True):
            if call := known.whole.get(turn):
                used = call.reply.prompt_tokens, call.reply.completion_tokens
                seen[role_of(agent)].append(used)
    tokens = {role: tuple(np.maximum(np.mean(of, 0), 0.5).tolist()) for role, of in seen.items()}
    gauges = []
    for group in _alike(labels):
        runs = [(Policy(predict, State.start(h.label.question, h.team), tokens), h) for h in group]
        whole = sum(policy.spent(known.whole) for policy, known in runs)
        for steps in _STEP_BOUNDS[: 1 if group[0].team.program else None]:
            spent = np.sum([costs_by_threshold(*run, steps) for run in runs], axis=0)
            savings = tuple((100 * (1 - spent / whole)).round(3).tolist())
            team = shared_traits(known.team for known in group)
            gauges.append(Gauge(team=team, max_steps=steps, savings=savings))
    return AdaptiveCard(tokens=tokens, thresholds=THRESHOLDS, gauges=tuple(gauges))


def costs_by_threshold(policy: Policy, known: Hindsight, steps: int | None) -> list[float]:
    runs: dict[int, Said] = {}
    for index in bisections(runs, len(THRESHOLDS)):
        if known.team.program:
            runs[index] = _admitted(policy, known, THRESHOLDS[index])
        else:
            _, runs[index] = policy.replayed(known, THRESHOLDS[index], steps)
    return costs_of(policy, runs)


def bisections(runs: dict[int, Said], count: int) -> Iterator[int]:
    """The thresholds to add to `runs`. Between two that give the same run, so does every other."""
    yield from (0, count - 1)
    spans = [(0, count - 1)]
    for low, high in spans:
        if high - low > 1 and [*runs[low].values()] != [*runs[high].values()]:
            yield (middle := (low + high) // 2)
            spans += (low, middle), (middle, high)


def costs_of(policy: Policy, runs: dict[int, Said]) -> list[float]:
    spent = [policy.spent(runs[index]) for index in sorted(runs)]
    return list(np.interp(range(max(runs) + 1), sorted(runs), spent))


def _admitted(policy: Policy, known: Hindsight, threshold: float) -> Said:
    """A program's calls, in their own order, as if a removal changed none of the later ones."""
    said: dict[Turn, Call] = {}
    for turn, call in known.whole.items():
        heard = [said[sender] for sender in call.read if sender in said]
        if (kept := policy.admits(threshold, list(said.values()), call.agent, heard)) is not None:
            said[turn] = known.reading(call, [sender.turn for sender in kept])
    return said


def _alike(labels: Sequence[Hindsight]) -> list[list[Hindsight]]:
    """Teams that share their thresholds. One that recurs has its own, unlike a designer's."""
    traits = [traits_of(known.team) for known in labels]
    recur = len(set(map(str, traits))) <= min(_MOST_TEAMS, len(labels) / _FEWEST_LABELS)
    groups = defaultdict[str, list[Hindsight]](list)
    for known, own in zip(labels, traits, strict=True):
        groups[str(own if recur else [own["rounds"], own["decider"], own["prices"]])].append(known)
    return list(groups.values())

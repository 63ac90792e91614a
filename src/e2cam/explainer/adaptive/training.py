"""Trains the adaptive network on replayed runs, and sets its thresholds on validation tasks."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import chain
from math import log, log1p
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as bce
from torch_geometric.data import Batch
from torch_geometric.utils import to_dense_batch

from e2cam.errors import E2camError
from e2cam.explainer.adaptive.episodes import Episode, sampled_states
from e2cam.explainer.adaptive.gauge import Gauge
from e2cam.explainer.adaptive.policy import ONE_BUDGET, Policy, replayed
from e2cam.explainer.adaptive.replay import Replay, Taken
from e2cam.explainer.adaptive.state import (
    MORE_FEATURES,
    RARE,
    Habit,
    RunGraph,
    agent_of,
    ending_of,
    form_of,
)
from e2cam.explainer.card import AdaptiveCard
from e2cam.explainer.data import split_by_task
from e2cam.explainer.examples import Example
from e2cam.explainer.fitting import Fitting
from e2cam.explainer.module import ExplainerModule
from e2cam.explainer.network import Network
from e2cam.explainer.role_averages import role_of
from e2cam.explainer.scope import shared_traits, traits_of
from e2cam.explainer.trained import TrainedExplainer
from e2cam.graph.team import Team
from e2cam.hashing import derive_seed, question_digest
from e2cam.plugins import shared
from e2cam.runtime.run import Call

_THRESHOLDS = (0.0, *np.geomspace(0.001, 10, 128).round(6).tolist())
_STEP_BOUNDS = (1, 2, 3)
_COMMON, _PRIOR = 8, 5  # answers: that make a form common, and that draw its mean to the usual
_MOST_TEAMS, _FEWEST_LABELS = 12, 5  # for each team to get thresholds of its own
_GAUGES = 600  # episodes on which the savings are measured, where training tasks may serve


class AdaptiveModule(ExplainerModule):
    """One logit a turn. If it was taken: is it right? If not: would it mend a wrong answer?"""

    def fit(self, graphs: Batch, logits: dict[str, Tensor]) -> Tensor:
        nodes, good = logits["node"][:, 0], graphs.node_good
        trust = nodes.detach().masked_fill(~graphs.node_answered, -torch.inf)
        pick = to_dense_batch(trust, graphs.batch, -torch.inf)[0].argmax(1) + graphs.ptr[:-1]
        is_wrong = 1 - (good * graphs.node_answered)[pick][graphs.batch]
        loss = bce(nodes, torch.where(graphs.node_taken, good, good * is_wrong))
        if (known := ~graphs.edge_needed.isnan()).any():
            loss = loss + bce(logits["edge"][known, 0], graphs.edge_needed[known])
        return loss


def refuse_unreplayable(examples: Sequence[Example]) -> None:
    if lacking := sum(not example.calls for example in examples):
        raise E2camError(
            f"model=adaptive learns from each agent's own replies, and {lacking:,} of these labels "
            "lack them: they are older, or not from labeler=fast with agent_weight above 0. Run "
            "`e2cam label` again with that labeler. It takes what it can from the call store."
        )


def train_adaptive(
    static: TrainedExplainer, examples: Sequence[Example], fitting: Fitting, folder: Path
) -> tuple[AdaptiveCard, Network]:
    assert fitting.options.adaptive
    options = fitting.options.changed(**fitting.options.adaptive)
    encoder = shared(options.encoder)
    # Texts that told the static network nothing would only be learned by heart.
    if habits := _habits(examples) if static.card.falls_back else {}:
        options = options.changed(module={"query_noise": 0})
    else:
        endings = [ending_of(call) for example in examples for call in _calls(example)]
        encoder.embed(endings[:30_000])  # far quicker together
    forms = _forms(examples) if habits else {}
    episodes = [
        Episode(example, graph, Replay(runs))
        for example in examples
        for graph in [RunGraph(example.team, example.question, encoder, habits, forms)]
        # Where a model's replies do not vary, as recorded ones do not, one repetition will do.
        for runs in dict.fromkeys(example.calls)
    ]
    questions = [question_digest(episode.example.question) for episode in episodes]
    sides = split_by_task(questions, options.data.validation_share, options.seed)
    training, validation = ([episodes[index] for index in side] for side in sides)

    loaders = []
    for side, seed in ((training, options.seed), (validation, None)):
        inputs = [e.example.team for e in side], [e.example.question for e in side]
        states = sampled_states(
            side, static.score(*inputs, static.mean_budget), len(episodes), options.seed
        )
        loaders.append(states.loader(range(len(states)), options.data.batch_size, seed))
    torch.manual_seed(derive_seed("adaptive", options.seed))
    network = Network(options.model, static.card.embedding_size, more_features=MORE_FEATURES)
    network.centre.copy_(static.network.centre)
    if habits:
        network.centre_on(states.tensors["query"], states.tensors["role"])
    module = AdaptiveModule(network, options)
    module.budgets = ONE_BUDGET
    best, _ = replace(fitting, options=options).run(module, loaders, folder)

    tokens = _mean_tokens(training)
    # With no texts to know them by, training tasks cost what new ones do.
    spare = training if habits else []
    # And every run then starts alike, so the network could only blur each role's mean.
    openers = _openers(episodes) if habits else {}
    gauges = []
    for teams in _alike(examples):
        own, more = ([e for e in side if e.example.team in teams] for side in (validation, spare))
        runs = own + more[: max(0, _GAUGES - len(own))]
        policies = [Policy(network, episode.graph, tokens, openers) for episode in runs]
        for steps in (None, *_STEP_BOUNDS) if runs else ():
            size = (steps and len(own)) or None
            savings = _savings(policies[:size], runs[:size], steps)
            gauges.append(Gauge(team=shared_traits(teams), max_steps=steps, savings=savings))
    card = AdaptiveCard(
        model=options.model,
        habits=habits,
        forms=forms,
        tokens=tokens,
        openers=openers,
        senders_first=True,
        thresholds=_THRESHOLDS,
        gauges=tuple(gauges),
        validation=best,
    )
    return card, network


def _alike(examples: Sequence[Example]) -> list[set[Team]]:
    """Teams that share their thresholds. One that recurs has its own, unlike a designer's."""
    traits = {example.team: traits_of(example.team) for example in examples}
    kinds = len({str(own) for own in traits.values()})
    recur = kinds <= min(_MOST_TEAMS, len(examples) / _FEWEST_LABELS)
    groups = defaultdict[str, set[Team]](set)
    for team, own in traits.items():
        groups[str(own if recur else [own["rounds"], own["decider"], own["prices"]])].add(team)
    return list(groups.values())


def _mean_tokens(episodes: Sequence[Episode]) -> dict[str, tuple[float, float]]:
    seen = defaultdict(list)
    for episode in episodes:
        for agent, (_, call) in zip(
            episode.graph.agents, episode.replay.whole.values(), strict=True
        ):
            seen[role_of(agent)].append((call.reply.prompt_tokens, call.reply.completion_tokens))
    # A function may report no tokens, and then a call counts as one.
    return {
        role: tuple(np.maximum(np.mean(pairs, axis=0), 0.5).tolist())
        for role, pairs in seen.items()
    }


def _calls(example: Example) -> list[Call]:
    """Each repetition's distinct ones."""
    return [c for runs in example.calls for c in dict.fromkeys(chain.from_iterable(runs))]


def _habits(examples: Sequence[Example]) -> dict[str, Habit]:
    seen = defaultdict(list)
    for example in examples:
        for call in _calls(example):
            seen[role_of(agent_of(example.team, call.agent))].append(call)
    habits = {}
    for role, calls in seen.items():
        right = sum(bool(call.correct) for call in calls)
        odds = (right + 1) / (len(calls) - right + 1)
        habits[role] = (
            log(odds),
            float(np.mean([log1p(c.reply.completion_tokens) for c in calls])),
        )
    return habits


def _forms(examples: Sequence[Example]) -> dict[str, float]:
    calls = (call for example in examples for call in _calls(example))
    answers = [(form_of(c.answer), bool(c.correct)) for c in calls if c.answer is not None]
    counts = Counter(form for form, _ in answers)
    usual, leads = sum(right for _, right in answers) / max(1, len(answers)), {RARE: list[float]()}
    for form, right in answers:
        leads.setdefault(form if counts[form] >= _COMMON else RARE, []).append(right - usual)
    return {form: sum(values) / (len(values) + _PRIOR) for form, values in leads.items()}


def _openers(episodes: Sequence[Episode]) -> dict[str, float]:
    seen = defaultdict(list)
    for episode in episodes:
        graph = episode.graph
        for (_, index), agent, good in zip(
            graph.turns, graph.agents, episode.as_openers, strict=True
        ):
            if not index:
                seen[role_of(agent)].append(good)
    return {role: float(np.mean(values)) for role, values in seen.items()}


def _savings(
    policies: Sequence[Policy], episodes: Sequence[Episode], steps: int | None
) -> tuple[float, ...]:
    """For each threshold, the percentage of the whole runs' cost."""
    pairs = [(policy, episode.replay) for policy, episode in zip(policies, episodes, strict=True)]
    spent = np.sum([_costs(*pair, steps) for pair in pairs], axis=0)
    whole = sum(_cost(policy, replay.whole) for policy, replay in pairs)
    return tuple((100 * (1 - spent / whole)).round(3).tolist())


def _costs(policy: Policy, replay: Replay, steps: int | None) -> list[float]:
    """For each threshold. Between two that give the same run, so does every other."""

    @cache
    def run(index: int) -> tuple[object, float]:
        decisions, taken = replayed(policy, replay, _THRESHOLDS[index], steps)
        return [decision.step for decision in decisions], _cost(policy, taken)

    def between(low: int, high: int) -> list[float]:
        if high - low == 1 or run(low) == run(high):
            return [run(high)[1]] * (high - low)
        return between(low, (low + high) // 2) + between((low + high) // 2, high)

    return [run(0)[1], *between(0, len(_THRESHOLDS) - 1)]


def _cost(policy: Policy, taken: Taken) -> float:
    return sum(
        policy.prices[t].of(c.reply.prompt_tokens, max(1, c.reply.completion_tokens))
        for t, (_, c) in taken.items()
    )

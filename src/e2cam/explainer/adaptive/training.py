"""Trains the adaptive network on replayed runs, and sets its thresholds on validation tasks."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as bce
from torch_geometric.data import Batch
from torch_geometric.utils import to_dense_batch

from e2cam.errors import E2camError
from e2cam.explainer.adaptive.episodes import Episode, sampled_states
from e2cam.explainer.adaptive.policy import ONE_BUDGET, Policy, replayed
from e2cam.explainer.adaptive.replay import Replay, Taken
from e2cam.explainer.adaptive.state import MORE_FEATURES, RunGraph
from e2cam.explainer.card import AdaptiveCard
from e2cam.explainer.data import split_by_task
from e2cam.explainer.examples import Example
from e2cam.explainer.fitting import Fitting
from e2cam.explainer.module import ExplainerModule
from e2cam.explainer.network import Network
from e2cam.explainer.role_averages import role_of
from e2cam.explainer.trained import TrainedExplainer
from e2cam.hashing import derive_seed, question_digest
from e2cam.plugins import shared

_THRESHOLDS = (0.0, *np.geomspace(0.003, 30, 49).round(5).tolist())
_STEP_BOUNDS = (0, 1, 2, 3)  # 0 stands for no bound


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
    encoder.embed(
        [c.said.ending for e in examples for calls in e.calls for c in calls.values()][:30_000]
    )
    episodes = [
        Episode(example, graph, Replay(example.team, calls))
        for example in examples
        for graph in [RunGraph(example.team, example.question, encoder)]
        # Where a model's replies do not vary, as recorded ones do not, one repetition will do.
        for calls in {tuple(call.said for call in of.values()): of for of in example.calls}.values()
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
    module = AdaptiveModule(network, options)
    module.budgets = ONE_BUDGET
    best, _ = replace(fitting, options=options).run(module, loaders, folder)

    tokens = _mean_tokens(training)
    policies = [Policy(network, episode.graph, tokens) for episode in validation]
    savings = {
        steps: tuple(_saving(policies, validation, t, steps or None) for t in _THRESHOLDS)
        for steps in _STEP_BOUNDS
    }
    card = AdaptiveCard(
        model=options.model, tokens=tokens, thresholds=_THRESHOLDS, savings=savings, validation=best
    )
    return card, network


def _mean_tokens(episodes: Sequence[Episode]) -> dict[str, tuple[float, float]]:
    seen = defaultdict(list)
    for episode in episodes:
        for agent, (_, call) in zip(
            episode.graph.agents, episode.replay.whole.values(), strict=True
        ):
            seen[role_of(agent)].append((call.said.input, call.said.output))
    # A function may report no tokens, and then a call counts as one.
    return {
        role: tuple(np.maximum(np.mean(pairs, axis=0), 0.5).tolist())
        for role, pairs in seen.items()
    }


def _saving(
    policies: Sequence[Policy], episodes: Sequence[Episode], threshold: float, steps: int | None
) -> float:
    """The percentage of the whole runs' cost."""
    spent = whole = 0.0
    for policy, episode in zip(policies, episodes, strict=True):
        _, taken = replayed(policy, episode.replay, threshold, steps)
        spent, whole = spent + _cost(policy, taken), whole + _cost(policy, episode.replay.whole)
    return round(100 * (1 - spent / whole), 3) if whole else 0.0


def _cost(policy: Policy, taken: Taken) -> float:
    return sum(
        policy.prices[t].of(c.said.input, max(1, c.said.output)) for t, (_, c) in taken.items()
    )

"""What the network is to say of each agent and edge, at each budget, and how much that counts."""

from collections.abc import Sequence
from math import nan
from typing import Literal

import numpy as np

from e2cam.explainer.examples import Example
from e2cam.explainer.options import EdgeTargets
from e2cam.explainer.ranks import Floats, Ints, membership
from e2cam.graph.budget import Budget
from e2cam.graph.pruning import PruningRule, retention
from e2cam.graph.team import Part, Team

PartKind = Literal["node", "edge"]
PARTS: tuple[PartKind, ...] = ("edge", "node")
_REPRESENTATIVE, _REPRESENTATIVE_AT_MOST = 5.0, 40.0  # its weight
_EFFECT, _NO_EFFECT = 5.0, 0.5  # a feature's weight, so that a typical graph has about 1 an item


def parts(team: Team, kind: PartKind) -> Sequence[Part]:
    return team.agent_ids if kind == "node" else team.edges


def effects_of(examples: Sequence[Example], kind: PartKind) -> tuple[Floats, Ints]:
    """Each item's effect, and its graph. NaN where it was not measured, or cannot be removed."""
    effects: list[float] = []
    for example in examples:
        known = dict([*example.effects.agents.items(), *example.effects.edges.items()])
        known.pop(example.team.output or "", None)
        effects += (known.get(part, nan) for part in parts(example.team, kind))
    sizes = [len(parts(example.team, kind)) for example in examples]
    return np.array(effects), np.repeat(np.arange(len(examples)), sizes)


def targets_of(
    examples: Sequence[Example],
    kind: PartKind,
    budgets: Sequence[Budget],
    rule: PruningRule,
    edge_targets: EdgeTargets = "top_k",
) -> dict[str, Floats]:
    """For each item: its `effect`, its `weight` in the loss, and a `target` for each budget.

    The target is the chance that the budget keeps the item, were the team pruned by its label.
    """
    effect, graph = effects_of(examples, kind)
    ranked = np.nan_to_num(effect, nan=np.inf)  # an output agent always stays
    count = rule.agents_kept if kind == "node" else rule.edges_kept
    by_size = {len(parts(e.team, kind)): e.team for e in examples}
    kept = {size: [count(team, budget) for budget in budgets] for size, team in by_size.items()}
    target = membership(ranked, graph, np.array([kept[len(parts(e.team, kind))] for e in examples]))
    if kind == "edge" and edge_targets == "subgraph":
        target = np.concatenate([_subgraph_targets(e, budgets, rule) for e in examples])

    source = np.array([example.kind for example in examples])[graph]
    weight = np.where(source == "signed", _signed_weights(examples, kind, effect, graph), 1.0)
    # Most omissions of a feature change nothing, and at full weight they would drown the few that
    # do. Its target is above a half where omitting it hurts, and below where it helps.
    is_feature, size = source == "features", _EFFECT * np.abs(effect) + _NO_EFFECT
    hurts = (_EFFECT * np.maximum(effect, 0) + _NO_EFFECT / 2) / size
    return {
        "effect": effect,
        "target": np.nan_to_num(np.where(is_feature[:, None], hurts[:, None], target)),
        "weight": np.where(np.isnan(effect), 0, np.where(is_feature, size, weight)),
    }


def _subgraph_targets(example: Example, budgets: Sequence[Budget], rule: PruningRule) -> Floats:
    """After the edges of removed agents have gone."""
    team = example.team
    if example.kind == "features":
        return np.zeros((len(team.edges), len(budgets)))
    kept = [retention(team, example.effects, budget, rule).edges for budget in budgets]
    return np.array([[chances[edge] for edge in team.edges] for chances in kept]).T


def _signed_weights(
    examples: Sequence[Example], kind: PartKind, effect: Floats, graph: Ints
) -> Floats:
    """A graph counts by how far its effects lie apart, so one with no signal does not at all."""
    highest, lowest = np.full((2, len(examples)), np.nan)
    np.fmax.at(highest, graph, effect)
    np.fmin.at(lowest, graph, effect)
    spread = np.nan_to_num(highest - lowest)
    # A representative speaks for the graphs that had no search, and no more: some are by chance.
    searched = max(1, sum(example.searched for example in examples))
    extra = min(_REPRESENTATIVE_AT_MOST, _REPRESENTATIVE * len(examples) / searched)
    stands_for = [part in e.representatives for e in examples for part in parts(e.team, kind)]
    usual = spread[spread > 0].mean() if spread.any() else 1.0
    return np.asarray(spread[graph] / usual * np.where(stands_for, extra, 1.0))

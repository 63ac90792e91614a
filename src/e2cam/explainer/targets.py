"""What each call and message is worth, and what the network is to say of it at each budget."""

from collections.abc import Callable
from functools import cache
from math import nan
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from e2cam.explainer.features import rows_of
from e2cam.explainer.hindsight import Hindsight
from e2cam.explainer.options import TrainingOptions
from e2cam.explainer.ranks import Floats, membership
from e2cam.explainer.state import State, part_of, part_rows
from e2cam.graph.pruning import Scores, retention
from e2cam.runtime.run import DECIDER

PartKind = Literal["node", "edge"]
PARTS: tuple[PartKind, ...] = ("node", "edge")
# Worths from -1 to 1, for `state.turns` and for `state.reads`. NaN is not learned from.
Target = Callable[[State, Hindsight], tuple[ArrayLike, ArrayLike]]
_SUBSETS = 256


class Utility:
    """The paper's: what the label says of each agent and edge."""

    def __call__(self, state: State, hindsight: Hindsight) -> tuple[Floats, Floats]:
        effects, last = hindsight.effects, state.run.team.rounds - 1
        turns = [
            effects.get(name, nan) if name != DECIDER and nth == last else 0
            for name, nth in state.turns
        ]
        return np.array(turns, float), np.array([effects.get(part_of(r), nan) for r in state.reads])


class Worth(Utility):
    """Adds how often a call's answer mends a wrong vote, over subsets of every size of those left.

    So a right answer counts for more where it confirms another. Once the vote so far is right, no
    more can be learned of what would mend it.
    """

    def __call__(self, state: State, hindsight: Hindsight) -> tuple[Floats, Floats]:
        turns, reads = super().__call__(state, hindsight)
        calls = [state.said.get(turn) or hindsight.whole.get(turn) for turn in state.turns]
        answers = [call and call.answer for call in calls]
        known = list(dict.fromkeys(answer for answer in answers if answer is not None))
        if not (right := np.array([a in hindsight.right_answers for a in known])).any():
            return turns, reads
        ballots = np.array([[answer == other for other in known] for answer in answers], float)
        # The team's own answer, if it is asked for, outvotes all the others.
        ballots[[name in (DECIDER, state.run.team.output) for name, _ in state.turns]] *= len(calls)
        made = np.array([turn in state.said for turn in state.turns])

        def wins(votes: Floats) -> Floats:
            top = (votes == votes.max(-1, keepdims=True)) & (votes > 0)
            return np.asarray(top[..., right].sum(-1) / np.maximum(1, top.sum(-1)))

        if wins(made @ ballots) == 1:
            return turns * nan, reads * nan
        subsets, weights = _subsets(len(made))
        chosen = subsets | made
        others = (chosen @ ballots)[None] - chosen.T[..., None] * ballots[:, None]
        with_it, without = wins(others + ballots[:, None]) @ weights, wins(others) @ weights
        gain = np.maximum(0, with_it - without) / np.maximum(1e-9, 1 - without)
        # A reply with no answer is no wrong answer, since another call will take its place.
        is_silent = np.array([answer is None for answer in answers])
        if (others := gain[~is_silent & ~made]).size:
            is_silent[state.ends[:, 0]] = False  # a message is judged by its effect
            gain[is_silent] = others.mean()
        return (turns + gain * (1 - turns.clip(0))).round(6), reads


def targets_of(
    state: State, hindsight: Hindsight, target: Target, options: TrainingOptions
) -> dict[str, Floats]:
    """For each row: its `effect`, a `target` for each budget, and if a static one `prunes` it.

    A static budget's target is the chance that it keeps the part, were the team pruned by these
    effects. Any other is the chance that a call is needed or, once made, that it is right.
    """
    team, said, rule = state.run.team, state.said, options.pruning
    given = target(state, hindsight)
    nodes, edges = rows_of(given[0], len(state.turns)), rows_of(given[1], len(state.reads))
    for row, turn in enumerate(state.turns):
        if turn in said:
            nodes[row] = said[turn].answer in hindsight.right_answers
    edges[[turn in said for _, turn in state.reads]] = nan
    found, rows = dict[str, Floats](), part_rows(team)
    is_pinned = np.array([agent in team.pinned for agent in team.agent_ids])
    agents = np.where(is_pinned, np.inf, np.nan_to_num(nodes[rows["node"]]))
    ranked = {"node": agents, "edge": np.nan_to_num(edges[rows["edge"]])}
    for part, effect in zip(PARTS, (nodes, edges), strict=True):
        columns = np.tile(effect.clip(0, 1)[:, None], len(options.columns))
        prunes = np.zeros(len(effect), bool)
        if not said and (own := rows[part]):
            prunes[own] = ranked[part] < np.inf
            count = rule.agents_kept if part == "node" else rule.edges_kept
            kept = np.array([[count(team, budget) for budget in options.budgets]])
            chances = membership(ranked[part], np.zeros(len(own), int), kept)
            if part == "edge" and options.data.edge_targets == "subgraph":
                scores = Scores.of(team, agents.tolist(), ranked[part].tolist())
                left = [retention(team, scores, budget, rule).edges for budget in options.budgets]
                chances = np.array([[of[edge] for of in left] for edge in team.edges])
            columns[np.compress(prunes[own], own), : len(options.budgets)] = chances[prunes[own]]
        effect = np.where(prunes | options.adaptive, effect, nan)
        found |= {f"{part}_effect": effect, f"{part}_target": columns, f"{part}_prunes": prunes}
    return found


@cache
def _subsets(size: int) -> tuple[Floats, Floats]:
    """With weights that give each size an equal share, as Shapley's do. Of many, a sample."""
    rng = np.random.default_rng(0)
    if 2**size > _SUBSETS:
        subsets = rng.random((_SUBSETS, size)) < np.linspace(0, 1, _SUBSETS)[:, None]
    else:
        subsets = np.arange(2**size)[:, None] >> np.arange(size) & 1 > 0
    weights = 1 / np.bincount(sizes := subsets.sum(1))[sizes]
    return subsets, weights / weights.sum()

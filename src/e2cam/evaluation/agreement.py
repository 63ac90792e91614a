"""How well two labellings of the same graphs agree."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any

from e2cam.evaluation.statistics import kendall_tau, mean_columns, task_means
from e2cam.graph.budget import Budget
from e2cam.graph.pruning import PruningRule, Scores, top_k_chances
from e2cam.labeling.labels import Label

Pair = tuple[Label, Label]
_LOWEST = {"kendall_tau": -1, "kept_by_both": 0}  # of each measure


def shared_graphs(first: Sequence[Label], second: Sequence[Label]) -> list[Pair]:
    others = {(x.question, x.graph_id): x for x in second if not x.failure}
    finished = {(x.question, x.graph_id): x for x in first if not x.failure}
    return [(label, others[key]) for key, label in finished.items() if key in others]


def utilities(label: Label) -> Scores:
    agents = {node.id: node.utility or 0.0 for node in label.nodes}
    return Scores(agents, {edge.edge: edge.utility or 0.0 for edge in label.edges})


def measure_agreement(pairs: Sequence[Pair], budget: Budget) -> list[dict[str, Any]]:
    """A row for each kind of part and measure, over the graphs on which that is defined."""
    values, chances, rows = defaultdict(list), defaultdict(list), []
    for first, second in pairs:
        team, rule = first.read_team(), first.pruning_rule or PruningRule()
        kept = {"edges": rule.edges_kept(team, budget), "agents": rule.agents_kept(team, budget)}
        for part in kept:
            one, other = (getattr(utilities(label), part) for label in (first, second))
            for name, value, chance in _measures(one, other, kept[part]):
                values[part, name].append((0, first.question, value))
                chances[part, name].append((0, first.question, chance))
    for part, name in product(("edges", "agents"), _LOWEST):
        own = values[part, name]
        value, low, high = mean_columns(name, task_means(own), _LOWEST[name], 1).values()
        by_chance = float(task_means(chances[part, name]).mean()) if own else None
        row = {"part": part, "measure": name, "graphs": len(own)}
        rows.append(row | {"value": value, "low": low, "high": high, "chance": by_chance})
    return rows


def _measures(
    first: Mapping[Any, float], second: Mapping[Any, float], kept: int
) -> Iterator[tuple[str, float, float]]:
    """Each that is defined, with its value and its value by chance."""
    items = list(first)
    if (tau := kendall_tau(list(first.values()), [second[item] for item in items])) is not None:
        yield "kendall_tau", tau, 0.0
    if 0 < kept < len(items):
        # The share of one's kept items that the other keeps, ties falling at random.
        one, other = (top_k_chances(items, scores, kept) for scores in (first, second))
        yield "kept_by_both", sum(one[i] * other[i] for i in items) / kept, kept / len(items)

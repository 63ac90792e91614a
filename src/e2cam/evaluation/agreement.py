"""How well two labellings of the same graphs agree."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import product
from statistics import fmean
from typing import Any

from e2cam.evaluation.statistics import kendall_tau, mean_of_strata
from e2cam.graph.budget import Budget
from e2cam.graph.pruning import PruningRule, top_k_chances
from e2cam.graph.team_file import team_from_dict
from e2cam.labeling.labels import Label

Pair = tuple[Label, Label]
_Utilities = Mapping[Any, float]
_Figures = tuple[float, float]  # a measure of one graph, and its value by chance


def shared_graphs(first: Sequence[Label], second: Sequence[Label]) -> list[Pair]:
    others = {(x.question, x.graph_id): x for x in second if not x.failure}
    finished = {(x.question, x.graph_id): x for x in first if not x.failure}
    return [(label, others[key]) for key, label in finished.items() if key in others]


def measure_agreement(pairs: Sequence[Pair], budget: Budget) -> list[dict[str, Any]]:
    """A row for each kind of part and measure, over the graphs on which that is defined."""
    found: dict[tuple[str, str], dict[str, list[_Figures]]] = {
        key: defaultdict(list) for key in product(("edges", "agents"), _MEASURES)
    }
    for first, second in pairs:
        team, rule = team_from_dict(first.team), first.pruning_rule or PruningRule()
        kept = {"edges": rule.edges_kept(team, budget), "agents": rule.agents_kept(team, budget)}
        one, other = _utilities(first), _utilities(second)
        for (part, name), by_task in found.items():
            if figures := _MEASURES[name](one[part], other[part], kept[part]):
                by_task[first.question].append(figures)
    return [_summarise(*key, list(by_task.values())) for key, by_task in found.items()]


def _utilities(label: Label) -> dict[str, _Utilities]:
    return {
        "edges": {edge.edge: edge.utility or 0.0 for edge in label.edges},
        "agents": {node.id: node.utility or 0.0 for node in label.nodes},
    }


def _rank_correlation(first: _Utilities, second: _Utilities, kept: int) -> _Figures | None:
    tau = kendall_tau(list(first.values()), [second[item] for item in first])
    return None if tau is None else (tau, 0.0)


def _overlap(first: _Utilities, second: _Utilities, kept: int) -> _Figures | None:
    """The share of one's kept items that the other keeps, ties falling at random."""
    items = list(first)
    if not 0 < kept < len(items):
        return None
    one, other = (top_k_chances(items, scores, kept) for scores in (first, second))
    return sum(one[item] * other[item] for item in items) / kept, kept / len(items)


_MEASURES = {"kendall_tau": _rank_correlation, "kept_by_both": _overlap}


def _summarise(part: str, name: str, tasks: Sequence[Sequence[_Figures]]) -> dict[str, Any]:
    row = {"part": part, "measure": name, "graphs": sum(map(len, tasks))}
    if not tasks:
        return row | dict.fromkeys(("value", "low", "high", "chance"))
    lowest = -1 if name == "kendall_tau" else 0
    found = mean_of_strata([[fmean(value for value, _ in task) for task in tasks]], lowest, 1)
    chance = fmean(fmean(chance for _, chance in task) for task in tasks)
    return row | {"value": found.mean, "low": found.low, "high": found.high, "chance": chance}

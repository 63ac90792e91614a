"""How well two labellings of the same graphs agree."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from e2cam.evaluation.statistics import kendall_tau, mean_of_strata
from e2cam.graph.budget import Budget
from e2cam.graph.pruning import PruningRule, top_k_chances
from e2cam.graph.team_file import team_from_dict
from e2cam.labeling.labels import Label

Pair = tuple[Label, Label]


@dataclass(frozen=True)
class Agreement:
    """The figures are None where no graph has a defined value."""

    part: str
    measure: str
    graphs: int  # those on which the measure is defined
    value: float | None = None
    low: float | None = None
    high: float | None = None
    chance: float | None = None


@dataclass(frozen=True)
class _Rankings:
    question: str
    first: Mapping[Any, float]
    second: Mapping[Any, float]
    kept: int


def shared_graphs(first: Sequence[Label], second: Sequence[Label]) -> list[Pair]:
    others = {(x.question, x.graph_id): x for x in second if not x.failure}
    finished = {(x.question, x.graph_id): x for x in first if not x.failure}
    return [(label, others[key]) for key, label in finished.items() if key in others]


def measure_agreement(pairs: Sequence[Pair], budget: Budget) -> list[Agreement]:
    parts: dict[str, list[_Rankings]] = {"edges": [], "agents": []}
    for first, second in pairs:
        team, rule = team_from_dict(first.team), first.pruning_rule or PruningRule()
        edges = [
            {edge.edge: edge.utility or 0.0 for edge in label.edges} for label in (first, second)
        ]
        agents = [
            {node.id: node.utility or 0.0 for node in label.nodes} for label in (first, second)
        ]
        for part, (one, other), kept in (
            ("edges", edges, rule.edges_kept(team, budget)),
            ("agents", agents, rule.agents_kept(team, budget)),
        ):
            parts[part].append(_Rankings(first.question, one, other, kept))
    return [
        _summarise(part, name, graphs, measure, bounds)
        for part, graphs in parts.items()
        for name, measure, bounds in (
            ("kendall_tau", _rank_correlation, (-1, 1)),
            ("kept_by_both", _overlap, (0, 1)),
        )
    ]


def _rank_correlation(graph: _Rankings) -> tuple[float, float] | None:
    """Kendall's τ-b and its value by chance."""
    tau = kendall_tau(list(graph.first.values()), [graph.second[item] for item in graph.first])
    return None if tau is None else (tau, 0.0)


def _overlap(graph: _Rankings) -> tuple[float, float] | None:
    """The share of one's kept items that the other keeps, ties falling at random; and by chance."""
    items = list(graph.first)
    if not 0 < graph.kept < len(items):
        return None
    first, second = (top_k_chances(items, s, graph.kept) for s in (graph.first, graph.second))
    return sum(first[item] * second[item] for item in items) / graph.kept, graph.kept / len(items)


def _summarise(
    part: str,
    name: str,
    graphs: Sequence[_Rankings],
    measure: Callable[[_Rankings], tuple[float, float] | None],
    bounds: tuple[float, float],
) -> Agreement:
    by_task = defaultdict(list)
    for graph in graphs:
        if figures := measure(graph):
            by_task[graph.question].append(figures)
    if not by_task:
        return Agreement(part, name, 0)
    tasks = list(by_task.values())
    found = mean_of_strata([[fmean(value for value, _ in task) for task in tasks]], *bounds)
    chance = fmean(fmean(chance for _, chance in task) for task in tasks)
    return Agreement(part, name, sum(map(len, tasks)), found.mean, found.low, found.high, chance)

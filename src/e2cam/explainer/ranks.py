"""Where each item stands within its graph, for many graphs at once and with no pairs listed."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[Any]
Ints = NDArray[np.integer]


def standing(values: Floats, graph: Ints) -> tuple[Ints, Ints]:
    """For each item, how many of its graph are above it, and how many tie with it (itself too)."""
    order = np.lexsort((-values, graph))
    graphs, ranked, places = graph[order], values[order], np.arange(len(values))
    starts_graph = np.diff(graphs, prepend=-1) != 0
    starts_tie = starts_graph | (ranked != np.roll(ranked, 1))
    tie = np.cumsum(starts_tie) - 1
    above, tied = np.empty_like(places), np.empty_like(places)
    above[order] = places[starts_tie][tie] - places[starts_graph][np.cumsum(starts_graph) - 1]
    tied[order] = np.bincount(tie)[tie]
    return above, tied


def membership(values: Floats, graph: Ints, kept: Ints) -> Floats:
    """Of the best `kept[graph, column]`. Items tied at the boundary share the places left."""
    above, tied = standing(values, graph)
    return np.clip((kept[graph] - above[:, None]) / tied[:, None], 0, 1)

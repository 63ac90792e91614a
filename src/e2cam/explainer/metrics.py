"""How well scores rank the items within each graph, which is all that pruning uses."""

import numpy as np

from e2cam.explainer.ranks import Floats, Ints, membership, standing


def ranking_metrics(scores: Floats, effects: Floats, graph: Ints, graphs: int) -> dict[str, Floats]:
    """A value for each graph, and NaN where its effects are all tied.

    An item is useful if its effect is above its graph's mean. `auc` is the chance that a useful
    item scores above another (0.5 by chance). `top_k` is the share of useful items among as many
    of the best scored. `spearman` is the correlation of the two rankings.
    """

    def total(values: Floats) -> Floats:
        return np.bincount(graph, values, graphs)

    def centred_ranks(values: Floats) -> Floats:
        above, tied = standing(values, graph)
        return (size[graph] - tied) / 2 - above

    with np.errstate(divide="ignore", invalid="ignore"):
        size = total(np.ones(len(graph)))
        centred = effects - (total(effects) / size)[graph]
        useful = (centred > 1e-6).astype(float)
        count, ours, theirs = total(useful), centred_ranks(scores), centred_ranks(effects)
        chosen = membership(scores, graph, count.astype(int)[:, None])[:, 0]
        spreads = np.sqrt(total(ours**2) * total(theirs**2))
        found = {
            "auc": 0.5 + total(ours * useful) / (count * (size - count)),
            "spearman": np.nan_to_num(total(ours * theirs) / spreads),  # 0 where all scores tie
            "top_k": total(chosen * useful) / count,
        }
    return {name: np.where(count > 0, values, np.nan) for name, values in found.items()}

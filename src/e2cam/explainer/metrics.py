"""How well scores rank the items within each graph, which is all that pruning uses."""

import torch
from torch import Tensor
from torch_geometric.utils import to_dense_batch


def ranking_metrics(scores: Tensor, targets: Tensor, graph_of_item: Tensor) -> dict[str, Tensor]:
    """One value for each graph and budget whose targets are not all tied.

    `auc` is the share of unequal pairs that are in the right order (0.5 by chance). `precision`
    is the target mass on the k best-scored items over the most there could be, where k is the
    number of items kept.
    """
    if not len(scores):
        return {}
    dense_scores, present = to_dense_batch(scores, graph_of_item, fill_value=-torch.inf)
    dense_targets, _ = to_dense_batch(targets, graph_of_item)
    score, target = dense_scores.mT, dense_targets.mT  # [graphs, budgets, items]

    both_present = (present[:, :, None] & present[:, None, :]).unsqueeze(1)
    better = (target[..., :, None] > target[..., None, :] + 1e-6) & both_present
    first, second = score[..., :, None], score[..., None, :]
    agreement = (first > second) + 0.5 * (first == second)
    pairs = better.sum((-1, -2))
    auc = (agreement * better).sum((-1, -2)) / pairs

    k = target.sum(-1, keepdim=True).round().clamp(min=1)
    top = torch.arange(target.size(-1), device=target.device) < k
    found = (target.gather(-1, score.argsort(-1, descending=True)) * top).sum(-1)
    possible = (target.sort(-1, descending=True).values * top).sum(-1)
    return {"auc": auc[pairs > 0], "precision": (found / possible)[pairs > 0]}

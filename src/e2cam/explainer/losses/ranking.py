"""A pairwise loss (RankNet), since pruning uses only the order within a graph."""

import torch
from torch import Tensor, nn


class Ranking(nn.Module):
    """Each pair counts by how far its effects lie apart."""

    learns_from = "effect"

    def forward(self, logits: Tensor, targets: Tensor, graph: Tensor) -> Tensor:
        sizes = torch.bincount(graph)
        others = sizes[graph]  # the rows of a graph lie together
        first = torch.repeat_interleave(others)
        place = torch.arange(len(first), device=graph.device) - (others.cumsum(0) - others)[first]
        second = (sizes.cumsum(0) - sizes)[graph[first]] + place
        gap = targets[first, 0] - targets[second, 0]
        first, second, gap = first[gap > 0], second[gap > 0], gap[gap > 0]
        losses = nn.functional.softplus(logits[second] - logits[first]).mean(1)
        return (losses * gap).sum() / gap.sum().clamp(min=1e-6)

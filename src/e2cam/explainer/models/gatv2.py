"""Attention over an agent's neighbours (Brody et al., 2022)."""

from torch import nn
from torch_geometric.nn import GATv2Conv

from e2cam.explainer.models.base import MessagePassingModel, TwoWayLayer


class GATv2(MessagePassingModel):
    def layer(self, width: int, edge_dim: int) -> nn.Module:
        return TwoWayLayer(
            width, lambda: GATv2Conv(width, width, edge_dim=edge_dim, add_self_loops=False)
        )

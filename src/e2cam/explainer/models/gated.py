"""Gated graph convolutions (Bresson and Laurent, 2017). Means suit any team size."""

from torch import nn
from torch_geometric.nn import ResGatedGraphConv

from e2cam.explainer.models.base import MessagePassingModel, TwoWayLayer


class Gated(MessagePassingModel):
    def layer(self, width: int, edge_dim: int) -> nn.Module:
        return TwoWayLayer(
            width,
            lambda: ResGatedGraphConv(
                width, width, edge_dim=edge_dim, root_weight=False, aggr="mean"
            ),
        )

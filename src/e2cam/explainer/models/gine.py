"""A graph isomorphism network with edge features (Hu et al., 2020)."""

from torch import nn
from torch_geometric.nn import GINEConv

from e2cam.explainer.models.base import MessagePassingModel, TwoWayLayer, mlp


class GINE(MessagePassingModel):
    def layer(self, width: int, edge_dim: int) -> nn.Module:
        return TwoWayLayer(width, lambda: GINEConv(mlp(width, width), edge_dim=edge_dim))

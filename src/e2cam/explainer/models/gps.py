"""Messages along the edges, and attention between all of a team (Rampášek et al., 2022)."""

import torch
from torch import Tensor, nn
from torch_geometric.data import Batch
from torch_geometric.nn import GINEConv, GPSConv

from e2cam.explainer.models.base import MessagePassingModel, mlp


class GPS(MessagePassingModel):
    def layer(self, width: int, edge_dim: int) -> nn.Module:
        return _Layer(width, edge_dim)


class _Layer(nn.Module):
    def __init__(self, width: int, edge_dim: int) -> None:
        super().__init__()
        local = GINEConv(mlp(width, width), edge_dim=edge_dim + 1)
        # A batch norm would make a team's scores depend on the teams beside it.
        self.conv = GPSConv(width, local, norm="layer_norm", norm_kwargs={"mode": "node"})

    def forward(self, state: Tensor, graphs: Batch) -> Tensor:
        both_ways = torch.cat([graphs.edge_index, graphs.edge_index.flip(0)], dim=1)
        marked = [nn.functional.pad(graphs.edge_attr, (0, 1), value=way) for way in (0, 1)]
        new: Tensor = self.conv(state, both_ways, graphs.batch, edge_attr=torch.cat(marked))
        return new

"""No message passing: the control that shows what the graph adds."""

from torch import Tensor, nn
from torch_geometric.data import Batch

from e2cam.explainer.models.base import MessagePassingModel, mlp


class MLP(MessagePassingModel):
    def layer(self, width: int, edge_dim: int) -> nn.Module:
        return _ResidualBlock(width)


class _ResidualBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.block = nn.Sequential(nn.LayerNorm(width), mlp(width, width))

    def forward(self, state: Tensor, graphs: Batch) -> Tensor:
        change: Tensor = self.block(state)
        return state + change

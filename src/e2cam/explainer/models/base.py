"""What the shipped models share. They differ only in how agents pass messages."""

from collections.abc import Callable

import torch
from pydantic import NonNegativeInt, validate_call
from torch import Tensor, nn
from torch_geometric.data import Batch
from torch_geometric.nn import global_mean_pool

from e2cam.explainer.options import Rate
from e2cam.settings import Count


class MessagePassingModel(nn.Module):
    """The budget enters only at the heads, so one pass over a graph serves every budget."""

    @validate_call
    def __init__(
        self,
        node_dim: int,
        edge_dim: int,
        embedding_dim: int,
        responsibility: bool = False,
        width: Count = 64,
        layers: NonNegativeInt = 1,
        dropout: Rate = 0.3,
    ) -> None:
        super().__init__()
        self._sizes = [embedding_dim, embedding_dim, node_dim - 2 * embedding_dim]
        self.query, self.role = nn.Linear(embedding_dim, width), nn.Linear(embedding_dim, width)
        self.node = mlp(3 * width + self._sizes[2], width)
        self.layers = nn.ModuleList(self.layer(width, edge_dim) for _ in range(layers))
        self.budget = mlp(2, width)
        self.edge_head = _Head(3 * width + edge_dim, width, dropout)
        self.node_head = _Head(2 * width, width, dropout)
        self.responsibility_head = _Head(2 * width, width, dropout) if responsibility else None

    def layer(self, width: int, edge_dim: int) -> nn.Module:
        """Maps the agents' states and the batch to their new states."""
        raise NotImplementedError

    def forward(self, graphs: Batch, budgets: Tensor) -> dict[str, Tensor]:
        query, role, rest = graphs.x.split(self._sizes, dim=1)
        query, role = self.query(query), self.role(role)
        # The product makes it easy to learn that a role suits a kind of question.
        state = self.node(torch.cat([query, role, query * role, rest], dim=1))
        for layer in self.layers:
            state = layer(state, graphs)
        summary = global_mean_pool(state, graphs.batch)[graphs.batch]
        source, target = graphs.edge_index
        edges = torch.cat([state[source], state[target], summary[source], graphs.edge_attr], dim=1)
        nodes = torch.cat([state, summary], dim=1)
        budget = self.budget(4 * budgets - 2)
        # Where the question tells nothing, weight decay leaves each role's prior in charge.
        logits = {
            "edge": graphs.edge_prior + self.edge_head(edges, budget),
            "node": graphs.node_prior + self.node_head(nodes, budget),
        }
        if self.responsibility_head:
            logits["responsibility"] = self.responsibility_head(nodes, torch.zeros_like(budget[:1]))
        return logits


class TwoWayLayer(nn.Module):
    """Passes messages along the edges and against them, each with a convolution of its own."""

    def __init__(self, width: int, convolution: Callable[[], nn.Module]) -> None:
        super().__init__()
        self.along, self.against, self.norm = convolution(), convolution(), nn.LayerNorm(width)
        # Messages start faint, or they drown an agent's own features before those are learned.
        self.layer_scale = nn.Parameter(torch.full((width,), 0.1))

    def forward(self, state: Tensor, graphs: Batch) -> Tensor:
        normed = self.norm(state)
        heard = self.along(normed, graphs.edge_index, graphs.edge_attr)
        told = self.against(normed, graphs.edge_index.flip(0), graphs.edge_attr)
        return state + self.layer_scale * torch.relu(heard + told)


class _Head(nn.Module):
    """A two-layer MLP on [item, budget], whose first layer is split to share work."""

    def __init__(self, features: int, width: int, dropout: float) -> None:
        super().__init__()
        self.dropout = nn.Dropout(dropout)
        self.item = nn.Linear(features, width)
        self.budget = nn.Linear(width, width, bias=False)
        self.out = nn.Linear(width, 1)

    def forward(self, items: Tensor, budgets: Tensor) -> Tensor:
        hidden = self.item(self.dropout(items)).unsqueeze(1) + self.budget(budgets)
        logits: Tensor = self.out(hidden.relu_())
        return logits.squeeze(-1)


def mlp(features: int, width: int) -> nn.Module:
    return nn.Sequential(nn.Linear(features, width), nn.ReLU(), nn.Linear(width, width))

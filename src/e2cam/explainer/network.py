"""The budget-conditioned GNN."""

import math

import torch
from torch import Tensor, nn
from torch_geometric.data import Batch
from torch_geometric.nn import ResGatedGraphConv, global_mean_pool

from e2cam.explainer.features import STRUCTURE_FEATURES
from e2cam.explainer.options import Architecture


class ExplainerNetwork(nn.Module):
    """The budget enters only at the heads, so one pass over a graph serves every budget."""

    def __init__(
        self, architecture: Architecture, embedding_size: int, blames: bool = False
    ) -> None:
        super().__init__()
        width = architecture.width
        self.query = _Projection(embedding_size, width, architecture.query_noise or 0.0)
        self.role = _Projection(embedding_size, width, 0.0)
        self.node = _mlp(3 * width + STRUCTURE_FEATURES, width)
        self.layers = nn.ModuleList(_TwoWayLayer(width) for _ in range(architecture.layers))
        self.budget = _mlp(2, width)
        self.edge_head = _Head(3 * width + 1, width, architecture.dropout)
        self.node_head = _Head(2 * width, width, architecture.dropout)
        self.responsibility_head = _Head(2 * width, width, architecture.dropout) if blames else None

    def centre_on(self, graphs: Batch) -> None:
        """Sentence embeddings share a large common part, which hides how they differ."""
        self.query.centre.copy_(graphs.query.mean(0))
        self.role.centre.copy_(graphs.role.mean(0))

    def forward(self, graphs: Batch, budgets: Tensor) -> dict[str, Tensor]:
        """Logits: `edge` and `node` have a column for each budget, and `responsibility` has one."""
        query, role = self.query(graphs.query)[graphs.batch], self.role(graphs.role)
        if "role_of_node" in graphs:
            role = role[graphs.role_of_node]
        # The product makes it easy to learn that a role suits a kind of question.
        state = self.node(torch.cat([query, role, query * role, graphs.structure], dim=1))
        for layer in self.layers:
            state = layer(state, graphs.edge_index, graphs.temporal)
        summary = global_mean_pool(state, graphs.batch)[graphs.batch]
        source, target = graphs.edge_index
        edges = torch.cat([state[source], state[target], summary[source], graphs.temporal], dim=1)
        nodes = torch.cat([state, summary], dim=1)
        budget = self.budget(4 * budgets - 2)
        logits = {"edge": self.edge_head(edges, budget), "node": self.node_head(nodes, budget)}
        if self.responsibility_head:
            logits["responsibility"] = self.responsibility_head(nodes, torch.zeros_like(budget[:1]))
        return logits


class _Projection(nn.Module):
    """Noise in training stops the network from knowing a question by its fine detail.

    Without it, the network learns each question's noisy label by heart within a few epochs.
    """

    centre: Tensor

    def __init__(self, embedding_size: int, width: int, noise: float) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(embedding_size))
        self.linear = nn.Linear(embedding_size, width)
        self._noise = noise

    def forward(self, embeddings: Tensor) -> Tensor:
        scaled = (embeddings - self.centre) * math.sqrt(len(self.centre))  # entries of about 1
        if self.training and self._noise:
            scaled = scaled + self._noise * torch.randn_like(scaled)
        projected: Tensor = self.linear(scaled)
        return projected


class _TwoWayLayer(nn.Module):
    """Passes messages along the edges and against them. Means keep it fit for any team size."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.along, self.against = (
            ResGatedGraphConv(width, width, edge_dim=1, root_weight=False, aggr="mean")
            for _ in range(2)
        )
        self.norm = nn.LayerNorm(width)
        # Messages start faint, or they drown an agent's own features before those are learned.
        self.volume = nn.Parameter(torch.full((width,), 0.1))

    def forward(self, state: Tensor, edge_index: Tensor, temporal: Tensor) -> Tensor:
        normed = self.norm(state)
        heard = self.along(normed, edge_index, temporal)
        told = self.against(normed, edge_index.flip(0), temporal)
        return state + self.volume * torch.relu(heard + told)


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


def _mlp(features: int, width: int) -> nn.Module:
    return nn.Sequential(nn.Linear(features, width), nn.ReLU(), nn.Linear(width, width))

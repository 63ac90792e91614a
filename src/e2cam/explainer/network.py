"""A model, behind the centring and the noise that every model's inputs get."""

import math
from copy import copy

import torch
from torch import Tensor, nn
from torch_geometric.data import Batch

from e2cam.errors import E2camError
from e2cam.explainer.features import EDGE_FEATURES, NODE_FEATURES
from e2cam.plugins import Spec, build, takes, target_of


class Network(nn.Module):
    """`x` begins with the question's embedding and the role's."""

    centre: Tensor

    def __init__(
        self,
        spec: Spec,
        embedding_dim: int,
        responsibility: bool = False,
        more_features: tuple[int, int] = (0, 0),
    ) -> None:
        super().__init__()
        offered = {"embedding_dim": embedding_dim, "responsibility": responsibility}
        self.model: nn.Module = build(
            spec,
            node_dim=2 * embedding_dim + NODE_FEATURES + more_features[0],
            edge_dim=EDGE_FEATURES + more_features[1],
            **{key: value for key, value in offered.items() if takes(target_of(spec), key)},
        )
        self.register_buffer("centre", torch.zeros(2 * embedding_dim))
        self.query_noise = self.text_dropout = 0.0

    def centre_on(self, queries: Tensor, roles: Tensor) -> None:
        """Sentence embeddings share a large common part, which hides how they differ."""
        self.centre.copy_(torch.cat([queries.mean(0), roles.mean(0)]))

    def forward(self, graphs: Batch, budgets: Tensor) -> dict[str, Tensor]:
        width, x = len(self.centre) // 2, graphs.x.clone()
        texts = x[:, : 2 * width].sub_(self.centre).mul_(math.sqrt(width))  # entries of about 1
        if self.training:
            # With no noise, a network learns each question's noisy label by heart in a few epochs.
            noise = torch.randn(graphs.num_graphs, width, device=x.device) * self.query_noise
            texts[:, :width] += noise.index_select(0, graphs.batch)
            # With no texts at times, it learns from structure and similarity too.
            kept = torch.rand(graphs.num_graphs, 1, device=x.device) >= self.text_dropout
            texts *= kept[graphs.batch]
        graphs = copy(graphs)
        graphs.x = x
        logits = self.model(graphs, budgets)
        for part, rows in (("edge", graphs.num_edges), ("node", len(x))):
            found = logits.get(part) if isinstance(logits, dict) else None
            if getattr(found, "shape", None) != (rows, len(budgets)):
                raise E2camError(
                    f"{type(self.model).__name__} must return a dict whose {part!r} has a row for "
                    f"each {part} and a column for each budget, here {(rows, len(budgets))}."
                )
        return dict(logits)

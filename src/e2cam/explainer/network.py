"""A model, behind what every model's inputs get: a prior for each role, scaling and noise."""

import math
from copy import copy

import torch
from torch import Tensor, nn
from torch_geometric.data import Batch
from torch_geometric.utils import scatter

from e2cam.errors import E2camError
from e2cam.explainer.card import Card
from e2cam.explainer.features import Tensors
from e2cam.explainer.targets import PARTS
from e2cam.plugins import build, takes, target_of

_SHRINKAGE = 5  # rows that draw a role's prior toward the usual
_MOST = 6  # standard deviations, past which a feature is cut off


class Network(nn.Module):
    """`x` begins with the question's embedding and the agent's, and ends with its role's prior."""

    centre: Tensor
    prior: Tensor

    def __init__(self, card: Card) -> None:
        super().__init__()
        size, (nodes, edges) = card.embedding_size, card.widths
        offered = {"embedding_dim": size, "responsibility": card.predicts_responsibility}
        self.model: nn.Module = build(
            card.model,
            node_dim=2 * size + nodes + 1,
            edge_dim=edges,
            **{key: value for key, value in offered.items() if takes(target_of(card.model), key)},
        )
        self.register_buffer("centre", torch.zeros(2 * size))
        self.register_buffer("prior", torch.zeros(len(card.roles) + 1))  # last: any other role
        self.node_scale, self.edge_scale = _Scale(nodes + 1), _Scale(edges)
        self.query_noise = self.text_dropout = 0.0

    def fit_inputs(self, training: Tensors, with_prior: bool = True) -> None:
        """A role's prior is the log-odds that budgets keep it, beside those of the usual part."""
        for part in PARTS if with_prior else ():
            rows = training[f"{part}_prunes"] & ~training[f"{part}_effect"].isnan()
            kept, roles = training[f"{part}_target"][rows].mean(1), training[f"{part}_role"][rows]
            if len(kept):
                lead = scatter(kept - (usual := kept.mean()), roles, dim_size=len(self.prior))
                lead /= torch.bincount(roles, minlength=len(self.prior)) + _SHRINKAGE
                self.prior += (usual + lead).logit(1e-3) - usual.logit(1e-3)
        # Sentence embeddings share a large common part, which hides how they differ.
        texts = training["texts"]
        counts = [torch.bincount(of, minlength=len(texts)) for of in training["node_texts"].T]
        self.centre.copy_(torch.cat([count / count.sum() @ texts for count in counts]))
        own = self.prior[training["node_role"], None]
        self.node_scale.fit(torch.cat([training["node_features"], own], dim=1))
        self.edge_scale.fit(training["edge_attr"])

    def forward(self, graphs: Batch, budgets: Tensor) -> dict[str, Tensor]:
        width = len(self.centre) // 2
        priors = [self.prior[graphs[f"{part}_role"], None] for part in PARTS]
        texts = (graphs.x[:, : 2 * width] - self.centre).mul_(math.sqrt(width))  # entries near 1
        if self.training:
            # With no noise, a network learns each question's noisy label by heart in a few epochs.
            noise = torch.randn(graphs.num_graphs, width, device=texts.device) * self.query_noise
            texts[:, :width] += noise.index_select(0, graphs.batch)
            # With no texts at times, it learns from structure and relations too.
            kept = torch.rand(graphs.num_graphs, 1, device=texts.device) >= self.text_dropout
            texts *= kept[graphs.batch]
        rest = self.node_scale(torch.cat([graphs.x[:, 2 * width :], priors[0]], dim=1))
        graphs = copy(graphs)
        graphs.x = torch.cat([texts, rest], dim=1)
        graphs.edge_attr = self.edge_scale(graphs.edge_attr)
        graphs.node_prior, graphs.edge_prior = priors
        logits = self.model(graphs, budgets)
        for part, prior in zip(PARTS, priors, strict=True):
            found = logits.get(part) if isinstance(logits, dict) else None
            if getattr(found, "shape", None) != (shape := (len(prior), len(budgets))):
                raise E2camError(
                    f"{type(self.model).__name__} must return a dict whose {part!r} has a row for "
                    f"each {part} and a column for each budget, here {shape}."
                )
        return dict(logits)


class _Scale(nn.Module):
    """Standardises features. One that never varied in training was not learned, and stays at 0."""

    mean: Tensor
    scale: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("scale", torch.ones(width))

    def fit(self, rows: Tensor) -> None:
        spread, mean = torch.std_mean(rows if len(rows) else self.mean[None], dim=0, correction=0)
        self.mean.copy_(mean)
        self.scale.copy_(torch.where(spread > 1e-4, 1 / spread, 0))

    def forward(self, rows: Tensor) -> Tensor:
        return ((rows - self.mean) * self.scale).clamp(-_MOST, _MOST)

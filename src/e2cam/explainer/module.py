"""The Lightning module: the loss over both kinds of part, the optimiser and validation."""

from collections import defaultdict
from collections.abc import Callable

import numpy as np
import torch
from lightning import LightningModule
from torch import Tensor
from torch_geometric.data import Batch

from e2cam.errors import E2camError, suggest
from e2cam.explainer.features import budget_features
from e2cam.explainer.losses.bce import BCE
from e2cam.explainer.metrics import ranking_metrics
from e2cam.explainer.network import Network
from e2cam.explainer.options import TrainingOptions
from e2cam.explainer.targets import PARTS, PartKind
from e2cam.hashing import derive_seed
from e2cam.plugins import build, takes, target_of

# Responsibility is known for fewer problems, and at full weight it ends training too early.
_RESPONSIBILITY_WEIGHT = 0.25
_SOURCES = ("target", "effect")  # of what a loss compares the logits with


def graph_of(graphs: Batch, part: PartKind) -> Tensor:
    found: Tensor = graphs.batch if part == "node" else graphs.batch[graphs.edge_index[0]]
    return found


class ExplainerModule(LightningModule):
    budgets: Tensor

    def __init__(self, network: Network, options: TrainingOptions) -> None:
        super().__init__()
        self.network, self._options = network, options
        network.query_noise = options.module.query_noise
        network.text_dropout = options.module.text_dropout
        self.criterion: Callable[..., Tensor] = build(options.loss)
        self._learns_from = getattr(self.criterion, "learns_from", "target")
        if self._learns_from not in _SOURCES:
            hint = suggest(str(self._learns_from), _SOURCES)
            raise E2camError(f"A loss cannot have learns_from = {self._learns_from!r}. {hint}")
        self.register_buffer("budgets", budget_features(options.columns))
        # A value for each graph, logged once an epoch: logging at each step costs 4% of its time.
        self._metrics = defaultdict[str, list[float]](list)

    def fit(self, graphs: Batch, logits: dict[str, Tensor]) -> Tensor:
        """The edges' loss + λ_node · the agents' loss."""
        nodes, edges = (self._loss(graphs, logits[part], part) for part in PARTS)
        if "responsibility" in logits and (known := ~graphs.node_responsibility.isnan()).any():
            rows = logits["responsibility"], graphs.node_responsibility[:, None], graphs.batch
            nodes = nodes + _RESPONSIBILITY_WEIGHT * BCE()(*(values[known] for values in rows))
        return edges + self._options.module.lambda_node * nodes

    def training_step(self, graphs: Batch) -> Tensor:
        loss = self.fit(graphs, self.network(graphs, self.budgets))
        self._metrics["train/loss"] += [loss.item()] * graphs.num_graphs
        return loss

    @torch.no_grad()
    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        """Adds the gradient of the paper's λ‖θ‖², which differs from AdamW's decay."""
        for weights in optimizer.param_groups[0]["params"]:
            if weights.grad is not None:
                weights.grad.add_(weights, alpha=2 * self._options.module.lambda_wd)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        spec = self._options.optimizer
        # On a CPU, torch takes its slowest kernel unless it is told otherwise.
        may_fuse = takes(target_of(spec), "fused") and not {"fused", "foreach"} & spec.keys()
        fused = {"fused": True} if may_fuse and self.device.type == "cpu" else {}
        optimizer: torch.optim.Optimizer = build(spec, self.parameters(), **fused)
        return optimizer

    def on_train_epoch_start(self) -> None:
        torch.manual_seed(derive_seed("epoch", self._options.seed, self.current_epoch))

    def validation_step(self, graphs: Batch) -> None:
        logits = self.network(graphs, self.budgets)
        self._metrics["val/loss"] += [self.fit(graphs, logits).item()] * graphs.num_graphs
        for part in PARTS:
            scores = logits[part][:, : len(self._options.budgets)].mean(1)
            for name, values in _metrics(graphs, scores, part).items():
                self._metrics[f"val/{part}_{name}"] += values[~np.isnan(values)].tolist()

    def on_validation_epoch_end(self) -> None:
        self.log_dict({name: float(np.mean(v)) for name, v in self._metrics.items() if v})
        self._metrics.clear()

    def _loss(self, graphs: Batch, logits: Tensor, part: PartKind) -> Tensor:
        if not len(known := (~graphs[f"{part}_effect"].isnan()).nonzero()[:, 0]):
            return logits.sum() * 0
        if self._learns_from == "effect":
            targets = graphs[f"{part}_effect"][:, None].expand_as(logits)
        else:
            targets = graphs[f"{part}_target"]
        rows = logits, targets, graph_of(graphs, part)
        return self.criterion(*(values.index_select(0, known) for values in rows))


def _metrics(graphs: Batch, scores: Tensor, part: PartKind) -> dict[str, np.ndarray]:
    effects = graphs[f"{part}_effect"]
    known = graphs[f"{part}_prunes"] & ~effects.isnan()
    columns = scores.float(), effects, graph_of(graphs, part)
    ours, theirs, graph = (values[known].cpu().numpy() for values in columns)
    return ranking_metrics(ours, theirs, graph, graphs.num_graphs)

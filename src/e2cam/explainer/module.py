"""The loss, the optimiser and validation."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from typing import Any, NamedTuple

import torch
from lightning import LightningModule
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits
from torch_geometric.data import Batch

from e2cam.explainer.features import budget_features
from e2cam.explainer.metrics import ranking_metrics
from e2cam.explainer.network import ExplainerNetwork
from e2cam.explainer.options import Schedule
from e2cam.graph.budget import Budget
from e2cam.hashing import derive_seed

# Responsibility is known for fewer problems, and at full weight it ends training too early.
_BLAME_WEIGHT = 0.25


class ExplainerModule(LightningModule):
    """Keeps a copy of its best network, so that one checkpoint holds all that resuming needs."""

    budgets: Tensor

    def __init__(
        self, network: ExplainerNetwork, budgets: Sequence[Budget], schedule: Schedule, seed: int
    ) -> None:
        super().__init__()
        self.network = network
        self.best_network = deepcopy(network).requires_grad_(False)
        # The running mean of the weights is what is validated and kept, where there is one.
        self.mean_network = deepcopy(self.best_network) if schedule.averaging else None
        self.best: dict[str, float] = {}  # that network's epoch and validation metrics
        self.register_buffer("budgets", budget_features(budgets))
        self._schedule, self._seed = schedule, seed
        self._validated: dict[str, list[Tensor]] = defaultdict(list)

    def loss(self, graphs: Batch) -> Tensor:
        """Edge BCE + λ_node · node BCE + λ_wd‖θ‖²."""
        fit = self._fit({part: items.bce() for part, items in self._measured(graphs, self.network)})
        norm = torch.stack([weights.square().sum() for weights in self.network.parameters()]).sum()
        return fit + (self._schedule.lambda_wd or 0.0) * norm

    def configure_optimizers(self) -> torch.optim.Optimizer:
        assert self._schedule.learning_rate, "Training fills it in"
        # Plain Adam: the penalty is in the loss, and AdamW's decay is a different thing.
        return torch.optim.Adam(self.network.parameters(), lr=self._schedule.learning_rate)

    def on_train_epoch_start(self) -> None:
        torch.manual_seed(derive_seed("epoch", self._seed, self.current_epoch))

    def training_step(self, graphs: Batch) -> Tensor:
        loss = self.loss(graphs)
        self.log("train/loss", loss, on_step=False, on_epoch=True, batch_size=graphs.num_graphs)
        return loss

    def on_train_batch_end(self, *_: Any) -> None:
        if self.mean_network and self._schedule.averaging:
            share = max(1 - self._schedule.averaging, 1 / self.global_step)
            pairs = zip(self.mean_network.parameters(), self.network.parameters(), strict=True)
            for mean, weights in pairs:
                mean.lerp_(weights.detach(), share)

    def validation_step(self, graphs: Batch) -> None:
        for part, items in self._measured(graphs, self.mean_network or self.network):
            self._validated[f"{part}_bce"].append(items.bce())
            for name, values in ranking_metrics(items.logits, items.targets, items.graphs).items():
                self._validated[f"{part}_{name}"].append(values)

    def on_validation_epoch_end(self) -> None:
        values = {name: torch.cat(parts) for name, parts in self._validated.items()}
        self._validated.clear()
        metrics = {f"val/{name}": float(v.mean()) for name, v in values.items() if len(v)}
        losses = {name.removesuffix("_bce"): v for name, v in values.items() if "_bce" in name}
        metrics["val/loss"] = float(self._fit(losses))
        self.log_dict(metrics)
        is_early = self.global_step <= (self._schedule.min_steps or 0)
        to_beat = math.inf if is_early else self.best.get("val/loss", math.inf)
        if metrics["val/loss"] < to_beat:  # which NaN never is
            self.best = {"epoch": self.current_epoch, **metrics}
            self.best_network.load_state_dict((self.mean_network or self.network).state_dict())
        self.trainer.should_stop |= self.is_done_after(self.current_epoch)

    def is_done_after(self, epoch: int) -> bool:
        stale = epoch - self.best.get("epoch", 0) >= self._schedule.patience
        return stale or epoch + 1 >= self._schedule.epochs

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["best"] = self.best

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.best = checkpoint["best"]

    def _measured(self, graphs: Batch, network: ExplainerNetwork) -> Iterator[tuple[str, "_Items"]]:
        """For each head, the items that are not masked."""
        graph_of_edge = graphs.batch[graphs.edge_index[0]]
        truth = {
            "edge": (graphs.edge_target, graphs.edge_weight, graph_of_edge),
            "node": (graphs.node_target, graphs.node_weight, graphs.batch),
            "responsibility": (graphs.responsibility, torch.ones_like(graphs.batch), graphs.batch),
        }
        for part, logits in network(graphs, self.budgets).items():
            known = ~truth[part][0][:, 0].isnan()
            yield part, _Items(*(values[known] for values in (logits, *truth[part])))

    def _fit(self, losses: Mapping[str, Tensor]) -> Tensor:
        # A batch may have no item of some kind, and an empty mean is not a number.
        means = {part: values.sum() / max(1, len(values)) for part, values in losses.items()}
        nodes = means["node"] + _BLAME_WEIGHT * means.get("responsibility", 0.0)
        return means["edge"] + self._schedule.lambda_node * nodes


class _Items(NamedTuple):
    logits: Tensor
    targets: Tensor
    weights: Tensor
    graphs: Tensor

    def bce(self) -> Tensor:
        losses = binary_cross_entropy_with_logits(self.logits, self.targets, reduction="none")
        return (losses * self.weights[:, None]).flatten()

"""Regression on the signed effect."""

from torch import Tensor, nn


class Regression(nn.Module):
    """`scale` is the logit that an effect of 1 is to get."""

    learns_from = "effect"

    def __init__(self, scale: float = 4.0) -> None:
        super().__init__()
        self._scale = scale

    def forward(self, logits: Tensor, targets: Tensor, graph: Tensor) -> Tensor:
        return nn.functional.mse_loss(logits, self._scale * targets)

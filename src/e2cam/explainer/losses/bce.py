"""The paper's loss."""

from torch import Tensor, nn, special
from torch.nn.functional import binary_cross_entropy_with_logits


class BCE(nn.Module):
    """Less the targets' own entropy. That moves no gradient, and makes 0 a perfect fit."""

    def forward(
        self, logits: Tensor, targets: Tensor, graph: Tensor, weight: Tensor | None = None
    ) -> Tensor:
        losses = binary_cross_entropy_with_logits(logits, targets, reduction="none")
        losses = (losses - special.entr(targets) - special.entr(1 - targets)).mean(1)
        loss: Tensor = (losses if weight is None else losses * weight).mean()
        return loss

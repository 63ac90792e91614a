"""The paper's loss."""

from torch import Tensor, nn, special
from torch.nn.functional import binary_cross_entropy_with_logits


class BCE(nn.Module):
    """Less the targets' own entropy. That moves no gradient, and makes 0 a perfect fit."""

    def forward(self, logits: Tensor, targets: Tensor, graph: Tensor) -> Tensor:
        entropy: Tensor = special.entr(targets) + special.entr(1 - targets)
        return binary_cross_entropy_with_logits(logits, targets) - entropy.mean()

"""Choosing a sequence's next token."""

from random import Random

import torch
from torch import Tensor

from e2cam.llm.calls import Sampling

_GREEDY_BELOW = 1e-5


def sample(logits: Tensor, sampling: Sampling, random: Random) -> int:
    """Apply temperature, min-p, top-k and top-p, in vLLM's order, and draw once from `random`."""
    if sampling.temperature < _GREEDY_BELOW:
        return int(logits.argmax())
    count = sampling.top_k if 0 < sampling.top_k < len(logits) else len(logits)
    best, tokens = logits.topk(count)
    weights = ((best.double() - best[0]) / sampling.temperature).exp()  # the likeliest has 1
    totals = weights[weights >= sampling.min_p].cumsum(0)
    last = int(torch.searchsorted(totals, sampling.top_p * totals[-1]))
    return int(tokens[torch.searchsorted(totals, random.random() * totals[last])])

"""How the designers read questions and roles."""

from collections.abc import Sequence
from functools import cache

import torch
from torch import Tensor, nn

from e2cam.designers.options import DesignerOptions, QueryOptions
from e2cam.encoder import TextEncoder, load_encoder

_NO_SPREAD = 1e-4  # of unit vectors along an axis: any less is rounding error
_encoder_for_single_texts = cache(TextEncoder)


def embed(options: DesignerOptions, texts: Sequence[str], for_training: bool = False) -> Tensor:
    """A row for each text. It is empty, and no encoder is loaded, where the designer reads none.

    For training each text is embedded alone, since the last bits of a vector depend on the rest of
    its batch. Training magnifies them, and a repeated fit would ask for runs that are not stored.
    """
    if not isinstance(options, QueryOptions) or not texts:
        return torch.zeros(len(texts), 0)
    if not for_training:
        return load_encoder(options.encoder).embed(texts)
    encoder = _encoder_for_single_texts(options.encoder)
    return torch.cat([encoder.embed([text]) for text in texts])


class PrincipalAxes(nn.Module):
    """Coordinates of about 1 along the axes in which some embeddings differ most.

    Sentence embeddings share a large common part, and a few hundred rewards cannot fit all their
    other directions. Noise in training stops a network from knowing a question by its detail.
    """

    centre: Tensor
    axes: Tensor

    def __init__(self, embedding_size: int, count: int, noise: float = 0.0) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(embedding_size))
        self.register_buffer("axes", torch.zeros(count, embedding_size))
        self._noise = noise

    def adapt_to(self, embeddings: Tensor) -> None:
        self.centre.copy_(embeddings.mean(0))
        _, lengths, axes = torch.linalg.svd(embeddings - self.centre, full_matrices=False)
        spreads = lengths[: len(self.axes)] / len(embeddings) ** 0.5
        if live := int((spreads > _NO_SPREAD).sum()):
            self.axes[:live] = axes[:live] / spreads[:live].square().mean().sqrt()

    def forward(self, embeddings: Tensor) -> Tensor:
        coordinates = (embeddings - self.centre) @ self.axes.T
        if self.training and self._noise:
            return coordinates + self._noise * torch.randn_like(coordinates)
        return coordinates

"""Frozen sentence embeddings of questions and roles."""

from collections.abc import Sequence
from functools import cache

import torch
from torch import Tensor

from e2cam.errors import E2camError


class TextEncoder:
    """Embeds each text once."""

    def __init__(self, name: str) -> None:
        from sentence_transformers import SentenceTransformer  # takes seconds to import
        from transformers.utils.logging import disable_progress_bar

        disable_progress_bar()  # it would break into ours
        try:
            self._model = SentenceTransformer(name, device="cpu")
        except (OSError, ValueError) as error:
            raise E2camError(
                f"Cannot load the text encoder {name!r}. Check its name and the connection to "
                f"the model hub. {str(error).splitlines()[0]}"
            ) from error
        self._vectors: dict[str, Tensor] = {}

    def embed(self, texts: Sequence[str]) -> Tensor:
        """One unit vector for each text."""
        if new := [text for text in dict.fromkeys(texts) if text not in self._vectors]:
            vectors = self._model.encode(new, normalize_embeddings=True, show_progress_bar=False)
            self._vectors.update(zip(new, torch.as_tensor(vectors), strict=True))
        return torch.stack([self._vectors[text] for text in texts])


@cache
def load_encoder(name: str) -> TextEncoder:
    return TextEncoder(name)

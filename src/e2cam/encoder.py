"""Frozen sentence embeddings of questions and roles."""

from collections import OrderedDict
from collections.abc import Sequence
from functools import cache
from hashlib import sha256
from threading import Lock
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from e2cam.errors import E2camError
from e2cam.io.limits import is_serving

_REMEMBERED = 32_768  # texts: about 70 MB with the default encoder
_REMEMBERED_WHEN_SERVING = 1024  # enough for the agents' prompts


class Encoder(Protocol):
    def embed(self, texts: Sequence[str]) -> Tensor:
        """One unit vector for each text."""


class TextEncoder:
    """Embeds each text once, as long as it is among those used most recently."""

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
        self._vectors: OrderedDict[bytes, np.ndarray] = OrderedDict()
        self._lock = Lock()  # a service's threads share the encoder

    def embed(self, texts: Sequence[str]) -> Tensor:
        # Half a surrogate pair is legal in JSON, but the tokenizer refuses it.
        encoded = [text.encode(errors="replace") for text in texts]
        # Digests and copies, so that neither a long text nor a whole batch is kept alive.
        keys = [sha256(data).digest() for data in encoded]
        with self._lock:
            known = self._vectors
            if new := {k: d.decode() for k, d in zip(keys, encoded, strict=True) if k not in known}:
                vectors = self._model.encode(
                    list(new.values()), normalize_embeddings=True, show_progress_bar=False
                )
                known.update(zip(new, map(np.array, vectors), strict=True))
            embedded = np.array([known[key] for key in keys])
            for key in keys:
                known.move_to_end(key)
            while len(known) > (_REMEMBERED_WHEN_SERVING if is_serving.get() else _REMEMBERED):
                known.popitem(last=False)
        return torch.from_numpy(embedded)


@cache
def load_encoder(name: str) -> TextEncoder:
    return TextEncoder(name)

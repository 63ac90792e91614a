"""The checkpoint from which training resumes."""

import io
import pickle
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch.plugins import TorchCheckpointIO

from e2cam.errors import E2camError
from e2cam.files import check_format, write_atomically

FORMAT = "e2cam-checkpoint/1"
FILE_NAME = "last.ckpt"


class GuardedCheckpoints(TorchCheckpointIO):
    """Writes atomically, loads only tensors and primitives, and resumes only the same run."""

    def __init__(self, fingerprint: str) -> None:
        self._fingerprint = fingerprint

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: str | Path, storage_options: Any = None
    ) -> None:
        buffer = io.BytesIO()
        # The callbacks' state is only this machine's paths, and a folder may be moved or shared.
        own = {"callbacks": {}, "format": FORMAT, "fingerprint": self._fingerprint}
        torch.save(checkpoint | own, buffer)
        write_atomically(Path(path), buffer.getvalue())

    def load_checkpoint(self, path: str | Path, *_: Any, **__: Any) -> dict[str, Any]:
        try:
            checkpoint: dict[str, Any] = torch.load(path, map_location="cpu", weights_only=True)
        except (pickle.UnpicklingError, RuntimeError, EOFError, OSError) as error:
            raise E2camError(f"{path} is damaged. Delete it to train from the start.") from error
        check_format(checkpoint.get("format"), FORMAT, path)
        if checkpoint["fingerprint"] != self._fingerprint:
            raise E2camError(
                f"{Path(path).parent} holds an explainer that was trained on other labels or "
                "settings. Choose another out=DIR, or delete that folder."
            )
        return checkpoint

"""The checkpoint from which training resumes: safetensors, with all else as JSON in its header."""

import json
import logging
import pickle
import time
from pathlib import Path
from typing import Any

import safetensors.torch
from lightning.pytorch.plugins import TorchCheckpointIO
from safetensors import SafetensorError, safe_open
from torch import Tensor

from e2cam.errors import E2camError
from e2cam.explainer.card import CARD_FILE, WEIGHTS_FILE
from e2cam.explainer.legacy import read_old_checkpoint
from e2cam.io.files import check_format, write_atomically
from e2cam.io.results import set_aside

FORMAT = "e2cam-checkpoint/2"
LAST, BEST = "last.ckpt", "best.ckpt"
_SECONDS_APART = 3.0
_NEEDED = {"epoch", "state_dict", "optimizer_states", "fingerprint"}
_FOLDER = "<folder>"
_log = logging.getLogger(__name__)
_DAMAGE = (SafetensorError, pickle.UnpicklingError, EOFError, OSError, RuntimeError)


class Checkpoints(TorchCheckpointIO):
    """Writes atomically, and loads only tensors and primitives. Each says what it trains.

    Writing can take longer than an epoch, so the best and the last checkpoint wait in memory for a
    few seconds, or until training stops.
    """

    def __init__(self, fingerprint: str = "", code: str = "") -> None:
        self.fingerprint, self.code, self._due = fingerprint, code, 0.0
        self._unwritten: dict[Path, tuple[dict[str, Tensor], dict[str, str]]] = {}

    def resume_from(self, folder: Path, may_replace: bool = False) -> int:
        """The epochs that `folder` has done of this very training. Other code's are set aside."""
        if not (folder / LAST).exists():
            return 0
        stored = self.load_checkpoint(folder / LAST)
        if stored.get("code") != self.code:
            _log.warning(
                "The code has changed since %s was trained, so it is trained anew.", folder
            )
        elif stored["fingerprint"] == self.fingerprint:
            return int(stored["epoch"]) + 1
        elif not may_replace:
            raise E2camError(
                f"{folder} holds an explainer that was trained on other labels or settings. Choose "
                "another out=DIR, or delete that folder."
            )
        names = (LAST, BEST, CARD_FILE, WEIGHTS_FILE, "train.yaml")
        set_aside([folder / name for name in names if (folder / name).exists()], folder)
        return 0

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: str | Path, storage_options: Any = None
    ) -> None:
        tensors: dict[str, Tensor] = {}
        # Callbacks note this machine's paths, and a folder may be moved or shared.
        stamped = checkpoint | {"fingerprint": self.fingerprint, "code": self.code}
        state = json.dumps(_packed(stamped, tensors)).replace(_spelled(path), _FOLDER)
        self._unwritten[path := Path(path)] = tensors, {"format": FORMAT, "state": state}
        if path.name not in (LAST, BEST) or (path.name == LAST and time.monotonic() >= self._due):
            self._write()

    def teardown(self) -> None:
        self._write()

    def _write(self) -> None:
        unwritten, self._unwritten = self._unwritten, {}
        for path in sorted(unwritten, key=lambda path: path.name == LAST):  # it names the best
            write_atomically(path, safetensors.torch.save(*unwritten[path]))
        self._due = time.monotonic() + _SECONDS_APART

    def load_checkpoint(self, path: str | Path, *_: Any, **__: Any) -> dict[str, Any]:
        try:
            checkpoint = _read(Path(path))
            if missing := _NEEDED - checkpoint.keys():
                raise KeyError(missing)
        except (*_DAMAGE, ValueError, LookupError, TypeError, AttributeError) as error:
            raise E2camError(f"{path} is damaged. Delete it to train from the start.") from error
        return checkpoint


def _spelled(path: str | Path) -> str:
    return json.dumps(str(Path(path).resolve().parent))[1:-1]


def _read(path: Path) -> dict[str, Any]:
    if (old := read_old_checkpoint(path)) is not None:
        return old
    with safe_open(path, "pt") as file:
        header = file.metadata() or {}
        check_format(header.get("format"), FORMAT, path)
        return dict(_unpacked(json.loads(header["state"].replace(_FOLDER, _spelled(path))), file))


def _packed(value: Any, tensors: dict[str, Tensor]) -> Any:
    """Each container is tagged, since JSON has no tuples and an optimiser's keys are numbers."""
    if isinstance(value, Tensor):
        name = str(len(tensors))
        tensors[name] = value.detach().to("cpu", copy=True).contiguous()
        return {"tensor": name}
    if isinstance(value, dict):
        return {"dict": [[key, _packed(item, tensors)] for key, item in value.items()]}
    if isinstance(value, list | tuple):
        items = [_packed(item, tensors) for item in value]
        return {"tuple": items} if isinstance(value, tuple) else items
    return value


def _unpacked(value: Any, file: Any) -> Any:
    match value:
        case {"tensor": name}:
            return file.get_tensor(name).clone()  # the file is mapped, and will be replaced
        case {"dict": pairs}:
            return {key: _unpacked(item, file) for key, item in pairs}
        case {"tuple": items}:
            return tuple(_unpacked(items, file))
        case list():
            return [_unpacked(item, file) for item in value]
    return value

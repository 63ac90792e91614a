"""One run of Lightning's trainer, which resumes from its folder and ends with the best epoch."""

import logging
import math
import signal
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer
from lightning.fabric.plugins.environments.lightning import LightningEnvironment
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.fabric.utilities.warnings import PossibleUserWarning
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.loggers import Logger

from e2cam.errors import E2camError, suggest
from e2cam.explainer.checkpoint import BEST, LAST, Checkpoints
from e2cam.explainer.data import LabelData
from e2cam.explainer.options import TrainingOptions
from e2cam.plugins import Spec, build

Curves = list[dict[str, float]]  # a row for each epoch


class History(Callback):
    def __init__(self, monitor: str) -> None:
        self.rows: Curves = []
        self._monitor = monitor

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        metrics = {name: float(value) for name, value in sorted(trainer.callback_metrics.items())}
        if self._monitor not in metrics:
            hint = suggest(self._monitor, metrics)
            raise E2camError(f"module.monitor={self._monitor} is not measured here. {hint}")
        if not math.isfinite(metrics["val/loss"]):
            raise E2camError("The loss is not a number. Lower optimizer.lr.")
        self.rows.append({"epoch": trainer.current_epoch, **metrics})

    def state_dict(self) -> dict[str, Any]:
        return {"rows": self.rows}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.rows = state_dict["rows"]


def fit(
    module: LightningModule,
    data: LabelData,
    folder: Path,
    loggers: Sequence[Logger] = (),
    callbacks: Sequence[Callback] = (),
) -> tuple[dict[str, float], Curves]:
    """The module gets the best epoch's weights. That epoch's metrics come first, and then all."""
    options, last = data.options, folder / LAST
    checkpoints = Checkpoints(data.fingerprint, data.code)
    history = History(options.module.monitor)
    with _quietly(options.module.threads):
        trainer: Trainer = build(
            options.trainer,
            logger=list(loggers) or False,
            callbacks=[history, *callbacks, *_callbacks(options, folder.resolve())],
            # This environment means one process, even inside a cluster's job.
            plugins=[checkpoints, LightningEnvironment()],
        )
        stored = checkpoints.load_checkpoint(last) if last.exists() else None
        if stored and _is_finished(trainer, stored):
            history.load_state_dict(stored["callbacks"][history.state_key])
        else:
            trainer.fit(module, data, ckpt_path=last if stored else None)
    best = checkpoints.load_checkpoint(folder / BEST)
    module.cpu().load_state_dict(best["state_dict"])
    return next(row for row in history.rows if row["epoch"] == best["epoch"]), history.rows


def refuse_devices(spec: Spec) -> None:
    if spec.get("accelerator") in ("cuda", "gpu") and not torch.cuda.is_available():
        raise E2camError("torch finds no CUDA device. Use trainer.accelerator=cpu.")
    devices = spec.get("devices")
    if (len(devices) if isinstance(devices, list) else devices, spec.get("num_nodes", 1)) != (1, 1):
        raise E2camError(
            "The explainer is so small that it trains on one device. Use trainer.devices=1, and "
            "sweep seeds or settings to use more."
        )


def _callbacks(options: TrainingOptions, folder: Path) -> list[Callback]:
    watched: dict[str, Any] = {"monitor": options.module.monitor, "mode": options.module.mode}
    specs = filter(None, options.callbacks.values())
    saving: dict[str, Any] = {"enable_version_counter": False, "save_on_train_epoch_end": True}
    return [
        *(build(spec, **watched if spec.get("monitor", "") is None else {}) for spec in specs),
        ModelCheckpoint(folder, Path(BEST).stem, **watched | saving),
        ModelCheckpoint(folder, Path(LAST).stem, **saving),
    ]


@contextmanager
def _quietly(threads: int) -> Iterator[None]:
    """It also leaves torch's settings as it found them."""
    logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)
    before, on_ctrl_c = torch.get_num_threads(), signal.getsignal(signal.SIGINT)
    was_deterministic = torch.are_deterministic_algorithms_enabled()
    torch.set_num_threads(threads)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", category=PossibleUserWarning)
            warnings.filterwarnings("ignore", ".*(exists and is not empty|LeafSpec)")
            yield
    except SystemExit:
        # Lightning answers Ctrl-C and SIGTERM so, and ignores Ctrl-C from then on.
        signal.signal(signal.SIGINT, on_ctrl_c)
        raise KeyboardInterrupt from None
    except MisconfigurationException as error:
        raise E2camError(f"Bad setting of the trainer or a callback. {error}") from error
    finally:
        torch.set_num_threads(before)
        torch.use_deterministic_algorithms(was_deterministic)


def _is_finished(trainer: Trainer, stored: dict[str, Any]) -> bool:
    """Lightning would go on for an epoch after an early stop."""
    for callback in trainer.early_stopping_callbacks:
        waited = stored["callbacks"].get(callback.state_key, {}).get("wait_count", 0)
        if waited >= callback.patience and stored["global_step"] >= (trainer.min_steps or 0):
            return True
    return 0 <= (trainer.max_epochs or 0) <= stored["epoch"] + 1

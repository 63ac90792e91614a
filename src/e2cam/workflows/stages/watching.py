"""A training as its user sees it: a progress bar, and a W&B run."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from e2cam.explainer.card import CARD_FILE, Card
from e2cam.explainer.options import TrainingOptions
from e2cam.io.console import say
from e2cam.io.files import read_text
from e2cam.plugins import Spec, build
from e2cam.runtime.progress import progress_bar
from e2cam.workflows.output.tracking import WandbSettings, log_explainer, tracked


class TrainingSettings(TrainingOptions):
    logger: dict[str, Spec | None]
    wandb: WandbSettings = WandbSettings()

    @property
    def options(self) -> TrainingOptions:
        return TrainingOptions(**{key: getattr(self, key) for key in TrainingOptions.model_fields})

    @contextmanager
    def watch(self, folder: Path, epochs_done: int) -> Iterator[Any]:
        from lightning.pytorch.callbacks import LambdaCallback

        if epochs_done:
            say(f"Resuming after epoch {epochs_done}.")
        with ExitStack() as stack:
            tracker = None
            if self.logger.get("wandb"):
                config = self.options.model_dump(mode="json")
                tracker = stack.enter_context(
                    tracked(self.wandb, "train", folder, config, resumes=epochs_done > 0)
                )
            bar = stack.enter_context(progress_bar())
            row = bar.add_task("Training", total=self.trainer.get("max_epochs"), status="")
            show_epoch = LambdaCallback(
                on_train_epoch_end=lambda trainer, _: bar.update(
                    row,
                    completed=trainer.current_epoch + 1,
                    status=f"validation loss {trainer.callback_metrics['val/loss']:.3f}",
                )
            )
            # A key that is null gets this run's own.
            own = {"save_dir": folder, "experiment": tracker}
            loggers = [
                build(spec, **{key: own[key] for key in own if spec.get(key, "") is None})
                for name, spec in self.logger.items()
                if spec and (tracker or name != "wandb")
            ]
            yield loggers, [show_epoch]
            if tracker:
                log_explainer(tracker, folder)
                best = Card.model_validate_json(read_text(folder / CARD_FILE)).validation
                tracker.summary.update({f"best/{name}": value for name, value in best.items()})

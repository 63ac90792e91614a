"""Training an explainer into a folder."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml
from pydantic import ValidationError

from e2cam.errors import E2camError
from e2cam.explainer.card import CARD_FILE, Card
from e2cam.explainer.options import TrainingOptions
from e2cam.hashing import digest
from e2cam.io.console import say
from e2cam.io.files import check_format, read_text, write_csv
from e2cam.io.locks import exclusive
from e2cam.plugins import Spec, build, refuse_foreign_code
from e2cam.runtime.progress import progress_bar
from e2cam.workflows.command import RUN_FORMAT, record_config
from e2cam.workflows.tracking import WandbSettings, log_explainer, tracked

if TYPE_CHECKING:
    from e2cam.explainer.data import LabelData
    from e2cam.explainer.trained import TrainedExplainer

CURVES_FORMAT = "e2cam-curves/1"


class TrainingSettings(TrainingOptions):
    logger: dict[str, Spec | None]
    wandb: WandbSettings = WandbSettings()

    @property
    def options(self) -> TrainingOptions:
        return TrainingOptions(**{key: getattr(self, key) for key in TrainingOptions.model_fields})

    @contextmanager
    def watch(self, folder: Path, epochs_done: int) -> Iterator[Any]:
        """The loggers and callbacks of one training: a progress bar, and a W&B run."""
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


def label_data(labels: Sequence[Path], options: TrainingOptions) -> "LabelData":
    for path in labels:
        if not (path / "labels.jsonl").exists() and any(path.glob("shard-*-of-*")):
            raise E2camError(f"{path} holds shards. Join them first: e2cam merge shards={path}")

    from e2cam.explainer.data import LabelData
    from e2cam.explainer.training import refuse_bad_settings

    refuse_bad_settings(options)
    return LabelData(labels, options)


def train_into(
    folder: Path,
    data: "LabelData",
    shown: TrainingSettings | None = None,
    more_config: Mapping[str, object] | None = None,
    may_replace: bool = False,
) -> "TrainedExplainer":
    """The same call resumes. With `may_replace`, another training's files are set aside."""
    from e2cam.explainer.checkpoint import Checkpoints
    from e2cam.explainer.training import train
    from e2cam.report.drawing import draw_curves

    options = data.options.model_dump(mode="json")
    config = {"out": str(folder), "labels": list(map(str, data.paths)), **options}
    with exclusive(folder):
        _ = data.held_out  # a bad label is refused before anything is moved
        epochs_done = Checkpoints(data.fingerprint, data.code).resume_from(folder, may_replace)
        record_config(folder, "train", config | dict(more_config or {}), data.code)
        watching = shown.watch(folder, epochs_done) if shown else nullcontext(((), ()))
        with watching as (loggers, callbacks):
            explainer, curves = train(data, folder, loggers, callbacks)
            explainer.save(folder)
        names = dict.fromkeys(name for row in curves for name in row)
        write_csv(
            folder / "curves.csv", [names | row | {"format": CURVES_FORMAT} for row in curves]
        )
        draw_curves(folder / "curves.png", curves, explainer.card.validation["epoch"])
    return explainer


def trained_once(
    labels: Sequence[Path],
    options: TrainingOptions,
    parent: Path,
    may_train: bool,
    shown: TrainingSettings | None = None,
) -> Path | None:
    """The folder under `parent` that holds this very explainer, which is trained if need be."""
    data = label_data(labels, options)
    settings = options.model_dump(mode="json", include={"trainer", "callbacks"})
    folder = parent / f"explainer-{digest(data.fingerprint, data.code, settings)[:12]}"
    if not (folder / CARD_FILE).exists():
        if not may_train:
            return None
        train_into(folder, data, shown)
    return folder


def without_message_passing(
    explainer: Path, may_train: bool, trust_code: bool = False
) -> Path | None:
    """The explainer's twin with no GNN layers, from the settings that it was trained with."""
    try:
        record = yaml.safe_load(read_text(path := explainer / "train.yaml"))
        check_format(record["format"], RUN_FORMAT, path)
        config = record["config"]
        own = {key: config[key] for key in TrainingOptions.model_fields if key in config}
        options = TrainingOptions().changed(**own).changed(model={"layers": 0})
        if not trust_code:
            refuse_foreign_code(options.model_dump(), path)
        labels = list(map(Path, config["labels"]))
        return trained_once(labels, options, explainer / "no_message_passing", may_train)
    except (E2camError, yaml.YAMLError, ValidationError, KeyError, TypeError) as error:
        raise E2camError(
            f"no_message_passing trains a twin of {explainer}, from its train.yaml and its labels. "
            f"Run this where `e2cam train` ran, or leave that pruner out. {error}"
        ) from error

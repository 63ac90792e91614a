"""The training stage, for every command that has one."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import yaml
from pydantic import Field, ValidationError

from e2cam.api.folders import RUN_FORMAT, exclusive
from e2cam.cli.bundled import EXAMPLE_LABELS
from e2cam.cli.config.settings import Budgets, CommandSettings, Paths, Section
from e2cam.cli.config.shards import shard_folders
from e2cam.cli.console import say
from e2cam.cli.progress import progress_bar
from e2cam.cli.run_record import public_config, record_run
from e2cam.cli.running.tracking import WandbSettings, log_explainer, tracked
from e2cam.errors import E2camError
from e2cam.explainer.examples import Example
from e2cam.explainer.from_labels import examples_from
from e2cam.explainer.options import Architecture, Schedule
from e2cam.graph.pruning import PruningRule
from e2cam.hashing import digest
from e2cam.io.files import check_format, read_text
from e2cam.labeling.label_file import FILE_NAME, read_labels
from e2cam.labeling.signed import Share
from e2cam.labeling.utility import NodeUtility, Weight

if TYPE_CHECKING:
    from e2cam.explainer.training import Training


class UtilityChanges(Section):
    alpha: Weight | None = None
    beta: Weight | None = None
    nodes: NodeUtility | None = None
    normalise: Literal["graph_max", "none"] | None = None
    scale_entropy: bool | None = None
    equivalence: Literal["answer", "correctness"] | None = None
    agent_weight: Share | None = None


class TrainingSettings(CommandSettings):
    labels: Paths | None
    seed: Annotated[int, Field(ge=0)]
    model: Architecture
    trainer: Schedule
    labeler: UtilityChanges
    budgets: Budgets
    pruning: PruningRule
    wandb: WandbSettings


def prepare(settings: TrainingSettings) -> "Training":
    examples = _read_examples(settings)

    from e2cam.explainer.training import Recipe, Training

    recipe = Recipe(
        settings.model, settings.trainer, settings.pruning, settings.budgets, settings.seed
    )
    return Training(examples, recipe)


def trained_once(settings: TrainingSettings, parent: Path, may_train: bool) -> Path | None:
    """The folder under `parent` that holds this very explainer, which is trained if need be."""
    from e2cam.explainer.pruner import CARD_FILE

    training, schedule = prepare(settings), settings.trainer
    name = digest(training.fingerprint, schedule.epochs, schedule.patience)[:12]
    folder = parent / f"explainer-{name}"
    if not (folder / CARD_FILE).exists():
        if not may_train:
            return None
        fit(training, settings, folder)
    return folder


def without_message_passing(explainer: Path, wandb: WandbSettings, may_train: bool) -> Path | None:
    """The explainer's twin with no GNN layers, from the settings that it was trained with."""
    try:
        record = yaml.safe_load(read_text(path := explainer / "train.yaml"))
        check_format(record["format"], RUN_FORMAT, path)
        settings = TrainingSettings.model_validate(record["config"] | {"wandb": wandb})
        plain = settings.model_copy(update={"model": replace(settings.model, layers=0)})
        return trained_once(plain, explainer / "no_message_passing", may_train)
    except (E2camError, yaml.YAMLError, ValidationError, KeyError, TypeError) as error:
        raise E2camError(
            f"no_message_passing trains a twin of {explainer}, from its train.yaml and its labels. "
            f"Run this where `e2cam train` ran, or leave that pruner out. {error}"
        ) from error


def fit(training: "Training", settings: TrainingSettings, folder: Path) -> None:
    from lightning.pytorch.callbacks import LambdaCallback
    from lightning.pytorch.loggers import WandbLogger

    with exclusive(folder):
        if epochs_done := training.resume_from(folder):
            say(f"Resuming after epoch {epochs_done}.")
        record_run(folder, "train", settings)
        config = public_config(settings)
        with tracked(settings.wandb, "train", folder, config) as tracker, progress_bar() as bar:
            row = bar.add_task("Training", total=settings.trainer.epochs, status="")
            show_epoch = LambdaCallback(
                on_train_epoch_end=lambda trainer, _: bar.update(
                    row,
                    completed=trainer.current_epoch + 1,
                    status=f"validation loss {trainer.callback_metrics['val/loss']:.3f}",
                )
            )
            pruner = training.run(WandbLogger(experiment=tracker), [show_epoch])
            pruner.save(folder)
            log_explainer(tracker, folder)
            best = pruner.card.validation
            tracker.summary.update({f"best/{name}": value for name, value in best.items()})
    shown = ", ".join(f"{name[4:]} {best[name]:.3f}" for name in sorted(best) if name != "epoch")
    say(f"Validation after epoch {int(best['epoch']) + 1}, the best: {shown}")
    say(f"The explainer, from {training.graphs:,} graphs, is in {folder}")


def _read_examples(settings: TrainingSettings) -> list[Example]:
    paths = settings.labels or [EXAMPLE_LABELS]
    for path in paths:
        if not (path / FILE_NAME).exists() and shard_folders(path):
            raise E2camError(f"{path} holds shards. Join them first: e2cam merge shards={path}")
    labels = (label for path in paths for label in read_labels(path))
    return examples_from(labels, **settings.labeler.model_dump(exclude_none=True))

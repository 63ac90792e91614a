"""`e2cam train`."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from e2cam.attribution.label_file import read_labels
from e2cam.attribution.utility import NodeUtility, Weight
from e2cam.cli.output import exclusive, output_folder, public_config, record_run, say
from e2cam.cli.progress import progress_bar
from e2cam.cli.settings import Budgets, CommandSettings, OneOrMany, Section, UserPath
from e2cam.cli.tracking import WandbSettings, tracked
from e2cam.errors import E2camError
from e2cam.explainer.examples import Example
from e2cam.explainer.options import Architecture, Schedule
from e2cam.graph.pruning import PruningRule

_log = logging.getLogger(__name__)


class _UtilityChanges(Section):
    alpha: Weight | None
    beta: Weight | None
    nodes: NodeUtility | None
    normalise: Literal["graph_max", "none"] | None
    scale_entropy: bool | None
    equivalence: Literal["answer", "correctness"] | None


class Settings(CommandSettings):
    labels: Annotated[tuple[UserPath, ...], Field(min_length=1), OneOrMany]
    seed: Annotated[int, Field(ge=0)]
    model: Architecture
    trainer: Schedule
    labeler: _UtilityChanges
    budgets: Budgets
    pruning: PruningRule
    wandb: WandbSettings


def run(settings: Settings) -> Path:
    examples = _read_examples(settings)

    from lightning.pytorch.callbacks import LambdaCallback
    from lightning.pytorch.loggers import WandbLogger

    from e2cam.explainer.training import Recipe, Training

    recipe = Recipe(
        settings.model, settings.trainer, settings.pruning, settings.budgets, settings.seed
    )
    training = Training(examples, recipe)
    folder = output_folder(settings.out, "train", "explainer", training.fingerprint)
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
            best = pruner.card.validation
            tracker.summary.update({f"best/{name}": value for name, value in best.items()})
    shown = ", ".join(f"{name[4:]} {best[name]:.3f}" for name in sorted(best) if name != "epoch")
    say(f"Validation after epoch {int(best['epoch']) + 1}, the best: {shown}")
    say(f"The explainer, from {len(examples):,} graphs, is in {folder}")
    return folder


def _read_examples(settings: Settings) -> list[Example]:
    labels = [label for path in settings.labels for label in read_labels(path)]
    # The same measurement may lie in several folders, and counts once.
    finished = {(x.inputs, x.task_id, x.graph_id, x.conditions): x for x in labels if not x.failure}
    if not finished:
        raise E2camError("There is no finished label to train on. Run `e2cam label` first.")
    if left_out := len(labels) - len(finished):
        _log.warning("%d failed or repeated label(s) are left out.", left_out)
    changes = settings.labeler.model_dump(exclude_none=True)
    rules = [replace(label.utility_rule, **changes) for label in finished.values()]
    if mixed := [key for key in vars(rules[0]) if len({getattr(r, key) for r in rules}) > 1]:
        raise E2camError(f"The labels differ in labeler.{mixed[0]}. Choose one with that key.")
    examples = list(map(Example.from_label, finished.values(), rules))
    if not any(
        any(e.utilities.agents.values()) or any(e.utilities.edges.values()) for e in examples
    ):
        _log.warning("Every utility is zero, so the explainer can learn nothing from these labels.")
    return examples

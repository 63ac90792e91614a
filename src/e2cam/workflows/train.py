"""Training: from labels to an explainer."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from e2cam.io.bundled import SPECIALISTS_HELD_OUT, SPECIALISTS_LABELS
from e2cam.io.console import say
from e2cam.report.tables import document_table, scores_table
from e2cam.settings import Paths
from e2cam.workflows.command import (
    DEFAULT_EXPLAINER,
    CommandSettings,
    Result,
    current_launch,
    output_folder,
)
from e2cam.workflows.stages.training import TrainingSettings, label_data, train_into


class TrainSettings(TrainingSettings, CommandSettings):
    command = "train"

    # A label folder, or a list of them; null: the example labels, into runs/explainer
    labels: Paths | None = None
    test_labels: Paths | None = None  # held-out labels, to score the explainer against at the end


def run(settings: TrainSettings) -> Result:
    labels, held_out, out = settings.labels, settings.test_labels, settings.out
    if labels is None:
        say("These are the example labels, from a small model. Give your own with labels=DIR.")
        labels, held_out = (SPECIALISTS_LABELS,), held_out or (SPECIALISTS_HELD_OUT,)
        out = out or (None if current_launch.get().sweep else DEFAULT_EXPLAINER)
    data = label_data(labels, settings.options)
    folder = output_folder(out, "train", "explainer", data.fingerprint)
    more = settings.model_dump(mode="json", include={"test_labels", "logger", "wandb"})
    explainer = train_into(folder, data, settings, more, may_replace=settings.out is None)
    best = explainer.card.validation
    shown = ", ".join(f"{k[4:]} {v:.3f}" for k, v in best.items() if k.endswith(("l/loss", "auc")))
    say(f"Validation after epoch {int(best['epoch']) + 1}, the best: {shown}")
    if held_out:
        from e2cam.evaluation.held_out import score_held_out

        rows, _ = score_held_out(
            [explainer], held_out, explainer.mean_budget, folder, settings.labeler
        )
        say(scores_table(rows))
    say(f"The explainer, from {len(explainer.card.questions):,} graphs, is in {folder}")
    return Result(folder, value=best.get(settings.module.monitor))


def after_sweep(folders: Mapping[str, Path]) -> None:
    """`folders` are by the overrides that were swept."""
    from e2cam.report.sweeps import compare_trainings

    settings: dict[str, list[Path]] = {}
    for job, folder in folders.items():
        words: Sequence[str] = [word for word in job.split() if not word.startswith("seed=")]
        settings.setdefault(" ".join(words) or "all seeds", []).append(folder)
    say(document_table(compare_trainings(settings, folder.parent)))
    say(f"comparison.csv, .md, .tex and .png are in {folder.parent}")

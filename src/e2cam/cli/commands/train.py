"""`e2cam train`."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from e2cam.cli.config.settings import CommandSettings, Paths
from e2cam.cli.console import say
from e2cam.cli.output import DEFAULT_EXPLAINER, output_folder, sweep_name
from e2cam.cli.running.training import TrainingSettings
from e2cam.explainer.card import CARD_FILE, Card
from e2cam.io.bundled import EXAMPLE_LABELS
from e2cam.io.files import read_text
from e2cam.report.tables import document_table, scores_table
from e2cam.workflows.training import prepare, train


class Settings(TrainingSettings, CommandSettings):
    labels: Paths | None
    test_labels: Paths | None


def run(settings: Settings) -> Path:
    labels, held_out, out = settings.labels, settings.test_labels, settings.out
    if labels is None:
        say("These are the example labels, from a small model. Give your own with labels=DIR.")
        labels, held_out = (EXAMPLE_LABELS,), held_out
        out = out or (None if sweep_name() else DEFAULT_EXPLAINER)
    training = prepare(labels, settings.options)
    folder = output_folder(out, "train", "explainer", training.fingerprint)
    more = settings.model_dump(mode="json", include={"test_labels", "logger", "wandb"})
    explainer = train(training, folder, settings.watch, more, may_replace=settings.out is None)
    best = explainer.card.validation
    shown = ", ".join(f"{k[4:]} {v:.3f}" for k, v in best.items() if k.endswith(("l/loss", "auc")))
    say(f"Validation after epoch {int(best['epoch']) + 1}, the best: {shown}")
    if explainer.card.falls_back:
        say(
            "Validation does not show that the question helps, so this explainer scores by role "
            "averages. More labels may change that."
        )
    if held_out:
        from e2cam.workflows.held_out import score_held_out

        rows, _ = score_held_out(
            [explainer], held_out, explainer.mean_budget, folder, settings.labeler
        )
        say(scores_table("On held-out labels", [row for row in rows if row["by"] == "all"]))
    say(f"The explainer, from {len(training.data):,} graphs, is in {folder}")
    return folder


def objective(settings: Settings, folder: Path) -> float:
    """For a sweeper that tunes."""
    return Card.model_validate_json(read_text(folder / CARD_FILE)).validation[
        settings.module.monitor
    ]


def after_sweep(folders: Mapping[str, Path]) -> None:
    """`folders` are by the overrides that were swept."""
    from e2cam.workflows.comparing import compare_trainings

    settings: dict[str, list[Path]] = {}
    for job, folder in folders.items():
        words: Sequence[str] = [word for word in job.split() if not word.startswith("seed=")]
        settings.setdefault(" ".join(words) or "all seeds", []).append(folder)
    say(document_table(compare_trainings(settings, folder.parent)))
    say(f"comparison.csv, .md, .tex and .png are in {folder.parent}")

"""Training: from labels to an explainer."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import Field

from e2cam.errors import E2camError
from e2cam.explainer.card import CARD_FILE
from e2cam.explainer.options import TrainingOptions
from e2cam.hashing import digest
from e2cam.io.bundled import SPECIALISTS_HELD_OUT, SPECIALISTS_LABELS
from e2cam.io.console import say
from e2cam.io.files import write_csv
from e2cam.io.locks import exclusive
from e2cam.io.results import replacing
from e2cam.plugins import Spec, build, refuse_foreign_code
from e2cam.report.tables import scores_table
from e2cam.runtime.progress import progress_bar
from e2cam.settings import Paths
from e2cam.workflows.command import (
    DEFAULT_EXPLAINER,
    CommandSettings,
    Result,
    current_sweep,
    read_record,
)
from e2cam.workflows.tracking import WandbSettings, log_explainer, tracked

if TYPE_CHECKING:
    from e2cam.explainer.data import LabelData
    from e2cam.explainer.trained import TrainedExplainer

CURVES_FORMAT = "e2cam-curves/1"


class TrainSettings(TrainingOptions, CommandSettings):
    command = "train"

    # A label folder, or a list of them; null: the example labels, into runs/explainer
    labels: Paths | None = None
    test_labels: Paths | None = None  # held-out labels, to score the explainer against at the end
    logger: dict[str, Spec | None] = Field(default_factory=dict)
    wandb: WandbSettings = WandbSettings()

    def label_data(self) -> "LabelData":
        for path in (labels := self.labels or (SPECIALISTS_LABELS,)):
            if not (path / "labels.jsonl").exists() and any(path.glob("shard-*-of-*")):
                raise E2camError(f"{path} holds shards. Join them first: e2cam merge shards={path}")

        from e2cam.explainer.data import LabelData
        from e2cam.explainer.training import refuse_bad_settings

        options = TrainingOptions(**{k: getattr(self, k) for k in TrainingOptions.model_fields})
        refuse_bad_settings(options)
        return LabelData(labels, options)


def run(settings: TrainSettings) -> Result:
    data, held_out = settings.label_data(), settings.test_labels
    folder = settings.folder("explainer", data.fingerprint)
    if settings.labels is None:
        say("These are the example labels, from a small model. Give your own with labels=DIR.")
        held_out = held_out or (SPECIALISTS_HELD_OUT,)
        folder = folder if settings.out or current_sweep.get() else DEFAULT_EXPLAINER
    explainer = _train(settings, data, folder, may_replace=settings.out is None)
    best = explainer.card.validation
    shown = ", ".join(f"{k[4:]} {v:.3f}" for k, v in best.items() if k.endswith(("l/loss", "auc")))
    say(f"Validation after epoch {int(best['epoch']) + 1}, the best: {shown}")
    if held_out:
        from e2cam.evaluation.held_out import score_held_out

        budget = explainer.mean_budget
        with exclusive(folder), replacing(folder) as draft:
            rows, _ = score_held_out([explainer], held_out, budget, draft, settings.labeler)
        say(scores_table(rows))
    say(f"The explainer, from {len(explainer.card.questions):,} graphs, is in {folder}")
    return Result(folder, value=best.get(settings.module.monitor))


def after_sweep(folders: Mapping[str, Path]) -> None:
    """`folders` are by the overrides that were swept."""
    from e2cam.report.sweeps import compare_trainings

    settings = defaultdict(list)
    for job, folder in folders.items():
        words = [word for word in job.split() if not word.startswith("seed=")]
        settings[" ".join(words) or "all seeds"].append(folder)
    say(compare_trainings(settings, folder.parent).terminal())
    say(f"comparison.csv, .md, .tex and .png are in {folder.parent}")


def trained_once(
    settings: TrainSettings, parent: Path, may_train: bool, trust_code: bool
) -> "TrainedExplainer | None":
    """From the folder under `parent` that holds this very one. It is trained there if need be."""
    from e2cam.explainer.trained import TrainedExplainer

    data = settings.label_data()
    schedule = settings.model_dump(mode="json", include={"trainer", "callbacks"})
    folder = parent / f"explainer-{digest(data.fingerprint, data.code, schedule)[:12]}"
    if not (folder / CARD_FILE).exists():
        if not may_train:
            return None
        _train(settings, data, folder)
    return TrainedExplainer.load(folder, trust_code)


def without_message_passing(
    explainer: Path, may_train: bool, trust_code: bool
) -> "TrainedExplainer | None":
    """The explainer's twin with no GNN layers, from the settings that it was trained with."""
    try:
        config = read_record(path := explainer / "train.yaml")["config"]
        own = {key: config[key] for key in TrainingOptions.model_fields if key in config}
        options = TrainingOptions().changed(**own).changed(model={"layers": 0})
        if not trust_code:
            refuse_foreign_code(options.model_dump(), path)
        twin = TrainSettings(**dict(options), labels=config["labels"])
        return trained_once(twin, explainer / "no_message_passing", may_train, trust_code)
    except (E2camError, ValueError, KeyError, TypeError) as error:
        raise E2camError(
            f"no_message_passing trains a twin of {explainer}, from its train.yaml and its labels. "
            f"Run this where `e2cam train` ran, or leave that pruner out. {error}"
        ) from error


def _train(
    settings: TrainSettings, data: "LabelData", folder: Path, may_replace: bool = False
) -> "TrainedExplainer":
    """The same call resumes. With `may_replace`, another training's files are set aside."""
    from e2cam.explainer.checkpoint import Checkpoints
    from e2cam.explainer.training import train
    from e2cam.report.figures import draw_curves

    wandb = settings.wandb if settings.logger.get("wandb") else None
    with exclusive(folder):
        _ = data.held_out  # a bad label is refused before anything is moved
        epochs_done = Checkpoints(data.fingerprint, data.code).resume_from(folder, may_replace)
        settings.record(folder, code=data.code)
        if epochs_done:
            say(f"Resuming after epoch {epochs_done}.")
        with (
            tracked(wandb, "train", folder, settings.config, resumes=epochs_done > 0) as tracker,
            _epoch_bar(settings.trainer.get("max_epochs")) as bar,
        ):
            own = {"save_dir": folder, "experiment": tracker}  # for a logger's keys that are null
            loggers = [
                build(spec, **{key: own[key] for key in own if spec.get(key, "") is None})
                for name, spec in settings.logger.items()
                if spec and (tracker or name != "wandb")
            ]
            explainer, curves = train(data, folder, loggers, [bar])
            explainer.save(folder)
            best = explainer.card.validation
            if tracker:
                log_explainer(tracker, folder)
                tracker.summary.update({f"best/{name}": value for name, value in best.items()})
        names = dict.fromkeys(name for row in curves for name in row)
        rows = [names | row | {"format": CURVES_FORMAT} for row in curves]
        write_csv(folder / "curves.csv", rows)
        draw_curves(folder / "curves.png", curves, best["epoch"])
    return explainer


@contextmanager
def _epoch_bar(epochs: int | None) -> Iterator[Any]:
    """Gives the callback that moves it."""
    from lightning.pytorch.callbacks import LambdaCallback

    with progress_bar() as bar:
        row = bar.add_task("Training", total=epochs, status="")
        yield LambdaCallback(
            on_train_epoch_end=lambda trainer, _: bar.update(
                row,
                completed=trainer.current_epoch + 1,
                status=f"validation loss {trainer.callback_metrics['val/loss']:.3f}",
            )
        )

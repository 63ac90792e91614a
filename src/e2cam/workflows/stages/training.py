"""Training an explainer into a folder."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml
from pydantic import ValidationError

from e2cam.errors import E2camError
from e2cam.explainer.card import CARD_FILE
from e2cam.explainer.options import TrainingOptions
from e2cam.hashing import digest
from e2cam.io.files import check_format, read_text, write_csv
from e2cam.io.locks import exclusive
from e2cam.plugins import refuse_foreign_code
from e2cam.workflows.output.run_record import RUN_FORMAT, record_config

if TYPE_CHECKING:
    from lightning import Callback
    from lightning.pytorch.loggers import Logger

    from e2cam.explainer.data import LabelData
    from e2cam.explainer.trained import TrainedExplainer

CURVES_FORMAT = "e2cam-curves/1"
# Given the folder and the epochs already done, it opens the loggers and callbacks of one training.
Watch = Callable[
    [Path, int], AbstractContextManager[tuple[Sequence["Logger"], Sequence["Callback"]]]
]


def unwatched(folder: Path, epochs_done: int) -> Any:
    return nullcontext(((), ()))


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
    watch: Watch = unwatched,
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
        epochs_done = Checkpoints.of(data).resume_from(folder, may_replace)
        record_config(folder, "train", config | dict(more_config or {}), data.code)
        with watch(folder, epochs_done) as (loggers, callbacks):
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
    watch: Watch = unwatched,
) -> Path | None:
    """The folder under `parent` that holds this very explainer, which is trained if need be."""
    data = label_data(labels, options)
    settings = options.model_dump(mode="json", include={"trainer", "callbacks"})
    folder = parent / f"explainer-{digest(data.fingerprint, data.code, settings)[:12]}"
    if not (folder / CARD_FILE).exists():
        if not may_train:
            return None
        train_into(folder, data, watch)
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

"""`e2cam.train`, and the labels as a PyG data set."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from e2cam.api.explainer import Explainer
from e2cam.api.inputs import StrPath, path_of
from e2cam.errors import E2camError, describe_invalid, suggest
from e2cam.explainer.data import LabelDataset
from e2cam.explainer.options import TrainingOptions
from e2cam.plugins import TARGET, shipped
from e2cam.workflows.stages.training import label_data, train_into

Labels = StrPath | Iterable[StrPath]
_GROUPS = ("model", "loss", "encoder", "features", "target", "optimizer", "callbacks")


def train(
    labels: Labels,
    *,
    out: StrPath,
    model: Any = None,
    trainer: Any = None,
    seed: int = 0,
    **settings: Any,
) -> Explainer:
    """Distil one label folder, or several, into an explainer in `out`. The same call resumes.

    The settings are those of `e2cam train`. A group takes an option's name, as in `model="gine"`,
    a class of your own, or a dict of keys, as in `trainer={"max_epochs": 50}`.
    """
    options = _options(settings | {"model": model, "trainer": trainer, "seed": seed})
    train_into(path_of(out), label_data(_paths(labels), options))
    return Explainer(out, trust_code=True)


def load_dataset(labels: Labels, **settings: Any) -> LabelDataset:
    """A graph for each label, with the features and targets that `train` would learn from."""
    return label_data(_paths(labels), _options(settings)).dataset


def _paths(labels: Labels) -> list[Path]:
    many = labels if isinstance(labels, Iterable) and not isinstance(labels, str) else [labels]
    return list(map(path_of, many))


def _options(settings: Mapping[str, Any]) -> TrainingOptions:
    given = {key: value for key, value in settings.items() if value is not None}
    options = TrainingOptions()
    if given.get("model") == "adaptive":  # which stands for changes to the other groups
        changes = shipped("model", given.pop("model"))
        options = options.changed(**{key: changes[key] for key in changes.keys() - {"defaults"}})
    for key, value in given.items():
        if key not in TrainingOptions.model_fields:
            raise E2camError(
                f"There is no setting {key!r}. {suggest(key, TrainingOptions.model_fields)}"
            )
        if key in _GROUPS and isinstance(value, str):
            given[key] = shipped(key, value)
        elif key in _GROUPS and callable(value):
            given[key] = {TARGET: f"{value.__module__}.{value.__qualname__}"}
    try:
        return options.changed(**given)
    except ValidationError as error:
        raise E2camError(f"Bad setting. {describe_invalid(error)}") from error

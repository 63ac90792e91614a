"""`e2cam.train`."""

import signal
from collections.abc import Iterable
from dataclasses import asdict

from e2cam.api.explainer import Explainer
from e2cam.api.folders import exclusive, record_config
from e2cam.api.inputs import StrPath, path_of
from e2cam.api.options import Options, at_least, checked
from e2cam.explainer.from_labels import examples_from
from e2cam.explainer.options import Architecture, Schedule
from e2cam.explainer.training import Recipe, Training
from e2cam.labeling.label_file import read_labels


def train(
    labels: StrPath | Iterable[StrPath],
    *,
    out: StrPath,
    model: Options = None,
    trainer: Options = None,
    seed: int = 0,
) -> Explainer:
    """Distil one label folder, or several, into an explainer in `out`. The same call resumes.

    `model` and `trainer` hold the keys under those names of `e2cam train`, such as `epochs`.
    """
    at_least(0, seed=seed)
    folder = path_of(out)
    many = labels if isinstance(labels, Iterable) and not isinstance(labels, str) else [labels]
    sources = list(map(path_of, many))
    architecture = checked(Architecture, model, "model")
    recipe = Recipe(architecture, checked(Schedule, trainer, "trainer"), seed=seed)
    training = Training(examples_from(x for path in sources for x in read_labels(path)), recipe)
    config = {  # as the command writes it, since `no_message_passing` trains a twin from it
        "out": str(folder),
        "labels": list(map(str, sources)),
        "seed": seed,
        "model": asdict(architecture),
        "trainer": asdict(recipe.schedule),
        "labeler": {},
        "budgets": list(map(str, recipe.budgets)),
        "pruning": asdict(recipe.pruning),
    }
    with exclusive(folder):
        training.resume_from(folder)
        record_config(folder, "train", config)
        on_ctrl_c = signal.getsignal(signal.SIGINT)
        try:
            training.run().save(folder)
        except KeyboardInterrupt:
            signal.signal(signal.SIGINT, on_ctrl_c)  # Lightning ignores it from now on
            raise
    return Explainer(folder)

"""`e2cam train`."""

from pathlib import Path

from e2cam.cli.console import say
from e2cam.cli.output import DEFAULT_EXPLAINER, output_folder, sweep_name
from e2cam.cli.running.training import TrainingSettings, fit, prepare

Settings = TrainingSettings


def run(settings: Settings) -> Path:
    if settings.labels is None:
        say("These are the example labels, from a small model. Give your own with labels=DIR.")
        out = settings.out or (None if sweep_name() else DEFAULT_EXPLAINER)
        settings = settings.model_copy(update={"out": out})
    training = prepare(settings)
    folder = output_folder(settings.out, "train", "explainer", training.fingerprint)
    fit(training, settings, folder)
    return folder

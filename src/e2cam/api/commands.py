"""`e2cam.run`: any command, from Python."""

import re
from typing import Any

from e2cam.errors import E2camError, suggest
from e2cam.io.bundled import CONF
from e2cam.workflows.config import run_composed
from e2cam.workflows.result import Result


def explainer_settings(explainer: Any) -> dict[str, Any]:
    if not hasattr(explainer, "_trained"):
        raise E2camError("Give an explainer first, from e2cam.load_explainer or e2cam.train.")
    return {"explainer": explainer.folder, "loaded": explainer._trained}


def run(command: str, *overrides: str, **settings: Any) -> Result:
    """As `e2cam COMMAND overrides…`. A keyword sets a top-level key, or picks a group's option.

    `llm` and `backends` also take models, `dataset` a list of tasks, and `topology` a team or a
    designer. Failed tasks are in the result, and any other fault raises E2camError.
    """
    commands = sorted({path.stem for path in CONF.glob("*.yaml")} - {"wandb_sweep"})
    if command not in commands:
        raise E2camError(f"There is no command {command!r}. {suggest(command, commands)}")
    # These go through Hydra, where a group needs its file and a designer refers to `limit`.
    chosen = {
        key: settings.pop(key)
        for key, value in dict(settings).items()
        if key == "limit" or (isinstance(value, str) and (CONF / key).is_dir())
    }
    words = [f"{key}={'null' if value is None else value}" for key, value in chosen.items()]
    for word in overrides:
        if (key := re.split("[.=]", word.lstrip("+~"))[0]) in settings:
            raise E2camError(f"{word.partition('=')[0]} has no effect beside {key}=. Set it there.")
    if hasattr(settings.get("explainer"), "_trained"):
        settings |= explainer_settings(settings["explainer"])
    return run_composed(command, [*words, *overrides], **settings)

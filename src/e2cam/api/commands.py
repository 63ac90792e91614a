"""`e2cam.run`: any command, from Python."""

import json
import re
from collections.abc import Sequence
from importlib import import_module
from os import PathLike
from types import ModuleType
from typing import Any

from e2cam.compat import current_overrides
from e2cam.errors import E2camError, suggest
from e2cam.io.bundled import CONF
from e2cam.workflows.result import Result
from e2cam.workflows.settings.checking import composed, parse_settings
from e2cam.workflows.settings.default_labeler import with_implied_labeler
from e2cam.workflows.settings.models import NoModel

_HOMES = dict.fromkeys(("bench", "demo", "reproduce"), "experiments")


def workflow_of(command: str) -> ModuleType:
    """It has `Settings`, and `run(settings)`."""
    return import_module(f"e2cam.{_HOMES.get(command, 'workflows')}.{command}")


def as_of_today(command: str, overrides: Sequence[str]) -> Sequence[str]:
    """With older keys renamed, and the labeler that a key implies."""
    current = current_overrides(overrides)
    return with_implied_labeler(current) if command == "label" else current


def explainer_settings(explainer: Any) -> dict[str, Any]:
    if not hasattr(explainer, "_trained"):
        raise E2camError("Give an explainer first, from e2cam.load_explainer or e2cam.train.")
    return {"explainer": explainer.folder, "loaded": explainer._trained}


def run(command: str, *overrides: str, **settings: Any) -> Result:
    """As `e2cam COMMAND overrides…`. A keyword sets a top-level key, or picks a group's option.

    `llm` and `backends` also take models, `dataset` a list of tasks, and `topology` a team or a
    designer. Failed tasks are in the result, and any other fault raises E2camError.
    """
    from hydra.errors import HydraException
    from omegaconf.errors import OmegaConfBaseException

    commands = sorted({path.stem for path in CONF.glob("*.yaml")} - {"wandb_sweep"})
    if command not in commands:
        raise E2camError(f"There is no command {command!r}. {suggest(command, commands)}")
    # These go through Hydra, where a group needs its file and other keys may refer to a value.
    chosen = {
        key: settings.pop(key)
        for key, value in dict(settings).items()
        if key in ("limit", "cache_dir") or (isinstance(value, str) and (CONF / key).is_dir())
    }
    words = [f"{key}={_spelled(key, value)}" for key, value in chosen.items()]
    for word in overrides:
        if (key := re.split("[.=]", word.lstrip("+~"))[0]) in settings:
            raise E2camError(f"{word.partition('=')[0]} has no effect beside {key}=. Set it there.")
    if settings.get("llm", "") is None:
        settings["llm"] = NoModel()
    if hasattr(settings.get("explainer"), "_trained"):
        settings |= explainer_settings(settings["explainer"])
    workflow = workflow_of(command)
    try:
        config = composed(command, as_of_today(command, [*words, *overrides]))
        checked = parse_settings(workflow.Settings, config, **settings)
    except (HydraException, OmegaConfBaseException) as error:
        raise E2camError(
            f"Bad setting. {str(error).split('Config search path')[0].strip()}"
        ) from error
    result: Result = workflow.run(checked)
    return result


def _spelled(key: str, value: str | int | PathLike[str] | None) -> str:
    return (
        str(value) if (CONF / key).is_dir() else json.dumps(value, default=str, ensure_ascii=False)
    )

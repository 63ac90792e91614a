"""The settings that a command saves, less any keys."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from e2cam.workflows.output.folders import record_config
from e2cam.workflows.output.redaction import hide_keys, without_secrets
from e2cam.workflows.settings.common import CommandSettings


def record_run(
    folder: Path, command: str, settings: CommandSettings, notes: Sequence[str] = ()
) -> None:
    record_config(folder, command, public_config(settings), notes=notes)


def public_config(settings: CommandSettings) -> dict[str, Any]:
    """The settings as plain data, less any key that was put in a URL or a launch command."""
    config = settings.model_dump(mode="json")
    for llm in (config.get("llm", {}), *config.get("backends", {}).values()):
        hide_keys(llm)
    plug_ins = config.keys() & {"labeler", "topology", "pruner"}
    return config | {key: without_secrets(config[key]) for key in plug_ins}


def work_identity(config: dict[str, Any]) -> dict[str, Any]:
    """The settings that name an output folder: all that can change its results."""
    others = ("out", "dry_run", "wandb", "shard", "shards")
    return {key: value for key, value in config.items() if key not in others}

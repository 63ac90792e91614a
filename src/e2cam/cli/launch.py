"""Hydra composes a command's config, and runs it or prints its help."""

import inspect
import json
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from hydra import version
from hydra._internal.hydra import Hydra
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from e2cam.cli.arguments import parse_flags, read_settings
from e2cam.cli.sweep import run_sweep
from e2cam.errors import E2camError, TasksFailedError
from e2cam.io.bundled import CONF
from e2cam.io.console import print_messages
from e2cam.llm.redaction import hiding_keys_in_stderr
from e2cam.settings import outline
from e2cam.workflows.command import run_command, settings_class
from e2cam.workflows.config import config_folders, config_loader, forced, values_of, worded_errors

_DEFAULTS = "hydra/launcher_defaults"  # a file in hydra/launcher would clash with the plugin's
_FIELD = re.compile(r"(?m)^(?:    # (.*)\n)?    (\w+): .*?(?:  # (.*))?$")

# For the launchers' defaults. It keeps the 0 or null that stands for no GPU.
OmegaConf.register_new_resolver("e2cam.gpus", lambda each, copies: each and each * copies)


def launch(command: str, typed: Sequence[str]) -> None:
    print_messages()
    with hiding_keys_in_stderr():
        flags = parse_flags(command, typed)
    is_sweep = flags.multirun or "hydra.mode=MULTIRUN" in flags.settings
    overrides, texts = read_settings(flags.settings, is_sweep)
    launcher = dict(word.partition("=")[::2] for word in overrides).get("hydra/launcher", "basic")
    if (CONF / _DEFAULTS / f"{launcher}.yaml").exists():
        overrides.insert(0, f"+{_DEFAULTS}={launcher}")
    folders, name = config_folders(flags.config_dir), flags.config_name or command
    words = [forced(word, folders) for word in overrides]
    version.setbase("1.3")
    # `hydra.main` would drop what the jobs return.
    engine = Hydra(f"e2cam-{command}", config_loader(folders))
    with worded_errors(command):
        if flags.config_name:  # a config of the user's may itself ask for a sweep
            is_sweep = is_sweep or engine.get_mode(name, words) == RunMode.MULTIRUN
        if flags.help:
            _print_help(command, engine.compose_config(name, words, RunMode.RUN), folders)
        elif flags.cfg:
            engine.show_cfg(name, words, flags.cfg, flags.package, flags.resolve)
        elif flags.info:
            engine.show_info(flags.info, name, words)
        elif is_sweep:
            run_sweep(engine, command, name, words, texts)
        elif launcher != "basic":
            raise E2camError(f"hydra/launcher={launcher} launches only a sweep. Add -m.")
        else:
            _run_once(engine, command, name, words, texts)


def _run_once(
    engine: Hydra, command: str, config_name: str, words: list[str], texts: dict[str, str]
) -> None:
    def job(config: DictConfig) -> Exception | None:
        """Were Hydra to see an error raised, it would print the overrides, and any key in them."""
        try:
            result = run_command(command, values_of(config) | texts)
        except Exception as error:
            return error
        return TasksFailedError(result.problem) if result.failures else None

    if error := engine.run(config_name, job, [*words, "hydra.mode=RUN"]).return_value:
        raise error


def _print_help(command: str, config: DictConfig, folders: Sequence[Path]) -> None:
    """Every setting, with the comment beside its field. Hydra's own knows only the YAML's keys."""
    print(f"{config.hydra.help.header}\nChoose a part with group=option:")
    for group in sorted({key.partition("@")[0] for key in config.hydra.runtime.choices}):
        files = (path for folder in folders for path in (folder / group).glob("*.yaml"))
        if "/" not in group and (options := sorted({path.stem for path in files})):
            print(f"{group}: {', '.join(options)}")
    print("\nChange a setting with key=value:")
    for key, value, kind in outline(settings_class(command), values_of(config)):
        comment = _comments(kind).get(key.rpartition(".")[2])
        print(f"{key}={_spelled(value)}" + (f"  # {comment}" if comment else ""))


def _spelled(value: object) -> str:
    if isinstance(value, list | tuple):
        return f"[{','.join(map(_spelled, value))}]"
    return json.dumps(value) if isinstance(value, bool | None) else str(value)


@cache
def _comments(kind: type) -> dict[str, str]:
    own = (base for base in reversed(kind.__mro__) if base.__module__.startswith("e2cam."))
    found = _FIELD.findall("\n".join(map(inspect.getsource, own)))
    return {name: above or beside for above, name, beside in found if above or beside}

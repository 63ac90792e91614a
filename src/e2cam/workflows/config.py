"""From Hydra's configs and overrides to the values of a command's settings."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from e2cam.errors import E2camError, suggest
from e2cam.io.bundled import CONF
from e2cam.workflows.command import Result, run_command

if TYPE_CHECKING:
    from hydra.core.config_loader import ConfigLoader
    from omegaconf import DictConfig

_LAUNCHER = "hydra/launcher"
_EXTRAS = {"ray": "ray", "submitit_slurm": "slurm", "submitit_local": "slurm"}


def run_composed(command: str, overrides: Sequence[str], **given: object) -> Result:
    """What is `given` replaces the config's value, and need not be plain data."""
    from hydra.types import RunMode

    folders = config_folders()
    with worded_errors(command):
        words = [forced(word, folders) for word in overrides]
        config = config_loader(folders).load_configuration(command, words, RunMode.RUN, False)
        values = values_of(config)
    return run_command(command, values | given)


def config_folders(added: str | None = None) -> list[Path]:
    """In the order in which they are searched: ours, that of --config-dir, and the user's conf/."""
    if added and not Path(added).is_dir():
        raise E2camError(f"There is no folder {added}. Check the path after --config-dir.")
    own = (Path(name).resolve() for name in (added, "conf") if name and Path(name).is_dir())
    return list(dict.fromkeys([CONF, *own]))


def config_loader(folders: Sequence[Path]) -> "ConfigLoader":
    """Hydra's own `initialize` takes one folder, and fails in a program that uses Hydra itself."""
    from hydra._internal.config_loader_impl import ConfigLoaderImpl
    from hydra._internal.utils import create_config_search_path
    from hydra.core.config_search_path import SearchPathQuery
    from hydra.core.utils import setup_globals

    setup_globals()
    path = create_config_search_path(str(folders[0]))
    for folder in folders[1:]:
        path.prepend("user", f"file://{folder}", anchor=SearchPathQuery(provider="schema"))
    return ConfigLoaderImpl(path)


def forced(override: str, folders: Sequence[Path]) -> str:
    """A key need not be in the YAML: the class that gets it knows its own."""
    key, _, value = override.partition("=")
    is_group = any((folder / key).is_dir() for folder in folders) and value[:1] != "{"
    is_key = re.match(r"(?!hydra\b)\w[\w.-]*=", override) and not is_group
    return f"++{override}" if is_key else override


def values_of(config: "DictConfig") -> dict[str, Any]:
    from omegaconf import OmegaConf

    own = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
    return cast(dict[str, Any], OmegaConf.to_container(own, resolve=True))


@contextmanager
def worded_errors(command: str) -> Iterator[None]:
    from hydra.errors import HydraException
    from omegaconf.errors import OmegaConfBaseException

    try:
        yield
    except (HydraException, OmegaConfBaseException) as error:
        raise E2camError(_explain(error, command)) from error


def _explain(error: Any, command: str) -> str:
    text = str(error)
    if getattr(error, "options", None) and error.missing_cfg_file:
        group, _, option = error.missing_cfg_file.rpartition("/")
        if group == _LAUNCHER and option in _EXTRAS:
            return f'{group}={option} needs a plugin. Run: pip install ".[{_EXTRAS[option]}]"'
        options = dict.fromkeys([*error.options, *(_EXTRAS if group == _LAUNCHER else ())])
        return f"There is no {group}={option}. {suggest(option, options)}"
    if unknown := re.search(r"Could not (?:override|delete from config\.) '([^']+)'", text):
        hint = suggest(unknown[1], [_LAUNCHER, "hydra/sweeper"]) if "/" in unknown[1] else ""
        return f"`e2cam {command}` has no setting {unknown[1]!r} here. {hint}".strip()
    if "missing EQUAL" in text:
        return f"Settings are written key=value. See `e2cam {command} --help`."
    return text.split("Config search path")[0].strip()

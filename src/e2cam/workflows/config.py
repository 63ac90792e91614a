"""From Hydra's configs and overrides to a command's checked settings."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeVar, cast, get_type_hints

from pydantic import BaseModel, ValidationError

from e2cam.errors import E2camError, describe_invalid, suggest
from e2cam.io.bundled import CONF
from e2cam.plugins import TARGET, shipped_targets, target_of
from e2cam.workflows.command import Result

if TYPE_CHECKING:
    from omegaconf import DictConfig

_Settings = TypeVar("_Settings", bound=BaseModel)
_LAUNCHER = "hydra/launcher"
_EXTRAS = {"ray": "ray", "submitit_slurm": "slurm", "submitit_local": "slurm"}
_HOMES = dict.fromkeys(("bench", "demo", "pack", "rebuild", "reproduce"), "experiments")


def workflow_of(command: str) -> ModuleType:
    """It has `run(settings)`."""
    return import_module(f"e2cam.{_HOMES.get(command, 'workflows')}.{command}")


def settings_class(command: str) -> Any:
    return get_type_hints(workflow_of(command).run)["settings"]


def run_command(command: str, values: dict[str, Any]) -> Result:
    return cast(Result, workflow_of(command).run(validated(settings_class(command), values)))


def run_composed(command: str, overrides: Sequence[str], **given: object) -> Result:
    """What is `given` replaces the config's value, and need not be plain data."""
    with worded_errors(command):
        values = values_of(composed(command, overrides))
    return run_command(command, values | given)


def for_hydra(overrides: Sequence[str]) -> list[str]:
    """With one that lets Hydra find the user's conf/, after ours."""
    own = Path("conf").resolve()
    search = [f"hydra.searchpath=[{f'file://{own}'!r}]"] if own.is_dir() and own != CONF else []
    return [*search, *map(_forced, overrides)]


def _forced(override: str) -> str:
    """A key need not be in the YAML: the class that gets it knows its own."""
    key, _, value = override.partition("=")
    is_group = any((root / key).is_dir() for root in (CONF, Path("conf"))) and value[:1] != "{"
    is_key = re.match(r"(?!hydra\b)\w[\w.-]*=", override) and not is_group
    return f"++{override}" if is_key else override


def composed(command: str, overrides: Sequence[str] = ()) -> "DictConfig":
    """Hydra's own `compose` fails inside a program that uses Hydra itself."""
    from hydra._internal.config_loader_impl import ConfigLoaderImpl
    from hydra._internal.utils import create_config_search_path
    from hydra.core.utils import setup_globals
    from hydra.types import RunMode

    setup_globals()
    loader = ConfigLoaderImpl(create_config_search_path(str(CONF)))
    return loader.load_configuration(command, for_hydra(overrides), RunMode.RUN, False)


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


def validated(kind: type[_Settings], values: dict[str, Any]) -> _Settings:
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        faults = {".".join(map(str, fault["loc"])): fault["type"] for fault in error.errors()}
        for key in (k for k in faults if faults[k].startswith(("extra", "unexpected_keyword"))):
            known = [k for k, _, _ in outline(kind, values) if not f"{k}.".startswith(f"{key}.")]
            raise E2camError(f"There is no setting {key!r} here. {_hint(key, known)}") from None
        if missing := [f"{key}=…" for key in faults if faults[key] == "missing"]:
            raise E2camError(f"Give {' and '.join(missing)}. See --help.") from None
        raise E2camError(f"Bad setting. {describe_invalid(error)}") from error


def outline(kind: Any, values: Mapping[str, Any], at: str = "") -> Iterator[tuple[str, Any, Any]]:
    """Every key that holds a value, with that value or its default, and the class that takes it."""
    defaults = _defaults(kind)
    for name, value in (defaults | dict(values)).items():
        default = defaults.get(name)
        if isinstance(value, dict) and value.get(TARGET) in shipped_targets(of_training=False):
            own = {key: item for key, item in value.items() if key != TARGET}
            yield from outline(target_of(value), own, f"{at}{name}.")
        elif (isinstance(value, dict) and value) or _defaults(type(default)):
            own = value if isinstance(value, dict) else {}
            yield from outline(type(default), own, f"{at}{name}.")
        else:
            yield f"{at}{name}", value, kind


def _defaults(kind: Any) -> dict[str, Any]:
    if own := getattr(kind, "__pydantic_fields__", None):
        return {
            name: "???" if f.is_required() else None if f.default_factory else f.default
            for name, f in own.items()
        }
    return {f.name: f.default for f in fields(kind)} if is_dataclass(kind) else {}


def _hint(wrong: str, known: Sequence[str]) -> str:
    """A right name in the wrong place, as in llm.top_k, comes before a similar spelling."""
    group, _, name = wrong.rpartition(".")
    if len(moved := [key for key in known if key.rpartition(".")[2] == name]) == 1:
        return f"Did you mean {moved[0]!r}?"
    parts = shipped_targets(of_training=False).items()
    others = {
        choice: target_of({TARGET: t}) for t, choice in parts if choice.startswith(f"{group}=")
    }
    if owners := sorted(choice for choice in others if name in _defaults(others[choice])):
        return f"It belongs to {' or '.join(owners)}."
    return suggest(wrong, known)

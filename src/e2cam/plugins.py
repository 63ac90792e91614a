"""Objects that a config names by `_target_`: ours and the user's alike."""

import inspect
import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from hashlib import sha256
from importlib import import_module
from pathlib import Path
from typing import Any, cast

import yaml
from pydantic import ValidationError

from e2cam.errors import E2camError, describe_invalid, suggest
from e2cam.hashing import digest
from e2cam.io.bundled import CONF

Spec = dict[str, Any]  # `_target_`, and the arguments that it takes
TARGET = "_target_"
_PARTS = ("llm", "topology", "dataset", "labeler", "pipeline")  # groups that import no torch
_LIBRARIES = {"e2cam", "torch", "lightning", "torch_geometric"}  # known by their versions


def shipped(group: str, name: str) -> Spec:
    """What `group=name` stands for in a command."""
    if name not in (names := sorted(path.stem for path in (CONF / group).glob("*.yaml"))):
        raise E2camError(f"There is no {group} {name!r}. {suggest(name, names)}")
    return dict(yaml.safe_load((CONF / group / f"{name}.yaml").read_text()))


@cache
def shipped_targets(of_training: bool) -> dict[str, str]:
    """By `_target_`, the first override that chooses it."""
    files = (p for p in CONF.glob("*/*.yaml") if (p.parent.name not in _PARTS) == of_training)
    return {
        target: f"{path.parent.name}={path.stem}"
        for path in sorted(files, reverse=True)
        for target in re.findall(rf"{TARGET}: ([\w.]+)", path.read_text())
    }


def target_of(spec: Spec) -> Callable[..., Any]:
    from hydra.utils import get_object  # `import e2cam` needs no Hydra

    if not isinstance(name := spec.get(TARGET), str):
        raise E2camError(f"{spec!r:.80} names no class. Add {TARGET}: package.module.Class.")
    if "" not in sys.path:
        sys.path.append("")  # an installed command would not find the user's files beside it
    try:
        return cast(Callable[..., Any], get_object(name))
    except ImportError as error:
        raise E2camError(
            f"Cannot import {name}: {error.__cause__ or error}. Check the name, and install its "
            "package or add its folder to PYTHONPATH."
        ) from error


def takes(function: Callable[..., Any], argument: str) -> bool:
    return argument in inspect.signature(function).parameters


def refuse_unknown_keys(spec: Spec) -> None:
    known = inspect.signature(target_of(spec)).parameters
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in known.values()):
        for key in sorted(k for k in spec.keys() - known.keys() if not k.startswith("_")):
            raise E2camError(f"{spec[TARGET]} has no setting {key!r}. {suggest(key, known)}")


def build(spec: Spec, *arguments: object, **keywords: object) -> Any:
    from hydra.errors import HydraException
    from hydra.utils import instantiate
    from omegaconf.errors import OmegaConfBaseException

    refuse_unknown_keys(spec)
    try:
        # In two steps, since Hydra would copy the objects that are handed over.
        return instantiate(spec, _convert_="all", _partial_=True)(*arguments, **keywords)
    except (HydraException, OmegaConfBaseException, TypeError, ValueError) as error:
        cause = describe_invalid(error) if isinstance(error, ValidationError) else error
        raise E2camError(f"Bad setting of {spec[TARGET]}. {cause}") from error


def shared(spec: Spec) -> Any:
    """Built once in a process."""
    return _shared(json.dumps(spec, sort_keys=True))


def _targets_in(value: object) -> Iterator[str]:
    if isinstance(value, Mapping):
        yield from [str(value[TARGET])] if TARGET in value else []
        value = list(value.values())
    for item in value if isinstance(value, list | tuple) else ():
        yield from _targets_in(item)


def refuse_foreign_code(specs: object, source: Path) -> None:
    """Only what conf/ names is ours: a name that merely begins with e2cam can reach any library."""
    ours = shipped_targets(of_training=True)  # an explainer has no business with a back end
    foreign = sorted(set(_targets_in(specs)) - set(ours))
    if foreign or "${" in str(specs):  # which Hydra would resolve
        raise E2camError(
            f"{source} would run {', '.join(foreign) or 'an interpolation'}, which is not part of "
            "e2cam. If you trust where it came from, add trust_code=true."
        )


def code_digest(specs: object, *own_modules: str) -> str:
    """Changes with these modules or packages of ours, and with the user's code behind `specs`."""
    foreign = {name for name in _targets_in(specs) if name.partition(".")[0] not in _LIBRARIES}
    own = [_files_digest(_files_of(import_module(name))) for name in own_modules]
    return digest(own, [_users_code(target_of({TARGET: name})) for name in sorted(foreign)])[:12]


@cache
def _shared(spec: str) -> Any:
    return build(json.loads(spec))


def _users_code(target: Any) -> object:
    """Its whole package or, for a lone module, that and the neighbours which it uses."""
    home = sys.modules[target.__module__.partition(".")[0]]
    if not (files := _files_of(home)):  # as in a notebook
        members = vars(target).values() if inspect.isclass(target) else [target]
        return [
            repr((m.__code__.co_code, m.__code__.co_names, _constants(m)))
            for m in members
            if inspect.isfunction(m)
        ]
    used = (getattr(inspect.getmodule(value), "__file__", None) for value in vars(home).values())
    near = {Path(file) for file in used if file and Path(file).parent == files[0].parent}
    return _files_digest(sorted({*files, *near}))


def _constants(function: Any) -> list[object]:
    return [value for value in function.__code__.co_consts if not inspect.iscode(value)]


def _files_of(module: Any) -> list[Path]:
    if folders := list(getattr(module, "__path__", ())):
        return sorted(Path(folders[0]).rglob("*.py"))
    file = Path(getattr(module, "__file__", None) or "")
    return [file] if file.is_file() else []


def _files_digest(files: Iterable[Path]) -> str:
    return digest([sha256(file.read_bytes()).hexdigest() for file in files])

"""Hydra composes a command's config, and the command gets it as checked, typed settings."""

import os
import re
import sys
from collections.abc import Iterator, Sequence
from importlib import import_module
from typing import Any, TypeVar, cast

import hydra
from hydra.errors import HydraException, MissingConfigException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import BaseModel, ValidationError

from e2cam.cli.arguments import Arguments
from e2cam.cli.bundled import CONF
from e2cam.cli.output import show_warnings, sweep_name
from e2cam.errors import E2camError, describe_invalid, suggest

_Settings = TypeVar("_Settings", bound=BaseModel)
_GROUPS = ("llm", "topology", "dataset", "labeler", "pipeline", "table")


def launch(command: str, arguments: Sequence[str]) -> None:
    errors: list[Exception] = []
    given = Arguments.parse(arguments)

    @hydra.main(config_path=str(CONF), config_name=command, version_base="1.3")
    def job(config: DictConfig) -> None:
        module = import_module(f"e2cam.cli.{command}")
        try:
            module.run(parse_settings(module.Settings, config, **given.texts))
        except (E2camError, OSError) as error:
            if sweep_name():
                raise  # Hydra then says which job it was
            errors.append(error)

    show_warnings()
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then raises errors, and we word them
    original, sys.argv = sys.argv, [f"e2cam {command}", *["-m"] * given.is_sweep, *given.words]
    try:
        job()
    except (HydraException, OmegaConfBaseException) as error:
        raise E2camError(_explain(error, command, arguments)) from error
    finally:
        sys.argv = original
    if errors:
        raise errors[0]


def parse_settings(kind: type[_Settings], config: DictConfig, **texts: str) -> _Settings:
    if missing := sorted(OmegaConf.missing_keys(config)):
        raise E2camError(f"Give {' and '.join(f'{key}=…' for key in missing)}. See --help.")
    try:
        values = cast(dict[str, Any], OmegaConf.to_container(config, resolve=True))
        return kind.model_validate(values | texts)
    except ValidationError as error:
        # Pydantic names the member of a union, as in llm.server.timeout, and users do not.
        text = re.sub(
            r"\b(llm|topology|dataset|labeler|table)\.\w+\.(?=\w)", r"\1.", describe_invalid(error)
        )
        raise E2camError(f"Bad setting. {text}") from error


def _explain(error: Exception, command: str, arguments: Sequence[str]) -> str:
    text = str(error)
    if isinstance(error, MissingConfigException) and error.options and error.missing_cfg_file:
        group, _, option = error.missing_cfg_file.rpartition("/")
        return f"There is no {group}={option}. {suggest(option, error.options)}"
    if unknown := re.search(r"Could not override '([^']+)'", text):
        groups = [word for word in arguments if word.partition("=")[0] in _GROUPS]
        hint = suggest(unknown[1], _known_keys(command, groups))
        return f"`e2cam {command}` has no setting {unknown[1]!r} here. {hint}"
    if "missing EQUAL" in text:
        return f"Settings are written key=value. See `e2cam {command} --help`."
    return text.strip()


def _known_keys(command: str, groups: list[str]) -> list[str]:
    def walk(tree: dict[str, Any], prefix: str) -> Iterator[str]:
        for key, value in tree.items():
            yield prefix + key
            if isinstance(value, dict):
                yield from walk(value, f"{prefix}{key}.")

    with hydra.initialize_config_dir(str(CONF), version_base="1.3"):
        try:
            config = hydra.compose(command, groups)
        except HydraException:
            config = hydra.compose(command)
    return list(walk(cast(dict[str, Any], OmegaConf.to_container(config)), ""))

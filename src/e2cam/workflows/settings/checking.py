"""From a composed config to checked, typed settings."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast

from pydantic import BaseModel, ValidationError

from e2cam.errors import E2camError, describe_invalid, suggest
from e2cam.io.bundled import CONF

if TYPE_CHECKING:
    from omegaconf import DictConfig

GROUPS = ("llm", "topology", "dataset", "labeler", "pipeline", "table", "model", "loss")
_Settings = TypeVar("_Settings", bound=BaseModel)


def composed(command: str, overrides: Sequence[str] = ()) -> "DictConfig":
    """Hydra's own `compose` fails inside a program that uses Hydra itself."""
    from hydra._internal.config_loader_impl import ConfigLoaderImpl
    from hydra._internal.utils import create_config_search_path
    from hydra.core.utils import setup_globals
    from hydra.types import RunMode

    setup_globals()
    loader = ConfigLoaderImpl(create_config_search_path(str(CONF)))
    return loader.load_configuration(command, [*own_configs(), *overrides], RunMode.RUN, False)


def own_configs() -> list[str]:
    """An override that lets Hydra find the user's conf/, after ours."""
    own = Path("conf").resolve()
    return [f"hydra.searchpath=[{f'file://{own}'!r}]"] if own.is_dir() and own != CONF else []


def without_hydra(config: "DictConfig") -> "DictConfig":
    from omegaconf import OmegaConf

    return OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])


def parse_settings(kind: type[_Settings], config: "DictConfig", **given: object) -> _Settings:
    """What is `given` replaces the config's value, and need not be plain data."""
    from omegaconf import OmegaConf

    config = without_hydra(config)
    missing = sorted(k for k in OmegaConf.missing_keys(config) if k.split(".")[0] not in given)
    if missing:
        raise E2camError(f"Give {' and '.join(f'{key}=…' for key in missing)}. See --help.")
    return checked(kind, cast(dict[str, Any], OmegaConf.to_container(config, resolve=True)) | given)


def checked(kind: type[_Settings], values: dict[str, Any]) -> _Settings:
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        raise E2camError(_unknown_key(error, kind, values) or _bad_value(error)) from error


def dotted(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Every key with its value, sections included."""
    for key, value in tree.items():
        yield f"{prefix}{key}", value
        if isinstance(value, dict):
            yield from dotted(value, f"{prefix}{key}.")


def nearest_key(wrong: str, known: Iterable[str]) -> str:
    """A right name in the wrong section, as in llm.top_k, comes before a similar spelling."""
    keys, name = list(known), wrong.rpartition(".")[2]
    moved = [key for key in keys if key.rpartition(".")[2] == name]
    return f"Did you mean {moved[0]!r}?" if len(moved) == 1 else suggest(wrong, keys)


def _unknown_key(error: ValidationError, kind: type[BaseModel], values: dict[str, Any]) -> str:
    """Hydra lets `+key=` add any key."""
    for finding in error.errors():
        if finding["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
            node, path = values, []
            for part in map(str, finding["loc"]):
                if isinstance(node, dict) and part in node:  # else it names a member of a union
                    node = node[part]
                    path.append(part)
            wrong = ".".join(path)
            keys = dict.fromkeys([*dict(dotted(values)), *kind.model_fields])
            known = [key for key in keys if not f"{key}.".startswith(f"{wrong}.")]
            return f"There is no setting {wrong!r} here. {nearest_key(wrong, known)}"
    return ""


def _bad_value(error: ValidationError) -> str:
    # Pydantic names the member of a union, as in llm.server.timeout, and users do not.
    text = re.sub(
        r"\b(llm|topology|dataset|labeler|table)\.\w+\.(?=\w)", r"\1.", describe_invalid(error)
    )
    return f"Bad setting. {text}"

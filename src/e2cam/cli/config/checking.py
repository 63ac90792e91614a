"""From a composed config to checked, typed settings."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeVar, cast

from omegaconf import DictConfig, OmegaConf
from pydantic import BaseModel, ValidationError

from e2cam.errors import E2camError, describe_invalid, suggest

GROUPS = ("llm", "topology", "dataset", "labeler", "pipeline", "table", "model", "loss")
_Settings = TypeVar("_Settings", bound=BaseModel)


def parse_settings(kind: type[_Settings], config: DictConfig, **texts: str) -> _Settings:
    if missing := sorted(OmegaConf.missing_keys(config)):
        raise E2camError(f"Give {' and '.join(f'{key}=…' for key in missing)}. See --help.")
    values = cast(dict[str, Any], OmegaConf.to_container(config, resolve=True)) | texts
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

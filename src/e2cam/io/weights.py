"""A network saved as safetensors, beside a JSON card that holds the weights' SHA-256."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import safetensors.torch
from pydantic import BaseModel, ValidationError
from torch import nn

from e2cam.errors import E2camError, describe_invalid
from e2cam.io.files import check_format, read_bytes, read_text, write_atomically

_Card = TypeVar("_Card", bound=BaseModel)
_Upgrade = Callable[[Any], Any]  # from an older version of the format


def _as_it_is(stored: Any) -> Any:
    return stored


def weights_digest(network: nn.Module) -> str:
    return hashlib.sha256(safetensors.torch.save(network.state_dict())).hexdigest()


def save_network(network: nn.Module, weights_path: Path, card: BaseModel, card_path: Path) -> None:
    """The card is written last, so a folder that has one is complete."""
    card = card.model_copy(update={"weights_sha256": weights_digest(network)})
    write_atomically(weights_path, safetensors.torch.save(network.state_dict()))
    write_atomically(card_path, card.model_dump_json(indent=2) + "\n")


def read_card(
    path: Path, kind: type[_Card], expected_format: str, fix: str, upgrade: _Upgrade = _as_it_is
) -> _Card:
    try:
        data = upgrade(json.loads(read_text(path)))
        check_format(data.get("format") if isinstance(data, dict) else None, expected_format, path)
        return kind.model_validate(data)
    except (ValueError, KeyError) as error:
        cause = describe_invalid(error) if isinstance(error, ValidationError) else error
        raise E2camError(f"{path} is damaged: {cause}. {fix}") from error


def load_weights(
    network: nn.Module, path: Path, sha256: str, mismatch: E2camError, upgrade: _Upgrade = _as_it_is
) -> None:
    weights = read_bytes(path)
    if hashlib.sha256(weights).hexdigest() != sha256:
        raise mismatch
    try:
        network.load_state_dict(upgrade(safetensors.torch.load(weights)))
    except RuntimeError as error:
        raise mismatch from error

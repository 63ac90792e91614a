"""A network saved as safetensors, beside a JSON card that holds the weights' SHA-256."""

import hashlib
from pathlib import Path

import safetensors.torch
from pydantic import BaseModel
from torch import nn

from e2cam.errors import E2camError
from e2cam.io.files import Upgrade, read_bytes, write_atomically


def weights_digest(network: nn.Module) -> str:
    return hashlib.sha256(safetensors.torch.save(network.state_dict())).hexdigest()


def save_network(network: nn.Module, weights_path: Path, card: BaseModel, card_path: Path) -> None:
    """The card is written last, so a folder that has one is complete."""
    card = card.model_copy(update={"weights_sha256": weights_digest(network)})
    write_atomically(weights_path, safetensors.torch.save(network.state_dict()))
    write_atomically(card_path, card.model_dump_json(indent=2) + "\n")


def load_weights(
    network: nn.Module, path: Path, sha256: str, mismatch: E2camError, upgrade: Upgrade = None
) -> None:
    weights = read_bytes(path)
    if hashlib.sha256(weights).hexdigest() != sha256:
        raise mismatch
    try:
        state = safetensors.torch.load(weights)
        network.load_state_dict(upgrade(state) if upgrade else state)
    except RuntimeError as error:
        raise mismatch from error

"""origins.json: what answered under each model's name, since two models can share one.

It lies beside a call store and beside labels, and is no part of a call's key.
"""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from filelock import FileLock
from pydantic import TypeAdapter

from e2cam.errors import E2camError
from e2cam.io.files import check_format, read_bytes, write_json

FORMAT = "e2cam-origins/1"
FILE_NAME = "origins.json"
_WEIGHT_FILES = (".safetensors", ".gguf", ".bin", ".pt", ".pth")


@dataclass(frozen=True)
class Origin:
    place: str  # a URL with no key in it, or the back end that runs the model itself
    weights: dict[str, str] | None  # what is said of them; None where nothing answers

    def agrees_with(self, other: "Origin") -> bool:
        own, others = self.weights or {}, other.weights or {}
        return all(own[key] == others[key] for key in own.keys() & others.keys())

    def is_like(self, other: "Origin") -> bool:
        return self.place == other.place and self.agrees_with(other)

    def __str__(self) -> str:
        said = ", ".join(f"{key} {value}" for key, value in (self.weights or {}).items() if value)
        return f"{self.place} ({said})" if said else self.place


Origins = dict[str, list[Origin]]  # by a model's name in the calls' keys; a list is of one model
_ORIGINS = TypeAdapter(Origins)


def read_origins(folder: Path) -> Origins:
    if not (path := folder / FILE_NAME).is_file():
        return {}
    try:
        data = json.loads(read_bytes(path))
        check_format(data.get("format") if isinstance(data, dict) else None, FORMAT, path)
        return _ORIGINS.validate_python(data.get("models"))
    except ValueError:
        raise E2camError(
            f"{path} is damaged. Delete it, and run against the server that gave these replies."
        ) from None


def add_origins(folder: Path, new: Origins, same_model: bool, fix: str) -> None:
    try:
        with FileLock(folder / ".origins.lock"):
            known = read_origins(folder)
            if (both := joined(known, new, folder, same_model, fix)) != known:
                models = _ORIGINS.dump_python(both)
                write_json(folder / FILE_NAME, {"format": FORMAT, "models": models})
    except OSError as error:
        raise E2camError(f"Cannot write to {folder}: {error.strerror}.") from error


def joined(known: Origins, new: Origins, folder: Path, same_model: bool, fix: str) -> Origins:
    """`known` are the folder's. Two lists are of one model if they have an origin in common."""
    both = dict(known)
    for name, origins in new.items():
        old = both[name] = list(known.get(name, ()))
        if old and origins and not (same_model or any(a.is_like(b) for a in old for b in origins)):
            raise other_model(name, folder, old, origins, fix)
        for origin in origins:
            at = next((i for i, one in enumerate(old) if one.is_like(origin)), None)
            if at is None:
                old.append(origin)
            elif origin.weights is not None:
                old[at] = replace(origin, weights=(old[at].weights or {}) | origin.weights)
    return {name: origins for name, origins in both.items() if origins}


def other_model(
    name: str, folder: Path, old: Sequence[Origin], new: Sequence[Origin], fix: str
) -> E2camError:
    return E2camError(
        f"The replies of {name} in {folder} came from {listed(old)}, and {listed(new)} may be "
        f"another model. {fix}"
    )


def listed(origins: Sequence[Origin]) -> str:
    return " and ".join(map(str, origins))


def fingerprint(model: str) -> str:
    """Of a file or folder of weights, and else empty. Samples tell checkpoints apart quickly."""
    path, found = Path(model), hashlib.sha256()
    try:
        files = sorted(path.iterdir()) if path.is_dir() else [path]
        files = [file for file in files if file.suffix in _WEIGHT_FILES and file.is_file()]
        for file in files:
            size = file.stat().st_size
            with file.open("rb") as stream:
                for start in range(0, size, max(4096, size // 256)):
                    stream.seek(start)
                    found.update(stream.read(4096))
    except OSError:  # whoever loads them says so
        return ""
    return found.hexdigest()[:12] if files else ""

"""origins.json: what answered under each model's name, since two models can share one.

It lies beside a call store and beside labels, and is no part of a call's key.
"""

import asyncio
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock
from pydantic import BaseModel

from e2cam.errors import E2camError
from e2cam.io.console import Warnings
from e2cam.io.files import read_card, write_json

if TYPE_CHECKING:
    from e2cam.llm.backend import Backend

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


class _OriginsFile(BaseModel):
    format: str = FORMAT
    models: dict[str, list[Origin]]


def read_origins(folder: Path) -> dict[str, list[Origin]]:
    """By a model's name in the calls' keys. The origins of one list are one model."""
    if not (path := folder / FILE_NAME).is_file():
        return {}
    fix = "Delete it, and run against the server that gave these replies."
    return read_card(path, _OriginsFile, FORMAT, fix).models


def add_origins(folder: Path, name: str, new: list[Origin], same_model: bool, fix: str) -> None:
    try:
        with FileLock(folder / ".origins.lock"):
            both = joined([folder], name, new, same_model, fix)
            if both != (known := read_origins(folder)).get(name):
                stored = _OriginsFile(models=known | {name: both})
                write_json(folder / FILE_NAME, stored.model_dump())
    except OSError as error:
        raise E2camError(f"Cannot write to {folder}: {error.strerror}.") from error


def joined(
    folders: Sequence[Path], name: str, new: list[Origin], same_model: bool, fix: str
) -> list[Origin]:
    """With those that the folders know. Two lists are of one model if they share an origin."""
    for folder in folders:
        old = read_origins(folder).get(name, [])
        if old and new and not (same_model or any(a.is_like(b) for a in old for b in new)):
            raise _other_model(name, folder, old, new, fix)
        for origin in new:
            at = next((i for i, one in enumerate(old) if one.is_like(origin)), None)
            if at is None:
                old.append(origin)
            elif origin.weights is not None:
                old[at] = replace(origin, weights=(old[at].weights or {}) | origin.weights)
        new = old
    return new


def _other_model(
    name: str, folder: Path, old: list[Origin], new: list[Origin], fix: str
) -> E2camError:
    return E2camError(
        f"The replies of {name} in {folder} came from {_listed(old)}, and {_listed(new)} may be "
        f"another model. {fix}"
    )


def _listed(origins: list[Origin]) -> str:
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


class Witness:
    """Checks that a back end's models are those whose replies are stored under their names.

    An origin is written down when its first reply is used, so a mistyped URL claims no name.
    """

    def __init__(
        self, backend: "Backend", key: str, same_model: bool, store: Path, dry_run: bool
    ) -> None:
        self.notes = Warnings()
        self._backend, self._same, self._dry_run = backend, same_model, dry_run
        self._folders = [store]  # and after it those that get its replies, which may be the store
        self._fix = (
            f"To keep their replies apart, add {key}.tag=NAME. If it is the same model, as after "
            f"a move to another machine, add {key}.same_model=true once."
        )
        self._seen: dict[str | None, list[Origin]] = {}
        self._epochs: dict[str | None, int] = {}  # the servers' sum, when those were seen
        self._signed: set[str | None] = set()
        self._looking = asyncio.Lock()

    def answer_for(self, folder: Path) -> None:
        if folder not in self._folders[1:]:
            self._folders.append(folder)
            self._signed.clear()
            for model in self._seen:
                self._compare(model)

    async def check(self, model: str | None) -> None:
        """Ask the server what it serves: at first, and again where it may have been restarted."""
        servers = self._backend.servers
        if self._epochs.get(model) != sum(server.epoch for server in servers):
            async with self._looking:
                if self._epochs.get(model) != (epoch := sum(server.epoch for server in servers)):
                    found = await asyncio.gather(*(server.origins(model) for server in servers))
                    self._seen[model] = [origin for origins in found for origin in origins]
                    self._compare(model)
                    self._signed.discard(model)
                    self._epochs[model] = epoch

    async def sign(self, model: str | None, is_stored: bool) -> None:
        """Before a reply is used or stored."""
        await self.check(model)
        if model in self._signed or not (seen := self._seen[model]):
            return
        name, store = self._backend.name_of(model), self._folders[0]
        if is_stored and not any(name in read_origins(folder) for folder in self._folders):
            taken = f" They are taken to be from {_listed(seen)}." if _answering(seen) else ""
            self.notes.warn(f"{store} does not say what gave its replies of {name}.{taken}")
        self._compare(model, writes=True)  # again, since another job may have come first
        self._signed.add(model)

    def _compare(self, model: str | None, writes: bool = False) -> None:
        name, seen = self._backend.name_of(model), self._seen[model]
        claimed = seen if _answering(seen) else []  # silent servers alone claim no name
        group = joined(self._folders, name, claimed, self._same, self._fix)
        if not (seen and group):
            return
        if not _answering(seen):
            self.notes.warn(
                f"Nothing answers at {_listed(seen)}. The stored replies of {name} came from "
                f"{_listed(group)}."
            )
        if not self._same:
            self._refuse_other_weights(name, seen)
        if writes or (self._same and not self._dry_run):
            for folder in self._folders[1:]:
                add_origins(folder, name, group, self._same, self._fix)

    def _refuse_other_weights(self, name: str, seen: list[Origin]) -> None:
        """Servers that are listed together count as one model, unless they say otherwise."""
        known = {folder: read_origins(folder).get(name, []) for folder in self._folders}
        for one in _answering(seen):
            if any(old.weights and old.is_like(one) for of in known.values() for old in of):
                continue
            for folder, of in known.items():
                if others := [old for old in of if not old.agrees_with(one)]:
                    raise _other_model(name, folder, others, [one], self._fix)
            if others := [other for other in seen if not other.agrees_with(one)]:
                raise E2camError(
                    f"{_listed([one, *others])} serve different weights as {name}. Run a job for "
                    f"each. {self._fix}"
                )


def _answering(seen: list[Origin]) -> list[Origin]:
    return [origin for origin in seen if origin.weights is not None]

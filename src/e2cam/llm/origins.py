"""origins.json: what answered under each model's name, since two models can share one.

It lies beside a call store and beside labels, and is no part of a call's key.
"""

import asyncio
import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock
from pydantic import TypeAdapter

from e2cam.errors import E2camError
from e2cam.io.console import Warnings
from e2cam.io.files import check_format, read_bytes, write_json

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


class Witness:
    """Checks that a back end's models are those whose replies are stored under their names.

    An origin is written down when its first reply is used, so a mistyped URL claims no name.
    """

    def __init__(self, backend: "Backend", key: str, store: Path, dry_run: bool = False) -> None:
        self.notes = Warnings()
        self._backend, self._store, self._dry_run = backend, store, dry_run
        self._folders: list[Path] = []  # those that get its replies
        self._same = backend.same_model
        self._fix = (
            f"To keep their replies apart, add {key}.tag=NAME. If it is the same model, as after "
            f"a move to another machine, add {key}.same_model=true once."
        )
        self._seen: dict[str | None, tuple[int, list[Origin]]] = {}  # with the back end's epoch
        self._signed: set[str | None] = set()
        self._looking = asyncio.Lock()

    def answer_for(self, folder: Path) -> None:
        if folder not in self._folders:
            self._folders.append(folder)
            self._signed.clear()
            for model, (_, seen) in self._seen.items():
                self._compare(model, seen)

    async def check(self, model: str | None) -> None:
        """Ask the server what it serves: at first, and again where it may have been restarted."""
        if self._is_current(model):
            return
        async with self._looking:
            if self._is_current(model):
                return
            epoch, seen = self._backend.epoch(), await self._backend.origins(model)
            if seen:
                self._compare(model, seen)
                self._signed.discard(model)
            self._seen[model] = epoch, seen

    async def sign(self, model: str | None, is_stored: bool) -> None:
        """Before a reply is used or stored."""
        await self.check(model)
        if model in self._signed or not (seen := self._seen[model][1]):
            return
        name = self._backend.name_of(model)
        if is_stored and not any(name in read_origins(f) for f in (self._store, *self._folders)):
            taken = f" They are taken to be from {listed(seen)}." if _answering(seen) else ""
            self.notes.warn(f"{self._store} does not say what gave its replies of {name}.{taken}")
        self._compare(model, seen, writes=True)  # again, since another job may have come first
        self._signed.add(model)

    def _is_current(self, model: str | None) -> bool:
        return model in self._seen and self._seen[model][0] == self._backend.epoch()

    def _compare(self, model: str | None, seen: list[Origin], writes: bool = False) -> None:
        if not seen:
            return
        name = self._backend.name_of(model)
        group = {name: seen if _answering(seen) else []}
        for folder in (self._store, *self._folders):
            known = {name: read_origins(folder).get(name, [])}
            group = {name: []} | joined(known, group, folder, self._same, self._fix)
        if not self._same:
            self._refuse_other_weights(name, seen)
        if group[name] and not _answering(seen):
            self.notes.warn(
                f"Nothing answers at {listed(seen)}. The stored replies of {name} came from "
                f"{listed(group[name])}."
            )
        if group[name] and (writes or (self._same and not self._dry_run)):
            for folder in self._folders:
                add_origins(folder, group, self._same, self._fix)

    def _refuse_other_weights(self, name: str, seen: list[Origin]) -> None:
        """Servers that are listed together count as one model, unless they say otherwise."""
        known = {f: read_origins(f).get(name, []) for f in (self._store, *self._folders)}
        for one in _answering(seen):
            if any(old.weights and old.is_like(one) for of in known.values() for old in of):
                continue
            for folder, of in known.items():
                if others := [old for old in of if not old.agrees_with(one)]:
                    raise other_model(name, folder, others, [one], self._fix)
            if others := [other for other in seen if not other.agrees_with(one)]:
                raise E2camError(
                    f"{listed([one, *others])} serve different weights as {name}. Run a job for "
                    f"each. {self._fix}"
                )


def _answering(seen: list[Origin]) -> list[Origin]:
    return [origin for origin in seen if origin.weights is not None]

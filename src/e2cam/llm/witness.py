"""Checks that a back end's models are those whose replies are stored under their names."""

import asyncio
import logging
from pathlib import Path

from e2cam.errors import E2camError
from e2cam.llm.backend import Backend
from e2cam.llm.origins import Origin, add_origins, joined, listed, other_model, read_origins

_log = logging.getLogger(__name__)


class Witness:
    """A model is named as in a request: None is the back end's own.

    Its origin is written down when its first reply is used, so a mistyped URL claims no name.
    """

    def __init__(self, backend: Backend, key: str, store: Path, dry_run: bool = False) -> None:
        self.notes: list[str] = []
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
            self._note(f"{self._store} does not say what gave its replies of {name}.{taken}")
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
            self._note(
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

    def _note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)
            _log.warning("%s", text)


def _answering(seen: list[Origin]) -> list[Origin]:
    return [origin for origin in seen if origin.weights is not None]

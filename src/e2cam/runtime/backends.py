"""The models of a job, by name: what they are called and what they cost, before any starts."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from e2cam.errors import E2camError
from e2cam.graph.team import Team
from e2cam.hashing import digest
from e2cam.llm.calls import Sampling
from e2cam.llm.models import Model
from e2cam.runtime.functions import check_functions
from e2cam.runtime.models import NEEDS_A_MODEL
from e2cam.runtime.runner import DEFAULT_BACKEND, Prices
from e2cam.tasks.task import Task


def key_of(backend: str) -> str:
    """Its key in a command."""
    return "llm" if backend == DEFAULT_BACKEND else f"backends.{backend}"


class Backends:
    def __init__(
        self, llm: Model, named: Mapping[str, Model], tasks: Sequence[Task], log_dir: Path
    ) -> None:
        if DEFAULT_BACKEND in named:
            raise E2camError(f"backends.{DEFAULT_BACKEND} is the one that llm= sets. Rename it.")
        self._options = {DEFAULT_BACKEND: llm, **named}
        self._backends = {name: m.backend(tasks, log_dir) for name, m in self._options.items()}
        self.sampling = llm.sampling_beside()
        self.identity = self._backends[DEFAULT_BACKEND].identity

    def check_teams(self, teams: Iterable[Team]) -> set[str]:
        """Gives the models that agents ask of the main back end, beside its own."""
        name, models = self._options[DEFAULT_BACKEND].name, set[str]()
        for team in teams:
            check_functions(team)
            if name == "functions" and team.needs_model:
                raise E2camError(NEEDS_A_MODEL)
            if name == "simulated" and team.needs_model and any(a.function for a in team.agents):
                raise E2camError(
                    "Simulated agents cannot read a function's reply. Use a real model."
                )
            models |= {agent.model for agent in team.agents if agent.model}
        return models - {key for n, b in self._backends.items() for key in (n, b.model)}

    def describe(self, backends: Iterable[str]) -> str:
        return " + ".join(dict.fromkeys(self._backends[name].identity for name in backends))

    @property
    def team_llm(self) -> str:
        """With the named back ends, since an agent's `model` may stand for any of them."""
        named = (
            f"{name}={backend.identity}"
            + (
                f"#{digest(vars(own))[:6]}"
                if (own := self.sampling_of(name, self.sampling)) != self.sampling
                else ""
            )
            for name, backend in sorted(self._backends.items())
            if name != DEFAULT_BACKEND
        )
        return " + ".join([self.identity, *named])

    @property
    def prices(self) -> Prices:
        """As its runner will have them."""
        others = [name for name in self._options if name != DEFAULT_BACKEND]
        hosts: list[tuple[str | None, str]] = [(None, DEFAULT_BACKEND)]
        hosts += [(backend.model, name) for name, backend in self._backends.items()]
        hosts += zip(others, others, strict=True)
        return {model: self._options[name].price for model, name in hosts}

    def sampling_of(self, backend: str, sampling: Sampling) -> Sampling:
        """A named back end has its own settings, and takes the stage's where they are null."""
        if backend == DEFAULT_BACKEND:
            return sampling
        return self._options[backend].sampling_beside(sampling)

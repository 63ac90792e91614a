"""What every command has: settings, a folder with a record of them, and a result."""

import platform
import re
import subprocess
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, partial
from importlib import import_module, metadata
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, cast, get_type_hints

import yaml
from filelock import FileLock
from pydantic import Field, PlainSerializer, PlainValidator

from e2cam.errors import E2camError
from e2cam.graph.budget import AnyBudget, Budget, parse_budget
from e2cam.hashing import digest
from e2cam.io.files import check_format, read_text, write_atomically
from e2cam.io.results import replacing
from e2cam.labeling.labels import Failure
from e2cam.llm.redaction import hide_keys, without_secrets
from e2cam.plugins import code_digest
from e2cam.settings import Names, Section, UserPath, validated

if TYPE_CHECKING:
    from e2cam.explainer.trained import TrainedExplainer

USUAL_BUDGET = Budget.parse("E25+N20")
AnyBudgetText = Annotated[
    AnyBudget, PlainValidator(lambda value: parse_budget(str(value))), PlainSerializer(str)
]
_ADVICE = {
    "unavailable": "The same command tries them again.",
    "empty": "The same command asks again; if the reply stays empty, change the seed.",
    "unparsable": "Raise llm.sampling.max_tokens, or shorten the fields with pipeline.max_chars.",
    "over_budget": "Raise max_calls, or leave it out.",
    "overflow": "Give the model a longer context, or lower llm.sampling.max_tokens.",
}
DEFAULT_EXPLAINER = Path("runs", "explainer")
RUN_FORMAT = "e2cam-run/1"
_HOMES = dict.fromkeys(("bench", "demo", "pack", "rebuild", "reproduce"), "experiments")
_PACKAGES = (
    *("e2cam", "torch", "torch-geometric", "lightning", "transformers", "sentence-transformers"),
    *("math-verify", "aiohttp", "vllm", "numpy"),
)


class CommandSettings(Section):
    command: ClassVar[str]

    out: UserPath | None = None  # null: a folder under runs/ that is named after the settings

    @property
    def config(self) -> dict[str, Any]:
        """As plain data, less any key that was put in a URL or a launch command."""
        config = self.model_dump(mode="json")
        for llm in (config.get("llm") or {}, *config.get("backends", {}).values()):
            hide_keys(llm)
        plug_ins = config.keys() & {"labeler", "topology", "topologies", "pruner", "logger"}
        return config | {key: without_secrets(config[key]) for key in plug_ins}

    @property
    def identity(self) -> dict[str, Any]:
        """All that can change its results."""
        others = ("out", "dry_run", "wandb", "shard", "shards")
        return {key: value for key, value in self.config.items() if key not in others}

    def folder(self, title: str, *identity: object) -> Path:
        """`out`, or a name that the same work gets again. In a sweep, each job has one under `out`.

        The shards of one job count as one, so that a sweep and a shard run by hand agree.
        """
        sweep, usual = current_sweep.get(), Path("runs", self.command)
        words = [word for word in sweep.words if not word.startswith("shard=")] if sweep else []
        if not sweep or (not words and getattr(self, "shard", None) is not None):
            return self.out or usual / f"{title}-{digest(identity or [self.identity])[:8]}"
        parent, job = self.out or usual, digest(self.identity, identity)[:8]
        if not words:
            return parent / f"{title}-{job}"
        named = parent / re.sub(r"[^\w.+-]+", "-", "_".join(words)).strip("+.-")[:120]
        is_free = (getattr(self, "dry_run", False) and not named.exists()) or _claim(named, job)
        return named if is_free else named.with_name(f"{named.name}-{job}")

    def record(self, folder: Path, notes: Sequence[str] = (), code: str = "") -> None:
        """Save the config, with every seed, and the versions. Commands may share a folder."""
        record = {"format": RUN_FORMAT, "config": self.config, "versions": _versions(), **_commit()}
        record["code"] = code or code_digest((), "e2cam")
        record |= {"notes": list(notes)} if notes else {}
        write_atomically(folder / f"{self.command}.yaml", yaml.safe_dump(record, sort_keys=False))

    @contextmanager
    def replacing(
        self, folder: Path, companions: Collection[str] = (), notes: Sequence[str] = ()
    ) -> Iterator[Path]:
        """A draft of the results, which takes the place of those in `folder` with its record."""
        with replacing(folder, [f"{self.command}.yaml", *companions]) as draft:
            yield draft
            self.record(draft, notes)


class ExplainerSettings(Section):
    keep: Names = ()  # agents and edges that must stay, as in 'keep=[checker,solver->checker]'
    trust_code: bool = False  # true lets an explainer load a model or encoder from outside e2cam
    loaded: Any = Field(None, exclude=True)  # from Python, in place of what its folder holds now

    def explainers(self, folders: Sequence[Path]) -> list["TrainedExplainer"]:
        from e2cam.explainer.trained import TrainedExplainer

        if self.loaded:
            return [self.loaded]
        explainers = [TrainedExplainer.load(folder, self.trust_code) for folder in folders]
        if len({explainer.card.weights_sha256 for explainer in explainers}) < len(explainers):
            raise E2camError("One explainer is listed twice. Give one for each training seed.")
        return explainers


class PruningSettings(ExplainerSettings):
    budget: AnyBudgetText = USUAL_BUDGET  # edges and agents to remove; or T0.4, A50 or auto


@dataclass(frozen=True)
class Result:
    """A job that ran to its end, though some of its tasks may have failed."""

    folder: Path | None = None
    calls: int = 0  # that it sent; in a dry run, the most that it would
    failures: Collection[Failure] = ()
    value: Any = None  # a summary of labels, the arms, a budget, or a training's monitored metric
    next_step: str = ""  # which the job has said, though perhaps only to a worker's log

    @property
    def problem(self) -> str:
        counts = Counter(failure.kind for failure in self.failures)
        reasons = {failure.kind: failure.reason for failure in self.failures}
        return "\n".join(
            f"{count} failed as {kind}: {reasons[kind]} {_ADVICE.get(kind, '')}".rstrip()
            for kind, count in counts.items()
        )


@dataclass(frozen=True)
class SweepPlace:
    """A job's place in one `-m`."""

    name: str  # what its jobs have in common: the time at which it began
    number: int
    words: Sequence[str]  # this job's overrides of the keys that are swept


current_sweep = ContextVar[SweepPlace | None]("current_sweep", default=None)


def _claim(folder: Path, job: str) -> bool:
    """Another sweep may have given its job the same name."""
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".job.lock"):
        if not (owner := folder / ".job").exists():
            owner.write_text(job)
        return owner.read_text() == job


def workflow_of(command: str) -> ModuleType:
    """It has `run(settings)`."""
    return import_module(f"e2cam.{_HOMES.get(command, 'workflows')}.{command}")


def settings_class(command: str) -> Any:
    return get_type_hints(workflow_of(command).run)["settings"]


def run_command(command: str, values: dict[str, Any]) -> Result:
    return cast(Result, workflow_of(command).run(validated(settings_class(command), values)))


def read_record(path: Path) -> dict[str, Any]:
    with suppress(yaml.YAMLError):
        if isinstance(record := yaml.safe_load(read_text(path)), dict):
            check_format(record.get("format"), RUN_FORMAT, path)
            return record
    raise E2camError(f"{path} is damaged. Run its command again: it sends no call.")


@cache
def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for package in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return versions


@cache
def _commit() -> dict[str, object]:
    """Of the repository that the command runs in, or else of e2cam's own checkout."""
    for folder in (Path.cwd(), Path(__file__).parent):
        with suppress(OSError, subprocess.CalledProcessError):
            git = partial(subprocess.check_output, cwd=folder, text=True, stderr=subprocess.DEVNULL)
            commit = git(["git", "rev-parse", "HEAD"]).strip()
            return {"commit": commit, "dirty": bool(git(["git", "status", "--porcelain"]))}
    return {"commit": None, "dirty": None}

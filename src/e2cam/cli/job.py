"""One run of a command, in this process or on a launcher's worker."""

import os
from collections.abc import Sequence
from contextvars import copy_context
from dataclasses import dataclass, field, replace
from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from e2cam.errors import E2camError, TasksFailedError
from e2cam.io.console import print_messages
from e2cam.llm.gpus import own_gpus
from e2cam.llm.redaction import hide_keys_in_file
from e2cam.workflows.command import CommandSettings
from e2cam.workflows.config import settings_class, validated, values_of, workflow_of
from e2cam.workflows.output.naming import Launch, current_launch
from e2cam.workflows.result import Result

_PASSED_ON = ("E2CAM_DATA_DIR", "WANDB_MODE")  # never a key: launchers write jobs to disk


def typed_overrides() -> tuple[str, ...]:
    return tuple(word.removeprefix("++") for word in HydraConfig.get().overrides.task)


def _environment() -> dict[str, str]:
    return {name: os.environ[name] for name in _PASSED_ON if name in os.environ}


@dataclass(frozen=True)
class Job:
    """It is made where the command was typed, and a launcher may pickle it."""

    command: str
    texts: dict[str, str]
    typed_in: Path = field(default_factory=Path.cwd)
    environment: dict[str, str] = field(default_factory=_environment)
    gpus: Sequence[str] = ()  # to share out among jobs that run side by side
    swept: frozenset[str] | None = None  # keys, where they were typed

    def run(self, config: DictConfig) -> tuple[CommandSettings, Result]:
        print_messages()
        hydra, folder = HydraConfig.get(), self.typed_in
        launch = Launch(typed_overrides())
        if hydra.mode == RunMode.MULTIRUN:
            folder /= hydra.sweep.dir
            launch = replace(launch, sweep=folder.name, swept=self.swept, number=hydra.job.num)
            record = folder / "multirun.yaml"
            if hydra.runtime.choices["hydra/launcher"] != "basic":
                self._settle_on_worker(record)
            hide_keys_in_file(record)  # Hydra saves the command line there, and never reads it
        settings = validated(settings_class(self.command), values_of(config) | self.texts)
        llm, context = getattr(settings, "llm", None), copy_context()
        context.run(current_launch.set, launch)
        needed = llm.gpus if llm and not getattr(settings, "dry_run", False) else 0
        with own_gpus(needed, self.gpus, folder):
            result: Result = context.run(workflow_of(self.command).run, settings)
        if result.failures:
            raise TasksFailedError(result.problem)
        return settings, result

    def _settle_on_worker(self, record: Path) -> None:
        # Hydra creates the sweep's folder on any worker, but writes this file only at the launch.
        if not record.exists():
            raise E2camError(
                f"A worker does not share the folder {self.typed_in}. Launch from a shared file "
                "system, or run one shard=K on each machine with no launcher."
            )
        os.chdir(self.typed_in)
        os.environ.update(self.environment)

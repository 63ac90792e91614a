"""One run of a command, in this process or on a launcher's worker."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from e2cam.cli.config.checking import parse_settings
from e2cam.cli.config.redaction import hide_keys_in_file
from e2cam.cli.console import show_warnings
from e2cam.cli.launching.gpus import own_gpus
from e2cam.cli.output import sweep_name
from e2cam.errors import E2camError

_PASSED_ON = ("E2CAM_DATA_DIR", "WANDB_MODE")  # never a key: launchers write jobs to disk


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

    def run(self, config: DictConfig) -> object:
        show_warnings()
        folder = self.typed_in
        if sweep_name():
            hydra = HydraConfig.get()
            folder /= hydra.sweep.dir
            record = folder / "multirun.yaml"
            if hydra.runtime.choices["hydra/launcher"] != "basic":
                self._settle_on_worker(record)
            hide_keys_in_file(record)  # Hydra saves the command line there, and never reads it
        module = import_module(f"e2cam.cli.commands.{self.command}")
        settings = parse_settings(module.Settings, config, **self.texts)
        with own_gpus(config, self.gpus, folder):
            return module.run(settings)

    def _settle_on_worker(self, record: Path) -> None:
        # Hydra creates the sweep's folder on any worker, but writes this file only at the launch.
        if not record.exists():
            raise E2camError(
                f"A worker does not share the folder {self.typed_in}. Launch from a shared file "
                "system, or run one shard=K on each machine with no launcher."
            )
        os.chdir(self.typed_in)
        os.environ.update(self.environment)

"""One run of a command, in this process or on a launcher's worker."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from e2cam.cli.checking import parse_settings
from e2cam.cli.output import show_warnings, sweep_name
from e2cam.errors import E2camError
from e2cam.files import write_atomically

_PASSED_ON = ("E2CAM_DATA_DIR", "WANDB_MODE")  # never a key: launchers write jobs to disk
# A URL's login, the values in its query, and what follows a flag for a key.
_KEY = re.compile(
    r"(?<=://)[^/\s]*(?=@)|(?<=\S[?&])\w+=[^&\s,'\"\]]+"
    r"|(?:api[-_]key|hf[-_]token)(?!_)[=,\s'\"]+(?:- )?[^\s,'\"\]]+",
    re.IGNORECASE,
)


def _environment() -> dict[str, str]:
    return {name: os.environ[name] for name in _PASSED_ON if name in os.environ}


@dataclass(frozen=True)
class Job:
    """It is made where the command was typed, and a launcher may pickle it."""

    command: str
    texts: dict[str, str]
    typed_in: Path = field(default_factory=Path.cwd)
    environment: dict[str, str] = field(default_factory=_environment)

    def run(self, config: DictConfig) -> object:
        show_warnings()
        if sweep_name() and HydraConfig.get().runtime.choices["hydra/launcher"] != "basic":
            self._settle_on_worker()
        if sweep_name():
            self._hide_keys_of_the_sweep()
        module = import_module(f"e2cam.cli.{self.command}")
        return module.run(parse_settings(module.Settings, config, **self.texts))

    def _hide_keys_of_the_sweep(self) -> None:
        """Hydra saves the command line and the config, and reads neither back."""
        record = self.typed_in / HydraConfig.get().sweep.dir / "multirun.yaml"
        with suppress(FileNotFoundError):
            if (text := record.read_text()) != (public := _KEY.sub("***", text)):
                write_atomically(record, public)

    def _settle_on_worker(self) -> None:
        # Hydra creates the sweep's folder on any worker, but writes this file only at the launch.
        if not (self.typed_in / HydraConfig.get().sweep.dir / "multirun.yaml").exists():
            raise E2camError(
                f"A worker does not share the folder {self.typed_in}. Launch from a shared file "
                "system, or run one shard=K on each machine with no launcher."
            )
        os.chdir(self.typed_in)
        os.environ.update(self.environment)

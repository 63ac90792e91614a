"""One run of a command, in this process or on a launcher's worker, and `-m`'s sweep of them.

A sweep runs every job to its end, and reports how they ended in one message.
"""

import os
import time
import traceback
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import copy_context
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from pathlib import Path

import hydra
from filelock import FileLock, Timeout
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from e2cam.cli.arguments import Arguments
from e2cam.errors import E2camError, TasksFailedError
from e2cam.io.console import print_messages, say
from e2cam.llm.redaction import hide_keys_in_file, without_keys
from e2cam.sharding.shard import merge_advice
from e2cam.workflows.command import CommandSettings, Launch, Result, current_launch
from e2cam.workflows.config import settings_class, validated, values_of, workflow_of
from e2cam.workflows.session import SessionSettings

_PASSED_ON = ("E2CAM_DATA_DIR", "WANDB_MODE")  # never a key: launchers write jobs to disk
_RESUME = "Finished work is saved, and the same command resumes."
_POLL = 1.0

# For conf/hydra/launcher_defaults. It keeps the 0 or null that stands for no GPU.
OmegaConf.register_new_resolver("e2cam.gpus", lambda each, copies: each and each * copies)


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


@dataclass(frozen=True)
class _Ending:
    """Plain data, since not every error survives the way back from a worker."""

    job: str
    folder: Path | None = None
    problem: str = ""
    ran_to_end: bool = True
    advice: str = ""


def run_sweep(job: Job, arguments: Arguments, conf: Path) -> None:
    launcher = arguments.launcher
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        with hydra.initialize_config_dir(str(conf), f"e2cam-{job.command}", version_base="1.3"):
            engine = GlobalHydra.instance().hydra
            assert engine is not None  # `hydra.main` would drop what the jobs return
            task = partial(_run_to_ending, replace(job, swept=arguments.swept_keys))
            batches = engine.multirun(job.command, task, [*arguments.words, "hydra.mode=MULTIRUN"])
    except Exception as error:
        if launcher is None or isinstance(error, HydraException | OmegaConfBaseException):
            raise
        raise E2camError(_launcher_failure(launcher, error)) from error
    endings = [result.return_value for batch in batches for result in batch]
    if launcher:
        _show(endings)
    folders = {ending.job: ending.folder for ending in endings if ending.folder}
    if folders and (after_sweep := getattr(workflow_of(job.command), "after_sweep", None)):
        after_sweep(folders)
    _raise_problems(endings)


def _run_to_ending(job: Job, config: DictConfig) -> _Ending:
    launch = Launch(typed_overrides(), swept=job.swept)
    name = without_keys(" ".join(launch.swept_words)) or job.command
    try:
        settings, result = job.run(config)
    except (E2camError, OSError) as error:
        return _Ending(name, None, str(error), isinstance(error, TasksFailedError))
    except Exception as error:
        traceback.print_exc()  # into the job's own log
        return _Ending(name, None, f"{type(error).__name__}: {error}", ran_to_end=False)
    if (folder := result.folder) is None or config.get("dry_run"):
        return _Ending(name)
    if isinstance(settings, SessionSettings) and settings.own_shard and job.command != "reproduce":
        return _Ending(name, folder, advice=merge_advice(folder, settings.cache_dir))
    return _Ending(name, folder)


def _show(endings: Sequence[_Ending]) -> None:
    """What a worker prints may have gone to a log file."""
    done = [ending for ending in endings if not ending.problem]
    for ending in done:
        say(f"{ending.job}: done" + (f", in {ending.folder}" if ending.folder else ""))
    for advice in dict.fromkeys(ending.advice for ending in done if ending.advice):
        say(advice)


def _raise_problems(endings: Sequence[_Ending]) -> None:
    jobs = defaultdict(list)
    for ending in endings:
        if ending.problem:
            jobs[ending.problem].append(ending.job)
    if not jobs:
        return
    lines = [f"{', '.join(names)}: {problem}" for problem, names in jobs.items()]
    total = len(endings)
    if stopped := sum(not ending.ran_to_end for ending in endings):
        raise E2camError("\n".join([f"{stopped} of {total} jobs stopped.", *lines]))
    failed = sum(map(len, jobs.values()))
    raise TasksFailedError("\n".join([f"{failed} of {total} jobs had failed tasks.", *lines]))


def _launcher_failure(launcher: str, error: Exception) -> str:
    if launcher == "ray" and isinstance(error, ConnectionError):
        return (
            "There is no Ray cluster to join. Start one with `ray start --head "
            "--disable-usage-stats`, or name one with RAY_ADDRESS=HOST:PORT."
        )
    lines = str(error).strip().splitlines() or [type(error).__name__]
    cause = lines[-1] if lines[0].startswith(("ray::", "\x1b")) else lines[0]  # after a traceback
    logs = " Logs are under runs/sweeps." if launcher.startswith("submitit") else ""
    return f"The {launcher} launcher failed: {cause.rstrip('.:?')}.{logs} {_RESUME}"


@contextmanager
def own_gpus(needed: int, gpus: Sequence[str], folder: Path) -> Iterator[None]:
    """Wait for GPUs that no other job with this folder holds, and show only those to CUDA."""
    if not (gpus and needed):
        yield
        return
    groups = [gpus[end - needed : end] for end in range(needed, len(gpus) + 1, needed)]
    if not groups:
        raise E2camError(
            f"Each job needs {needed} GPUs, and this machine shows {len(gpus)}. Lower "
            "llm.tensor_parallel or llm.data_parallel."
        )
    for turn in count():
        group = groups[turn % len(groups)]
        with ExitStack() as held:
            if _claim(held, group, folder):
                os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(group)
                yield
                return
        if turn == len(groups) - 1:
            say(f"Waiting for {needed} of the {len(gpus)} GPUs, which the sweep's other jobs hold.")
        time.sleep(_POLL * (turn >= len(groups)))


def _claim(held: ExitStack, group: Sequence[str], folder: Path) -> bool:
    try:
        for gpu in group:
            held.enter_context(FileLock(folder / f".gpu-{gpu}.lock", timeout=0))
    except Timeout:
        return False
    return True

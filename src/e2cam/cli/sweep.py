"""`-m`: runs every job to its end, on any launcher, and reports how they ended in one message."""

import os
import traceback
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import hydra
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from e2cam.cli.arguments import Arguments
from e2cam.cli.job import Job, typed_overrides
from e2cam.errors import E2camError, TasksFailedError
from e2cam.io.console import say
from e2cam.llm.redaction import without_keys
from e2cam.sharding.shard import merge_advice
from e2cam.workflows.config import workflow_of
from e2cam.workflows.output.naming import Launch
from e2cam.workflows.session import SessionSettings

_RESUME = "Finished work is saved, and the same command resumes."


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

"""`-m`: every job runs to its end, here or on a launcher's worker, and one message reports them."""

import os
import time
import traceback
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from contextvars import copy_context
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout
from hydra._internal.hydra import Hydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from e2cam.errors import E2camError, TasksFailedError
from e2cam.io.console import print_messages, say
from e2cam.llm.redaction import hide_keys_in_file, hiding_keys_in_stderr, without_keys
from e2cam.llm.vllm import visible_gpus
from e2cam.settings import validated
from e2cam.workflows.command import Result, SweepPlace, current_sweep, settings_class, workflow_of
from e2cam.workflows.config import values_of

_PASSED_ON = ("E2CAM_DATA_DIR", "WANDB_MODE")  # never a key: launchers write jobs to disk
_SIDE_BY_SIDE = ("submitit_local", "joblib")  # Ray and Slurm hand out GPUs themselves
_POLL = 1.0


def run_sweep(
    engine: Hydra, command: str, config_name: str, words: list[str], texts: dict[str, str]
) -> None:
    # A config may choose the launcher too, so the typed words do not tell.
    defaults = engine.config_loader.compute_defaults_list(config_name, words, RunMode.MULTIRUN)
    launcher = defaults.overrides.known_choices["hydra/launcher"] or "basic"
    for word in words if launcher.startswith("submitit") else ():
        if without_keys(word) != word and "${oc.env:" not in word:
            raise E2camError(
                f"{word.partition('=')[0].lstrip('+')} holds a key, which {launcher} would save "
                "with each job. Put it in OPENAI_API_KEY or VLLM_API_KEY, or write ${oc.env:NAME}."
            )
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    overrides = OverridesParser.create().parse_overrides(words)
    swept = [override.get_key_element() for override in overrides if override.is_sweep_override()]
    environment = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
    gpus = visible_gpus() if launcher in _SIDE_BY_SIDE else []  # workers are shown none
    job = _SweepJob(command, texts, swept, Path.cwd(), environment, gpus)
    try:
        with hiding_keys_in_stderr():  # where Hydra prints the overrides of a job that raises
            batches = engine.multirun(config_name, job, [*words, "hydra.mode=MULTIRUN"])
    except Exception as error:
        is_worded = isinstance(error, E2camError | HydraException | OmegaConfBaseException)
        if launcher == "basic" or is_worded:
            raise
        raise E2camError(_launcher_failure(launcher, error)) from error
    endings = [run.return_value for batch in batches or () for run in batch]
    _report(command, [ending for ending in endings if isinstance(ending, _Ending)], launcher)


@dataclass(frozen=True)
class _Ending:
    """Plain data, since not every error survives the way back from a worker."""

    job: str
    folder: Path | None = None
    problem: str = ""
    has_stopped: bool = False  # before its end; or else the problem is that some tasks failed
    next_step: str = ""


@dataclass(frozen=True)
class _SweepJob:
    """It is made where the command was typed, and a launcher may pickle it."""

    command: str
    texts: dict[str, str]
    swept: Sequence[str]  # keys
    typed_in: Path
    environment: dict[str, str]
    gpus: Sequence[str]  # to share out among jobs that run side by side

    def __call__(self, config: DictConfig) -> object:
        hydra = HydraConfig.get()
        keys = {key.lstrip("+") for key in (*self.swept, *(hydra.sweeper.get("params") or ()))}
        typed = (word.lstrip("+") for word in hydra.overrides.task)
        words = [without_keys(word) for word in typed if word.partition("=")[0] in keys]
        if hydra.runtime.choices["hydra/sweeper"] != "basic":  # as Optuna's, which wants a number
            if (result := self._run(config, words)).failures:
                raise TasksFailedError(result.problem)
            return result.value
        name = " ".join(words) or self.command
        try:
            result = self._run(config, words)
        except (E2camError, OSError) as error:
            return _Ending(name, problem=str(error), has_stopped=True)
        except Exception as error:
            traceback.print_exc()  # into the job's own log
            return _Ending(name, problem=f"{type(error).__name__}: {error}", has_stopped=True)
        if result.failures or config.get("dry_run"):
            return _Ending(name, problem=result.problem)
        return _Ending(name, result.folder, next_step=result.next_step)

    def _run(self, config: DictConfig, words: Sequence[str]) -> Result:
        print_messages()
        hydra = HydraConfig.get()
        folder = self.typed_in / hydra.sweep.dir
        record = folder / "multirun.yaml"
        if hydra.runtime.choices["hydra/launcher"] != "basic":
            # Hydra creates the folder on any worker, but writes this file only at the launch.
            if not record.exists():
                raise E2camError(
                    f"A worker does not share the folder {self.typed_in}. Launch from a shared "
                    "file system, or run one shard=K on each machine with no launcher."
                )
            os.chdir(self.typed_in)
            os.environ.update(self.environment)
        hide_keys_in_file(record)  # Hydra saves the command line there, and never reads it
        settings = validated(settings_class(self.command), values_of(config) | self.texts)
        llm, context = getattr(settings, "llm", None), copy_context()
        context.run(current_sweep.set, SweepPlace(folder.name, hydra.job.num, words))
        with own_gpus(llm.gpus if llm and not config.get("dry_run") else 0, self.gpus, folder):
            result: Result = context.run(workflow_of(self.command).run, settings)
        return result


def _report(command: str, endings: Sequence[_Ending], launcher: str) -> None:
    done = [ending for ending in endings if not ending.problem]
    if launcher != "basic":  # what a worker prints may have gone to a log file
        for ending in done:
            say(f"{ending.job}: done" + (f", in {ending.folder}" if ending.folder else ""))
        for step in dict.fromkeys(ending.next_step for ending in done if ending.next_step):
            say(step)
    folders = {ending.job: ending.folder for ending in done if ending.folder}
    if folders and (after_sweep := getattr(workflow_of(command), "after_sweep", None)):
        after_sweep(folders)
    jobs = defaultdict(list)
    for ending in endings:
        jobs[ending.problem].append(ending.job)
    lines = "".join(f"\n{', '.join(jobs[problem])}: {problem}" for problem in jobs if problem)
    if stopped := sum(ending.has_stopped for ending in endings):
        raise E2camError(f"{stopped} of {len(endings)} jobs stopped.{lines}")
    if failed := len(endings) - len(done):
        raise TasksFailedError(f"{failed} of {len(endings)} jobs had failed tasks.{lines}")


def _launcher_failure(launcher: str, error: Exception) -> str:
    if launcher == "ray" and isinstance(error, ConnectionError):
        return (
            "There is no Ray cluster to join. Start one with `ray start --head "
            "--disable-usage-stats`, or name one with RAY_ADDRESS=HOST:PORT."
        )
    lines = str(error).strip().splitlines() or [type(error).__name__]
    cause = lines[-1] if lines[0].startswith(("ray::", "\x1b")) else lines[0]  # after a traceback
    logs = " Logs are under runs/sweeps." if launcher.startswith("submitit") else ""
    return (
        f"The {launcher} launcher failed: {cause.rstrip('.:?')}.{logs} Finished work is saved, and "
        "the same command resumes."
    )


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
        for group in groups:
            if held := _hold(group, folder):
                with held:
                    os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(group)
                    yield
                return
        if not turn:
            say(f"Waiting for {needed} of the {len(gpus)} GPUs, which the sweep's other jobs hold.")
        time.sleep(_POLL)


def _hold(group: Sequence[str], folder: Path) -> ExitStack | None:
    """The locks of all these GPUs, or none."""
    with suppress(Timeout), ExitStack() as held:
        for gpu in group:
            held.enter_context(FileLock(folder / f".gpu-{gpu}.lock", timeout=0))
        return held.pop_all()
    return None

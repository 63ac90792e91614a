"""Hydra composes a command's config and runs it. Hydra's errors are worded here."""

import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import hydra
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException, MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from e2cam.cli.arguments import Arguments
from e2cam.cli.gpus import SIDE_BY_SIDE
from e2cam.cli.help import print_help
from e2cam.cli.job import Job
from e2cam.cli.printing import print_messages
from e2cam.cli.sweep import run_sweep
from e2cam.errors import E2camError, suggest
from e2cam.io.bundled import CONF
from e2cam.llm.vllm import visible_gpus
from e2cam.workflows.config import own_configs
from e2cam.workflows.output.redaction import hiding_keys_in_stderr, without_keys

_LAUNCHER = "hydra/launcher"
_DEFAULTS = "hydra/launcher_defaults"  # a file in hydra/launcher would clash with the plugin's
_EXTRAS = {"ray": "ray", "submitit_slurm": "slurm", "submitit_local": "slurm"}


def launch(command: str, typed: Sequence[str]) -> None:
    print_messages()
    arguments = Arguments.parse([*own_configs(), *typed])
    gpus = visible_gpus() if arguments.launcher in SIDE_BY_SIDE else []  # workers are shown none
    job = Job(command, arguments.texts, gpus=gpus)
    if arguments.launcher and not arguments.is_sweep and arguments.is_plain:
        raise E2camError(f"{_LAUNCHER}={arguments.launcher} launches only a sweep. Add -m.")
    for word in arguments.words if _EXTRAS.get(arguments.launcher or "") == "slurm" else ():
        if without_keys(word) != word and "${oc.env:" not in word:
            raise E2camError(
                f"{word.partition('=')[0]} holds a key, which {arguments.launcher} would save with "
                "each job. Put it in OPENAI_API_KEY or VLLM_API_KEY, or write ${oc.env:NAME}."
            )
    if (CONF / _DEFAULTS / f"{arguments.launcher}.yaml").exists():
        arguments = replace(
            arguments, words=(f"+{_DEFAULTS}={arguments.launcher}", *arguments.words)
        )
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then raises errors, and we word them
    try:
        if {"-h", "--help"} & set(arguments.words):
            print_help(command, [word for word in arguments.words if not word.startswith("-")])
        elif not arguments.is_plain:
            _run_hydra_main(job, arguments)
        elif arguments.is_sweep:
            run_sweep(job, arguments, CONF)
        else:
            _run_once(job, arguments)
    except (HydraException, OmegaConfBaseException) as error:
        raise E2camError(_explain(error, command)) from error


def _run_once(job: Job, arguments: Arguments) -> None:
    """`hydra.main` would compose the config twice, which is a third of a short command."""
    with hydra.initialize_config_dir(str(CONF), f"e2cam-{job.command}", version_base="1.3"):
        engine = GlobalHydra.instance().hydra
        assert engine is not None
        with _raising_afterwards(job) as task:
            engine.run(job.command, task, [*arguments.words, "hydra.mode=RUN"])


def _run_hydra_main(job: Job, arguments: Arguments) -> None:
    original, sys.argv = sys.argv, [f"e2cam {job.command}", *arguments.overrides_then_flags]
    try:
        with hiding_keys_in_stderr(), _raising_afterwards(job) as task:
            hydra.main(config_path=str(CONF), config_name=job.command, version_base="1.3")(task)()
    finally:
        sys.argv = original


@contextmanager
def _raising_afterwards(job: Job) -> Iterator[Callable[[DictConfig], object]]:
    """Were Hydra to see the job's error, it would print the overrides, and any key in them."""
    errors: list[Exception] = []

    def task(config: DictConfig) -> object:
        try:
            return job.run(config)[1].value  # what a sweeper such as Optuna's optimises
        except Exception as error:
            if HydraConfig.get().mode == RunMode.MULTIRUN:
                raise  # Hydra then says which job it was, by its overrides
            errors.append(error)
            return None

    yield task
    if errors:
        raise errors[0]


def _explain(error: Exception, command: str) -> str:
    text = str(error)
    if isinstance(error, MissingConfigException) and error.options and error.missing_cfg_file:
        group, _, option = error.missing_cfg_file.rpartition("/")
        if group == _LAUNCHER and option in _EXTRAS:
            return f'{group}={option} needs a plugin. Run: pip install ".[{_EXTRAS[option]}]"'
        options = dict.fromkeys([*error.options, *(_EXTRAS if group == _LAUNCHER else ())])
        return f"There is no {group}={option}. {suggest(option, options)}"
    if unknown := re.search(r"Could not (?:override|delete from config\.) '([^']+)'", text):
        hint = suggest(unknown[1], [_LAUNCHER, "hydra/sweeper"]) if "/" in unknown[1] else ""
        return f"`e2cam {command}` has no setting {unknown[1]!r} here. {hint}".strip()
    if "missing EQUAL" in text:
        return f"Settings are written key=value. See `e2cam {command} --help`."
    return text.strip()

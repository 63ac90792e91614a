"""Hydra composes a command's config, and runs it or prints its help."""

import inspect
import json
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path

import hydra
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from e2cam.cli.arguments import Arguments
from e2cam.cli.job import Job, run_sweep
from e2cam.errors import E2camError
from e2cam.io.bundled import CONF
from e2cam.io.console import print_messages
from e2cam.llm.redaction import hiding_keys_in_stderr, without_keys
from e2cam.llm.vllm import visible_gpus
from e2cam.workflows.config import (
    composed,
    outline,
    own_configs,
    settings_class,
    values_of,
    worded_errors,
)

_SIDE_BY_SIDE = ("submitit_local", "joblib")  # Ray and Slurm hand out GPUs themselves
_DEFAULTS = "hydra/launcher_defaults"  # a file in hydra/launcher would clash with the plugin's
_FIELD = re.compile(r"(?m)^(?:    # (.*)\n)?    (\w+): .*?(?:  # (.*))?$")


def launch(command: str, typed: Sequence[str]) -> None:
    print_messages()
    arguments = Arguments.parse([*own_configs(), *typed])
    gpus = visible_gpus() if arguments.launcher in _SIDE_BY_SIDE else []  # workers are shown none
    job = Job(command, arguments.texts, gpus=gpus)
    if arguments.launcher and not arguments.is_sweep and arguments.is_plain:
        raise E2camError(f"hydra/launcher={arguments.launcher} launches only a sweep. Add -m.")
    for word in arguments.words if str(arguments.launcher).startswith("submitit") else ():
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
    with worded_errors(command):
        if {"-h", "--help"} & set(arguments.words):
            print_help(command, [word for word in arguments.words if not word.startswith("-")])
        elif not arguments.is_plain:
            _run_hydra_main(job, arguments)
        elif arguments.is_sweep:
            run_sweep(job, arguments, CONF)
        else:
            _run_once(job, arguments)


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


def print_help(command: str, overrides: Sequence[str]) -> None:
    """Every setting, with the comment beside its field. Hydra's own knows only the YAML's keys."""
    config = composed(command, overrides)
    print(f"{config.hydra.help.header}\nChoose a part with group=option:")
    for group in sorted({key.partition("@")[0] for key in config.hydra.runtime.choices}):
        files = (path for root in (CONF, Path("conf")) for path in (root / group).glob("*.yaml"))
        if "/" not in group and (options := sorted({path.stem for path in files})):
            print(f"{group}: {', '.join(options)}")
    print("\nChange a setting with key=value:")
    for key, value, kind in outline(settings_class(command), values_of(config)):
        comment = _comments(kind).get(key.rpartition(".")[2])
        print(f"{key}={_spelled(value)}" + (f"  # {comment}" if comment else ""))


def _spelled(value: object) -> str:
    if isinstance(value, list | tuple):
        return f"[{','.join(map(_spelled, value))}]"
    return json.dumps(value) if isinstance(value, bool | None) else str(value)


@cache
def _comments(kind: type) -> dict[str, str]:
    own = (base for base in reversed(kind.__mro__) if base.__module__.startswith("e2cam."))
    found = _FIELD.findall("\n".join(map(inspect.getsource, own)))
    return {name: above or beside for above, name, beside in found if above or beside}

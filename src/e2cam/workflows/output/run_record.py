"""The record of what made an output folder."""

import platform
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from importlib import metadata
from pathlib import Path

import yaml

from e2cam.io.files import write_atomically
from e2cam.plugins import code_digest

RUN_FORMAT = "e2cam-run/1"
_PACKAGES = (
    *("e2cam", "torch", "torch-geometric", "lightning", "transformers", "sentence-transformers"),
    *("math-verify", "aiohttp", "vllm", "numpy"),
)


def record_config(
    folder: Path,
    command: str,
    config: Mapping[str, object],
    code: str = "",
    notes: Sequence[str] = (),
) -> None:
    """Save the config, which holds every seed, and the versions. Commands may share a folder."""
    record = {"format": RUN_FORMAT, "config": dict(config), "versions": _versions(), **_commit()}
    record["code"] = code or code_digest((), "e2cam")
    record |= {"notes": list(notes)} if notes else {}
    write_atomically(folder / f"{command}.yaml", yaml.safe_dump(record, sort_keys=False))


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

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pytest
from faults.jobs import JOBS, TRAIN, furnish, run
from faults.model import key_of, reply
from loopback import LoopbackServer

from e2cam.llm.client import RetryPolicy


@dataclass(frozen=True)
class Undisturbed:
    folder: Path
    results: dict
    calls: frozenset


@pytest.fixture(autouse=True)
def _in_a_new_folder_with_short_waits(tmp_path, monkeypatch):
    furnish(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(RetryPolicy, "delay", lambda *_: 0.002)


@pytest.fixture(scope="session")
def undisturbed(tmp_path_factory):
    """What the job of this name gives where nothing goes wrong."""

    @cache
    def of(name):
        job, folder = JOBS.get(name, TRAIN), tmp_path_factory.mktemp(name)
        furnish(folder)
        with LoopbackServer(reply) as server:
            run(job.line(server if name in JOBS else None), folder=folder)
        results = job.written(folder / "out")
        assert len(results) == len(job.results)
        return Undisturbed(folder, results, frozenset(map(key_of, server.requests)))

    return of

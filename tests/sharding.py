"""A small labelling job against a loopback server, for the tests of shards and launchers."""

import json
import re
import sqlite3
import threading
import time
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path

from e2cam.hashing import derive_seed

SMALL = "labeler=paper labeler.repetitions=1"


def write_tasks(count):
    tasks = ({"id": f"t{n}", "question": f"Task {n}: 1 + 0?", "answer": 1} for n in range(count))
    Path("tasks.jsonl").write_text("".join(json.dumps(task) + "\n" for task in tasks))
    return "dataset=file dataset.path=tasks.jsonl"


def against(server, tasks, team="topology=complete topology.agents=2"):
    return f"llm=server llm.base_url={server.url} llm.model={server.model} {tasks} {team} {SMALL}"


def answer(body):
    return f"The answer is {derive_seed(body['messages'], body['seed']) % 2}."


class Gate:
    """Answers so many requests of each shard, and holds the rest until it is opened."""

    slots, answers = 2, 30

    def __init__(self, folders):
        self.answered, self.held = [], []
        self._folders, self._counts = folders, Counter()
        self._lock, self._opened = threading.Lock(), threading.Event()
        self.open = self._opened.set

    def __call__(self, body):
        shard = int(re.search(r"Task (\d+):", str(body))[1]) % len(self._folders)
        with self._lock:
            self._counts[shard] += 1
            is_held = self._counts[shard] > self.answers
            if not self._opened.is_set():
                (self.held if is_held else self.answered).append(body)
        if is_held:
            self._opened.wait()
        return answer(body)

    def wait_until_stalled(self, driver):
        """Until every shard has taken in its answers, and has filled its slots again."""
        deadline = time.monotonic() + 300
        while len(self.held) < self.slots * len(self._folders) or any(
            _stored_calls(folder) < self.answers or not _has_label(folder)
            for folder in self._folders
        ):
            assert driver.poll() is None
            assert time.monotonic() < deadline
            time.sleep(0.1)


def repeated(requests):
    counts = Counter(json.dumps(body) for body in requests)
    return [json.loads(body) for body, count in counts.items() for _ in range(count - 1)]


def _has_label(shard_folder):
    return Path(shard_folder, "labels.jsonl").stat().st_size > 0


def _stored_calls(shard_folder):
    with closing(sqlite3.connect(f"file:{shard_folder}/calls.sqlite?mode=ro", uri=True)) as store:
        return store.execute("SELECT count(*) FROM calls").fetchone()[0]


def pid_of(shard_folder):
    """The process that holds the lock of this shard's folder."""
    lock = Path(shard_folder, ".lock").resolve()
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if any(link.readlink() == lock for link in (process / "fd").iterdir()):
                return int(process.name)
    raise AssertionError(f"no process works on {shard_folder}")

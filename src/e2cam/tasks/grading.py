"""Judging a reply against a task's gold answer or tests."""

import asyncio
import os
from collections import OrderedDict
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache

from e2cam.errors import E2camError
from e2cam.hashing import digest
from e2cam.tasks.answers import extract_answer, normalise_text
from e2cam.tasks.choices import exact_choice
from e2cam.tasks.harness import PASSED, run_tests
from e2cam.tasks.numeric import is_close, parse_number
from e2cam.tasks.sandbox import Isolation, Limits, Sandbox
from e2cam.tasks.task import Grade, Kind, Task

# Raise this with any change to a verdict, so that labelling jobs grade their stored replies again.
GRADER_VERSION = 1
NO_ANSWER = Grade(None, correct=False, answer_class="<no answer>")
_REMEMBERED_PROGRAMS = 20_000


class Grader:
    def __init__(self, sandbox: Isolation = "bubblewrap", limits: Limits | None = None) -> None:
        self._sandbox = Sandbox(sandbox, limits or Limits())
        self._pool = ThreadPoolExecutor(_core_count(), thread_name_prefix="sandbox")
        self._outcomes: OrderedDict[str, Future[str]] = OrderedDict()

    def check(self, tasks: Iterable[Task]) -> None:
        """Raise now, before any paid call, if one of these tasks could not be graded."""
        has_code = False
        for task in tasks:
            if task.kind == "code":
                has_code = True
            else:
                _gold(task)
        if has_code:
            self._sandbox.check()

    async def grade(self, task: Task, reply: str) -> Grade:
        answer = extract_answer(task, reply)
        if answer is None:
            return NO_ANSWER
        if task.kind == "code":
            outcome = await self._outcome(task, answer)
            return Grade(answer, outcome == PASSED, outcome)
        gold = _gold(task)
        correct = answer == gold or (task.kind == "number" and is_close(answer, gold))
        return Grade(answer, correct, gold if correct else answer)

    async def _outcome(self, task: Task, program: str) -> str:
        key = digest(task.question, task.test, task.entry_point, program)
        while True:
            run = self._outcomes.pop(key, None)
            if run is None or run.cancelled() or (run.done() and run.exception()):
                run = self._pool.submit(run_tests, self._sandbox, task, program)
            self._outcomes[key] = run
            if len(self._outcomes) > _REMEMBERED_PROGRAMS:
                self._outcomes.popitem(last=False)
            try:
                return await asyncio.wrap_future(run)
            except asyncio.CancelledError:
                # A cancelled caller takes its queued run with it. Others who shared it go again.
                if (caller := asyncio.current_task()) is None or caller.cancelling():
                    raise


def _gold(task: Task) -> str:
    gold = _canonical(task.kind, task.answer, task.choices)
    if gold is None:
        raise E2camError(f"Task {task.id}: {task.answer!r} is not a valid {task.kind} answer.")
    return gold


@lru_cache(maxsize=16_384)
def _canonical(kind: Kind, answer: str, choices: tuple[str, ...]) -> str | None:
    if kind == "number":
        return parse_number(answer)
    return exact_choice(answer, choices) if kind == "choice" else normalise_text(answer)


def _core_count() -> int:
    # A cluster job may use only some of the machine's cores.
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

"""Judging a reply against a task's gold answer or tests."""

import asyncio
import os
from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import lru_cache

from e2cam.errors import E2camError
from e2cam.hashing import digest
from e2cam.tasks.grading.answers import extract_answer, normalise_text
from e2cam.tasks.grading.assertions import Assertions
from e2cam.tasks.grading.choices import exact_choice
from e2cam.tasks.grading.external import ExternalTests
from e2cam.tasks.grading.harness import PASSED, run_tests
from e2cam.tasks.grading.latex import is_same_formula
from e2cam.tasks.grading.markup import undress
from e2cam.tasks.grading.numeric import is_close, parse_number
from e2cam.tasks.grading.spans import normalise_span, token_f1
from e2cam.tasks.grading.stdio import run_stdio_tests
from e2cam.tasks.sandbox.sandbox import Isolation, Limits, Sandbox
from e2cam.tasks.task import Harness, Kind, Outcome, Task

# Raise this with any change to a verdict, so that labelling jobs grade their stored replies again.
GRADER_VERSION = 4
NO_ANSWER = Outcome(None, "<no answer>", correct=False)
_REMEMBERED_PROGRAMS = 20_000


class Grader:
    """`command` tests the programs of tasks that bring no tests, which are CoderEval's."""

    def __init__(
        self,
        sandbox: Isolation = "bubblewrap",
        limits: Limits | None = None,
        command: str | Sequence[str] | None = None,
    ) -> None:
        self._sandbox = Sandbox(sandbox, limits or Limits())
        self._pool = ThreadPoolExecutor(_core_count(), thread_name_prefix="sandbox")
        self._external = None if command is None else ExternalTests(command)
        # One at a time, since CoderEval's runner writes each program to a fixed file.
        self._external_pool = ThreadPoolExecutor(1, thread_name_prefix="command")
        self._outcomes: OrderedDict[str, Future[str]] = OrderedDict()

    def check(self, tasks: Iterable[Task]) -> None:
        """Raise now, before any paid call, if one of these tasks could not be graded."""
        first_of: dict[Harness, Task] = {}
        for task in tasks:
            if task.harness:
                first_of.setdefault(task.harness, task)
                if task.harness == "function":
                    has_packages = self._sandbox.isolation == "process"
                    if fault := Assertions(task.test).fault(has_packages):
                        raise E2camError(f"Task {task.id}: {fault}")
            elif task.kind == "open":
                raise E2camError(
                    f"Task {task.id} is open-ended, so only your own function can judge it. Give "
                    "grader= or same_answer=."
                )
            elif not task.lacks_answer:
                _golds(task)
        if task_without_tests := first_of.pop("external", None):
            self._external_tests(task_without_tests).check(task_without_tests)
        if first_of:
            self._sandbox.check()

    def needs_reference(self, task: Task) -> bool:
        """Whether a reply is good when it agrees with the whole team's."""
        return task.lacks_answer

    def asks_judge(self, task: Task) -> bool:
        """Whether a grade may take a call of the user's own function."""
        return False

    async def grade(self, task: Task, reply: str, reference: str | None = None) -> Outcome:
        """A `reference` is an answer as it was extracted, and stands in for the gold one."""
        answer = extract_answer(task, reply)
        if answer is None:
            return replace(NO_ANSWER, f1=0.0) if task.kind == "span" else NO_ANSWER
        if task.kind == "code":
            outcome = await self._outcome(task, answer)
            return Outcome(answer, outcome, outcome == PASSED)
        golds = _golds(task) if reference is None else [reference]
        is_same = is_close if task.kind == "number" else is_same_formula
        correct = answer in golds or any(is_same(answer, gold) for gold in golds)
        f1 = max(token_f1(answer, gold) for gold in golds) if task.kind == "span" else None
        return Outcome(str(answer), str(golds[0] if correct else answer), correct, f1=f1)

    async def in_sandbox(self, job: Callable[[Sandbox], str]) -> str:
        """For a run that is no grade. It takes its turn with those that are."""
        return await asyncio.wrap_future(self._pool.submit(job, self._sandbox))

    async def _outcome(self, task: Task, program: str) -> str:
        key = digest(task.question, task.test or task.id, task.entry_point, program)
        while True:
            run = self._outcomes.pop(key, None)
            if run is None or run.cancelled() or (run.done() and run.exception()):
                run = self._submit(task, program)
            self._outcomes[key] = run
            if len(self._outcomes) > _REMEMBERED_PROGRAMS:
                self._outcomes.popitem(last=False)
            try:
                return await asyncio.wrap_future(run)
            except asyncio.CancelledError:
                # A cancelled caller takes its queued run with it. Others who shared it go again.
                if (caller := asyncio.current_task()) is None or caller.cancelling():
                    raise

    def _submit(self, task: Task, program: str) -> Future[str]:
        if task.harness == "external":
            return self._external_pool.submit(self._external_tests(task).run, task, program)
        test = run_stdio_tests if task.harness == "stdio" else run_tests
        return self._pool.submit(test, self._sandbox, task, program)

    def _external_tests(self, task: Task) -> ExternalTests:
        if self._external is None:
            raise E2camError(
                f"Task {task.id} cannot be graded here: CoderEval's tests run only in its authors' "
                "Docker image. Set dataset.command (for `e2cam reproduce`, codereval_command) to "
                "a command that runs them: see docs/tasks.md."
            )
        return self._external


def _golds(task: Task) -> list[str]:
    golds = [_canonical(task.kind, answer, task.choices, task.question) for answer in task.answers]
    if None in golds:
        raise E2camError(f"Task {task.id}: {task.answer!r} is not a valid {task.kind} answer.")
    return list(filter(None, golds))


@lru_cache(maxsize=16_384)
def _canonical(kind: Kind, answer: str, choices: tuple[str, ...], question: str) -> str | None:
    if kind == "number":
        return parse_number(answer)
    if kind == "span":
        return normalise_span(undress(answer))
    if kind == "choice":
        return exact_choice(answer, choices)
    return normalise_text(answer, question=question)


def _core_count() -> int:
    # A cluster job may use only some of the machine's cores.
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

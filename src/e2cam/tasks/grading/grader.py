"""Judging a reply against a task's gold answer or tests."""

import asyncio
import math
import os
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from fractions import Fraction
from functools import lru_cache
from typing import Any

from e2cam.errors import E2camError
from e2cam.hashing import digest
from e2cam.tasks.grading.answers import extract_answer, normalise_span, normalise_text
from e2cam.tasks.grading.choices import exact_choice
from e2cam.tasks.grading.external import command_words, run_external_tests
from e2cam.tasks.grading.harness import PASSED, Assertions, run_tests
from e2cam.tasks.grading.markup import undress
from e2cam.tasks.grading.maths import Formula, parse_number
from e2cam.tasks.grading.stdio import run_stdio_tests
from e2cam.tasks.sandbox.sandbox import Isolation, Limits, Sandbox
from e2cam.tasks.task import Outcome, Task

# Raise this with any change to a verdict, so that labelling jobs grade their stored replies again.
GRADER_VERSION = 4
NO_ANSWER = Outcome(None, "<no answer>", correct=False)
_REMEMBERED_PROGRAMS = 20_000


class Grader:
    """`command` tests the programs of tasks that bring no tests, which are CoderEval's."""

    def __init__(
        self,
        sandbox: Isolation = "bubblewrap",
        limits: Limits = Limits(),
        command: str | Sequence[str] | None = None,
    ) -> None:
        self._sandbox = Sandbox(sandbox, limits)
        self._pool = ThreadPoolExecutor(_core_count(), thread_name_prefix="sandbox")
        self._command = None if command is None else command_words(command)
        # One at a time, since CoderEval's runner writes each program to a fixed file.
        self._external_pool = ThreadPoolExecutor(1, thread_name_prefix="command")
        self._outcomes: OrderedDict[str, Future[str]] = OrderedDict()

    def check(self, tasks: Iterable[Task]) -> None:
        """Raise now, before any paid call, if one of these tasks could not be graded."""
        tasks = list(tasks)
        for task in tasks:
            if task.kind == "open":
                raise E2camError(
                    f"Task {task.id} is open-ended, so only your own function can judge it. Give "
                    "grader= or same_answer=."
                )
            if task.harness == "function":
                if fault := Assertions(task.test).fault(self._sandbox.isolation == "process"):
                    raise E2camError(f"Task {task.id}: {fault}")
            elif task.answer and task.kind != "code":
                _golds(task)
        if untested := next((task for task in tasks if task.harness == "external"), None):
            stub = f"def {untested.entry_point}(*args, **kwargs):\n    raise NotImplementedError"
            run_external_tests(self._command, untested, stub)
        if any(task.harness in ("function", "stdio") for task in tasks):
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
        is_same = _is_close if task.kind == "number" else _is_same_formula
        correct = answer in golds or any(is_same(answer, gold) for gold in golds)
        f1 = max(_token_f1(answer, gold) for gold in golds) if task.kind == "span" else None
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
            return self._external_pool.submit(run_external_tests, self._command, task, program)
        test = run_stdio_tests if task.harness == "stdio" else run_tests
        return self._pool.submit(test, self._sandbox, task, program)


@lru_cache(maxsize=16_384)
def _golds(task: Task) -> list[str]:
    """In the form in which a reply's answer is extracted."""
    readers: dict[str, Callable[[str], str | None]] = {
        "number": parse_number,
        "span": lambda answer: normalise_span(undress(answer)),
        "choice": lambda answer: exact_choice(answer, task.choices),
    }
    read = readers.get(task.kind, lambda answer: normalise_text(answer, question=task.question))
    if None in (golds := list(map(read, task.answers))):
        raise E2camError(f"Task {task.id}: {task.answer!r} is not a valid {task.kind} answer.")
    return list(filter(None, golds))


def _is_close(answer: str, gold: str) -> bool:
    """Equal to six decimals and five digits, so that 0.333333 counts as 1/3."""
    exact = Fraction(gold)
    return abs(Fraction(answer) - exact) <= min(Fraction(1, 10**6), abs(exact) / 10**5)


def _is_same_formula(answer: str, gold: str) -> bool:
    """As math-verify judges. Either side may leave out the unit."""
    if not (isinstance(answer, Formula) and isinstance(gold, Formula)):
        return False
    from math_verify import verify

    units = {formula.unit.rstrip("es") for formula in (answer, gold) if formula.unit}
    if len(units) > 1 or not (_is_small(answer.parsed) and _is_small(gold.parsed)):
        return False
    pair = gold.parsed, answer.parsed
    return bool(verify(*pair, allow_set_relation_comp=True, timeout_seconds=None))


def _is_small(parsed: Any) -> bool:
    """Whether SymPy soon expands it and, if it is a relation, solves it."""
    from sympy import Function, Pow, Rel

    powers = {p: abs(p.exp) if p.exp.is_number else 3 for p in parsed.atoms(Pow)}
    if parsed.has(Rel):
        return bool(max(powers.values(), default=0) <= 2) and not parsed.has(Function)
    return bool(math.prod(max(n, 1) for p, n in powers.items() if p.base.args) <= 30)


def _token_f1(answer: str, gold: str) -> float:
    """As HotpotQA and 2WikiMultihopQA define it. A yes or a no gets no credit in part."""
    if answer != gold and {"yes", "no", "noanswer"} & {answer, gold}:
        return 0.0
    said, wanted = Counter(answer.split()), Counter(gold.split())
    return 2 * (said & wanted).total() / (said.total() + wanted.total())


def _core_count() -> int:
    # A cluster job may use only some of the machine's cores.
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

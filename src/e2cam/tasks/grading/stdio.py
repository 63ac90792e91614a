"""Testing a whole program by its standard input and output. The verdict is made outside it."""

import json
import math
import re
from collections.abc import Iterable
from dataclasses import replace

from e2cam.tasks.grading.harness import PASSED
from e2cam.tasks.sandbox.sandbox import ProgramRun, Sandbox
from e2cam.tasks.task import Task

# Expected outputs are rounded, and were printed by programs with errors of their own.
_FINEST_TOLERANCE = 1e-6
_WHOLE = re.compile(r"[-+]?[0-9]+")
_NUMBER = re.compile(r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_ERROR = re.compile(r"^(?:\w+\.)*(\w*(?:Error|Exception|StopIteration))\b", re.MULTILINE)


def pack_tests(tests: Iterable[tuple[str, str]], tolerance: float | None = None) -> str:
    """A task's `test`, from pairs of input and output, and the error that its statement allows."""
    # Many programs drop a line's last character unseen, so every input ends in a line break.
    pairs = [(given.removesuffix("\n") + "\n", wanted) for given, wanted in tests]
    return json.dumps({"tolerance": tolerance, "tests": list(dict.fromkeys(pairs))})


def run_stdio_tests(sandbox: Sandbox, task: Task, program: str) -> str:
    """The outcome: "passed", or the first test that failed and how."""
    packed = json.loads(task.test)
    for number, (given, wanted) in enumerate(packed["tests"], 1):
        if fault := run_stdio_test(sandbox, program, given, wanted, packed["tolerance"])[0]:
            return f"{fault} on test {number}"
    return PASSED


def run_stdio_test(
    sandbox: Sandbox, program: str, given: str, wanted: str, tolerance: float | None
) -> tuple[str | None, ProgramRun]:
    """How it failed, if it did."""
    if "random" in program:  # chance must not decide a grade
        program = f"__import__('random').seed(0)\nexec(compile({program!r}, '<program>', 'exec'))"
    room = max(sandbox.limits.output_bytes, 4 * len(wanted))
    run = replace(sandbox, limits=replace(sandbox.limits, output_bytes=room)).run(program, given)
    if run.ending != "exited":
        return run.ending, run
    if run.exit_code:
        errors = _ERROR.findall(run.stderr)
        return f"raised {errors[-1]}" if errors else f"exited with status {run.exit_code}", run
    return None if outputs_match(run.stdout, wanted, tolerance) else "wrong output", run


def outputs_match(printed: str, wanted: str, tolerance: float | None = None) -> bool:
    ours, theirs = printed.split(), wanted.split()
    return len(ours) == len(theirs) and all(
        _words_match(*pair, tolerance) for pair in zip(ours, theirs, strict=True)
    )


def lookup_program(task: Task) -> str:
    """A program that passes by knowing the tests. It is for simulation, never for a model."""
    table = dict(json.loads(task.test)["tests"])
    return f"outputs = {table!a}\nprint(outputs[open(0, newline='').read()])"


def _words_match(printed: str, wanted: str, tolerance: float | None) -> bool:
    if printed == wanted:
        return True
    if wanted.lower() in ("yes", "no"):
        return printed.lower() == wanted.lower()
    if not (_NUMBER.fullmatch(printed) and _NUMBER.fullmatch(wanted)):
        return False
    # A count or a residue must be exact, and 4.0 for 4 is a mistake unless the answer is real.
    if _WHOLE.fullmatch(wanted) and (tolerance is None or _WHOLE.fullmatch(printed)):
        return False
    if tolerance is None and "." not in wanted:  # such as 1e5, which may be hexadecimal
        return False
    margin = max(tolerance or 0, _FINEST_TOLERANCE)
    return math.isclose(float(printed), float(wanted), rel_tol=margin, abs_tol=margin)

"""Testing a function against HumanEval-style assertions, inside a sandbox."""

import json
import secrets
from importlib.resources import files

from e2cam.errors import E2camError
from e2cam.tasks.grading.harness_driver import READY
from e2cam.tasks.grading.programs import parse
from e2cam.tasks.sandbox.sandbox import Sandbox
from e2cam.tasks.task import Task

PASSED = "passed"


def run_tests(sandbox: Sandbox, task: Task, program: str) -> str:
    """The outcome: "passed", the assertion that failed, the error's type, or how it was stopped."""
    # The verdict counts only after this token, so neither an exit code nor a print can pass.
    token = secrets.token_hex(16)
    job = {
        "token": token,
        "prompt": _runnable(task.question),
        "program": program,
        "test": task.test,
        "entry_point": task.entry_point,
    }
    driver = (files(__package__) / "harness_driver.py").read_text(encoding="utf-8")
    run = sandbox.run(driver, stdin=json.dumps(job))
    if run.ending != "exited":
        return run.ending
    if not run.stdout.startswith(READY):
        cause = run.stderr.strip().rpartition("\n")[2] or f"status {run.exit_code}"
        raise E2camError(
            f"The tests of task {task.id} could not start in the sandbox: {cause}. "
            "Check the Python installation, and repeat the command."
        )
    _, found, verdict = run.stdout.partition(token)
    return verdict.partition("\n")[0] if found else "exited early"


def _runnable(prompt: str) -> str:
    """The prompt holds imports and helpers that a reply may rely on. A prose prompt has none."""
    return next((code for code in (prompt, f"{prompt.rstrip()}\n    pass") if parse(code)), "")

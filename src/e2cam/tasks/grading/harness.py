"""Testing a function against HumanEval-style assertions, inside a sandbox."""

import ast
from importlib.resources import files

from e2cam.errors import E2camError
from e2cam.tasks.grading.assertions import Assertions
from e2cam.tasks.grading.harness_driver import READY
from e2cam.tasks.grading.programs import parse
from e2cam.tasks.sandbox.sandbox import Sandbox
from e2cam.tasks.task import Task

PASSED = "passed"


def run_tests(sandbox: Sandbox, task: Task, program: str) -> str:
    """The outcome: "passed", the assertion that failed, the error's type, or how it was stopped."""
    return verdict_on_function(sandbox, task, program)[0]


def verdict_on_function(sandbox: Sandbox, task: Task, program: str) -> tuple[str, str]:
    """The outcome, and the error's message, which can give the tests away."""
    prompt, test = _runnable(task.question), Assertions(task.test)
    helpers = f"{test.implied_imports}\n{_helpers(prompt, task.entry_point)}" * test.is_apart
    job = (test.uses_surroundings, test.is_apart, prompt, program, task.entry_point)
    driver = (files(__package__) / "harness_driver.py").read_text(encoding="utf-8")
    runs = sandbox.run_linked(
        f"{driver}\nhost_program({test.uses_surroundings})",
        f"{driver}\nrun_tests{(*job, helpers, task.test, test.uncalled)!r}",
    )
    for run in runs:
        if run.ending != "exited":
            return run.ending, ""
        if not run.stdout.startswith(READY):
            cause = run.stderr.strip().rpartition("\n")[2] or f"status {run.exit_code}"
            raise E2camError(
                f"The tests of task {task.id} could not start in the sandbox: {cause}. "
                "Check the Python installation, and repeat the command."
            )
    outcome, _, message = runs[1].stdout.removeprefix(READY).partition("\n")
    return outcome or "exited early", message


def _runnable(prompt: str) -> str:
    """The prompt holds imports and helpers that a reply may rely on. A prose prompt has none."""
    return next((code for code in (prompt, f"{prompt.rstrip()}\n    pass") if parse(code)), "")


def _helpers(prompt: str, entry_point: str) -> str:
    """The prompt's imports and finished functions. A program could redefine them for its tests."""

    def is_helper(node: ast.stmt) -> bool:
        if isinstance(node, ast.FunctionDef) and node.name != entry_point:
            return any(isinstance(inner, ast.Return) for inner in ast.walk(node))
        return isinstance(node, ast.Import | ast.ImportFrom)

    statements = tree.body if (tree := parse(prompt)) else []
    return "\n".join(map(ast.unparse, filter(is_helper, statements)))

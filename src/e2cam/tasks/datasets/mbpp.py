"""MBPP, with each problem set out as a function to complete, as HumanEval's are."""

import ast
import re
import sys
import textwrap
from collections import Counter
from typing import Any, Literal

from e2cam.tasks.datasets.benchmarks import Splits, draw, shuffled
from e2cam.tasks.datasets.pinned import pinned_rows
from e2cam.tasks.grading.programs import parse
from e2cam.tasks.task import Task

Version = Literal["sanitized", "full"]

_FILES = {"sanitized": "mbpp/sanitized-mbpp.json", "full": "mbpp/mbpp.jsonl"}
_TEST_IDS, _TRAINING_IDS = range(11, 511), range(511, 975)  # the publisher's, with validation


def mbpp_problems(version: Version) -> list[Task]:
    """All 427 or 974, with those that neither split holds."""
    return [_task(row) for row in pinned_rows(_FILES[version])]


def mbpp_splits(version: Version) -> Splits:
    rows = pinned_rows(_FILES[version])
    # By the text alone: its copies ask for functions with other names.
    copies = Counter(_text(row).casefold() for row in rows)
    single = [row for row in rows if copies[_text(row).casefold()] == 1]
    training = [_task(row) for row in single if row["task_id"] in _TRAINING_IDS]
    return {
        "calibration": draw(training)[0],
        "test": shuffled([_task(row) for row in rows if row["task_id"] in _TEST_IDS]),
    }


def _text(row: dict[str, Any]) -> str:
    return str(row.get("prompt") or row["text"]).strip()


def _task(row: dict[str, Any]) -> Task:
    setup = row.get("test_setup_code", "")
    task = mbpp_task(f"mbpp/{row['task_id']}", _text(row), row["code"], setup, row["test_list"])
    assert task, "the file is pinned"
    return task


def mbpp_task(task_id: str, text: str, solution: str, setup: str, tests: list[str]) -> Task | None:
    """None unless the tests call a function of the solution, which gives its signature."""
    solution, setup = (re.sub(r"\r\n?", "\n", code) for code in (solution, setup))
    assertions = [line.strip() for line in tests]
    checks = "\n".join(filter(None, [setup, *assertions]))
    if not ((code := parse(solution)) and (tree := parse(checks))):
        return None
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    shared = [
        n for n in code.body if isinstance(n, ast.FunctionDef | ast.ClassDef) and n.name in used
    ]
    if not (function := next((n for n in shared[::-1] if isinstance(n, ast.FunctionDef)), None)):
        return None
    # The tests build these, and no model could guess their fields.
    classes = [ast.unparse(node) for node in shared if isinstance(node, ast.ClassDef)]
    # This covers `test_imports`, and the test that borrows its solution's `import sys`.
    imports = [
        f"import {name}" for name in sorted(used & sys.stdlib_module_names - {function.name})
    ]

    # Without the set-up, which builds the hidden inputs too, an assertion would say nothing.
    example = "" if setup else "\n\nFor example:\n" + assertions[0].partition("\nassert")[0]
    prompt = "\n\n".join([*classes, function_stub(function, text.strip() + example)])
    test = "\n".join([*imports, checks])
    return Task(task_id, "code", "code", prompt, solution, test=test, entry_point=function.name)


def function_stub(function: ast.FunctionDef, text: str) -> str:
    """The function's signature, with `text` as its docstring."""
    returns = f" -> {ast.unparse(function.returns)}" if function.returns else ""
    quotes = "'''" if '"""' in text else '"""'
    raw = "r" if "\\" in text else ""
    docstring = textwrap.indent(f"{raw}{quotes}{text}\n{quotes}", "    ")
    return f"def {function.name}({ast.unparse(function.args)}){returns}:\n{docstring}\n"

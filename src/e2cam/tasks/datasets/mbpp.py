"""MBPP, with each problem set out as a function to complete, as HumanEval's are."""

import ast
import json
import re
import sys
from collections import Counter
from pathlib import Path
from typing import Any, Literal

from e2cam.io.downloads import GITHUB, PinnedFile, fetch
from e2cam.tasks.datasets.benchmarks import Splits, draw_calibration, json_lines, shuffled
from e2cam.tasks.grading.programs import function_stub, parse
from e2cam.tasks.task import Task

Version = Literal["sanitized", "full"]

_FILES: dict[Version, PinnedFile] = {
    "sanitized": PinnedFile(
        "mbpp/sanitized-mbpp.json",
        f"{GITHUB}/mrigankpawagi/PropertyEval/679140cc9111dd2ec3f4afeb3c0663f1ab24112c"
        "/sanitized-mbpp.json",
        "ca95deaa9a01ef0a6f439f88bcf0dd3db3563d22f22aad6cae04ebb9a8d8c8e9",
    ),
    "full": PinnedFile(
        "mbpp/mbpp.jsonl",
        f"{GITHUB}/Md-Ashraful-Pramanik/MapCoder/0027da71030b441cca2bc6f95def86b9aa5c7dea"
        "/data/MBPPEval/MBPP.jsonl",
        "ccf64ceae9c5403bf50a044cb6d505bfd2a2963ee58338ba268fd65beab92a9f",
    ),
}
_TEST_IDS, _TRAINING_IDS = range(11, 511), range(511, 975)  # the publisher's, with validation


def mbpp_problems(version: Version, data_dir: Path | None) -> list[Task]:
    """All 427 or 974, with those that neither split holds."""
    return [_task(row) for row in _rows(version, data_dir)]


def mbpp_splits(version: Version, data_dir: Path | None) -> Splits:
    rows = _rows(version, data_dir)
    # By the text alone: its copies ask for functions with other names.
    copies = Counter(_text(row).casefold() for row in rows)
    single = [row for row in rows if copies[_text(row).casefold()] == 1]
    training = [_task(row) for row in single if row["task_id"] in _TRAINING_IDS]
    return {
        "calibration": draw_calibration(training, among=training),
        "test": shuffled([_task(row) for row in rows if row["task_id"] in _TEST_IDS]),
    }


def _rows(version: Version, data_dir: Path | None) -> list[dict[str, Any]]:
    content = fetch(_FILES[version], data_dir)
    return json_lines(content) if version == "full" else list(json.loads(content))


def _text(row: dict[str, Any]) -> str:
    return str(row.get("prompt") or row["text"]).strip()


def _task(row: dict[str, Any]) -> Task:
    solution, setup = (
        re.sub(r"\r\n?", "\n", row.get(key, "")) for key in ("code", "test_setup_code")
    )
    assertions = [line.strip() for line in row["test_list"]]
    checks = "\n".join(filter(None, [setup, *assertions]))
    code, tests = parse(solution), parse(checks)
    assert code is not None, "the file is pinned"
    assert tests is not None, "the file is pinned"

    used = {node.id for node in ast.walk(tests) if isinstance(node, ast.Name)}
    shared = [
        n for n in code.body if isinstance(n, ast.FunctionDef | ast.ClassDef) and n.name in used
    ]
    function = [node for node in shared if isinstance(node, ast.FunctionDef)][-1]
    # The tests build these, and no model could guess their fields.
    classes = [ast.unparse(node) for node in shared if isinstance(node, ast.ClassDef)]
    # This covers `test_imports`, and the test that borrows its solution's `import sys`.
    imports = [
        f"import {name}" for name in sorted(used & sys.stdlib_module_names - {function.name})
    ]

    # Without the set-up, which builds the hidden inputs too, an assertion would say nothing.
    text = _text(row) if setup else f"{_text(row)}\n\nFor example:\n{assertions[0]}"
    return Task(
        f"mbpp/{row['task_id']}",
        "code",
        "code",
        "\n\n".join([*classes, function_stub(function, text)]),
        answer=solution,
        test="\n".join([*imports, checks]),
        entry_point=function.name,
    )

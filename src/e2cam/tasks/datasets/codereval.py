"""CoderEval's Python tasks. They have no `test`: that is inside the authors' Docker image."""

import ast
import logging
import re
from pathlib import Path

from pydantic import BaseModel, Field

from e2cam.tasks.datasets.benchmarks import Splits, split_shuffled
from e2cam.tasks.datasets.columns import read_records
from e2cam.tasks.datasets.mbpp import function_stub
from e2cam.tasks.datasets.pinned import pinned_rows
from e2cam.tasks.grading.programs import parse
from e2cam.tasks.task import Task

_PROMPTS = "codereval/CoderEval-Input4Models.zip", "CoderEval-Input4Models/CEPythonRaw.jsonl"
_log = logging.getLogger(__name__)


class _Record(BaseModel):
    id: str = Field(pattern=r"^[^/]+$")
    code: str
    docstring: str


def codereval_problems(path: Path | None = None) -> list[Task]:
    """From CoderEval4Python.json at `path`, which has reference solutions, or else the prompts."""
    if path is None:
        return [_from_prompt(row) for row in pinned_rows(*_PROMPTS)]
    tasks = []
    for record in read_records(path, _Record, unique="id"):
        if (function := _function(record.code)) is None:
            _log.warning("%s: %s is left out, as its code is no Python function.", path, record.id)
            continue
        prompt, solution = function_stub(function, record.docstring.strip()), ast.unparse(function)
        task_id, name = f"codereval/{record.id}", function.name
        tasks.append(Task(task_id, "code", "code", prompt, solution, entry_point=name))
    return tasks


def codereval_splits(problems: list[Task]) -> Splits:
    # By name, which keeps a function's variants together.
    return split_shuffled(problems, lambda task: task.entry_point)


def _from_prompt(row: dict[str, str]) -> Task:
    name, prompt = re.findall(r"def (\w+)", row["signature"])[0], row["input"].rstrip() + "\n"
    return Task(f"codereval/{row['question_id']}", "code", "code", prompt, entry_point=name)


def _function(code: str) -> ast.FunctionDef | None:
    # A method keeps its indent, and a line of its docstring may have less.
    tree = parse(code) or parse(f"if True:\n{code}")
    nodes = ast.walk(tree) if tree else ()
    return next((node for node in nodes if isinstance(node, ast.FunctionDef)), None)

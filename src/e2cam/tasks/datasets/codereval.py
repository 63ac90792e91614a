"""CoderEval's Python tasks. They have no `test`: that is inside the authors' Docker image."""

import ast
import io
import logging
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel, Field

from e2cam.tasks.datasets.benchmarks import Splits, json_lines, split_shuffled
from e2cam.tasks.datasets.columns import read_records
from e2cam.tasks.datasets.mbpp import function_stub
from e2cam.tasks.datasets.pinned import read_pinned
from e2cam.tasks.grading.programs import parse
from e2cam.tasks.task import Task

_log = logging.getLogger(__name__)


class _Record(BaseModel):
    id: str = Field(pattern=r"^[^/]+$")
    code: str
    docstring: str


def codereval_problems(path: Path | None, data_dir: Path | None) -> list[Task]:
    """From CoderEval4Python.json at `path`, which has reference solutions, or else the prompts."""
    return list(_from_records(path) if path else _from_prompts(data_dir))


def codereval_splits(problems: list[Task]) -> Splits:
    # By name, which keeps a function's variants together.
    return split_shuffled(problems, lambda task: task.entry_point)


def _from_prompts(data_dir: Path | None) -> Iterator[Task]:
    packed = read_pinned("codereval/CoderEval-Input4Models.zip", data_dir)
    with zipfile.ZipFile(io.BytesIO(packed)) as archive:
        content = archive.read("CoderEval-Input4Models/CEPythonRaw.jsonl")
    for row in json_lines(content):
        name = re.findall(r"def (\w+)", row["signature"])[0]
        prompt = row["input"].rstrip() + "\n"
        yield Task(f"codereval/{row['question_id']}", "code", "code", prompt, entry_point=name)


def _from_records(path: Path) -> Iterator[Task]:
    for record in read_records(path, _Record, unique="id"):
        if (function := _function(record.code)) is None:
            _log.warning("%s: %s is left out, as its code is no Python function.", path, record.id)
            continue
        prompt, solution = function_stub(function, record.docstring.strip()), ast.unparse(function)
        yield Task(
            f"codereval/{record.id}", "code", "code", prompt, solution, entry_point=function.name
        )


def _function(code: str) -> ast.FunctionDef | None:
    # A method keeps its indent, and a line of its docstring may have less.
    tree = parse(code) or parse(f"if True:\n{code}")
    nodes = ast.walk(tree) if tree else ()
    return next((node for node in nodes if isinstance(node, ast.FunctionDef)), None)

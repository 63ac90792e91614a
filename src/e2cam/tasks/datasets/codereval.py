"""CoderEval's Python tasks. They have no `test`: that is inside the authors' Docker image."""

import ast
import io
import logging
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from e2cam.errors import E2camError
from e2cam.io.downloads import GITHUB, PinnedFile, fetch
from e2cam.tasks.datasets.benchmarks import Splits, json_lines, split_shuffled
from e2cam.tasks.datasets.columns import read_records
from e2cam.tasks.datasets.statements import function_stub
from e2cam.tasks.grading.programs import parse
from e2cam.tasks.task import Task

Version = Literal["raw", "human"]  # the projects' own docstrings, or the authors' rewritten ones

_PROMPTS = PinnedFile(
    "codereval/CoderEval-Input4Models.zip",
    f"{GITHUB}/CoderEval/CoderEval/edd43a9444f4186ab60487a2b8149ce283313b63"
    "/CoderEval-Input4Models.zip",
    "2d2a7ce9a90371ad29b5b7a16c20e1c07e406edea0723c296b106dcc074ae318",
)
_MEMBERS: dict[Version, str] = {"raw": "CEPythonRaw", "human": "CEPythonHumanLabel"}
_log = logging.getLogger(__name__)


class _Record(BaseModel):
    id: str = Field(pattern=r"^[^/]+$")
    code: str
    docstring: str
    human_label: str | None = None


def codereval_problems(version: Version, path: Path | None, data_dir: Path | None) -> list[Task]:
    """From CoderEval4Python.json at `path`, which has reference solutions, or else the prompts."""
    return list(_from_records(path, version) if path else _from_prompts(version, data_dir))


def codereval_splits(problems: list[Task]) -> Splits:
    # By name, which keeps a function's variants together and both versions' splits equal.
    return split_shuffled(problems, lambda task: task.entry_point)


def _from_prompts(version: Version, data_dir: Path | None) -> Iterator[Task]:
    with zipfile.ZipFile(io.BytesIO(fetch(_PROMPTS, data_dir))) as archive:
        content = archive.read(f"CoderEval-Input4Models/{_MEMBERS[version]}.jsonl")
    for row in json_lines(content):
        name = re.findall(r"def (\w+)", row["signature"])[0]
        prompt = row["input"].rstrip() + "\n"
        yield Task(f"codereval/{row['question_id']}", "code", "code", prompt, entry_point=name)


def _from_records(path: Path, version: Version) -> Iterator[Task]:
    for record in read_records(path, _Record, unique="id"):
        text = record.docstring if version == "raw" else record.human_label
        if text is None:
            raise E2camError(f"{path}: {record.id} has no human_label. Set dataset.version=raw.")
        if (function := _function(record.code)) is None:
            _log.warning("%s: %s is left out, as its code is no Python function.", path, record.id)
            continue
        prompt, solution = function_stub(function, text.strip()), ast.unparse(function)
        yield Task(
            f"codereval/{record.id}", "code", "code", prompt, solution, entry_point=function.name
        )


def _function(code: str) -> ast.FunctionDef | None:
    # A method keeps its indent, and a line of its docstring may have less.
    tree = parse(code) or parse(f"if True:\n{code}")
    nodes = ast.walk(tree) if tree else ()
    return next((node for node in nodes if isinstance(node, ast.FunctionDef)), None)

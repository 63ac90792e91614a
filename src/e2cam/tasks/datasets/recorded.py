"""Published replies of real models, one to each question, and the questions that they answer."""

import io
import json
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from pathlib import Path
from types import MappingProxyType
from typing import Any
from zipfile import ZipFile

from e2cam.errors import E2camError, suggest
from e2cam.hashing import question_digest
from e2cam.io.downloads import GITHUB, PinnedFile, fetch
from e2cam.tasks.task import Task

_ZEROEVAL = f"{GITHUB}/WildEval/ZeroEval/8c1485edf12c6efb5f69135a562927c5ad484059/result_dirs"
_MMLU_PRO = f"{GITHUB}/TIGER-AI-Lab/MMLU-Pro/f418b116db00b065c2aea046518d8fcf74d39872/eval_results"
_ZEROEVAL_FOLDERS = {"gsm": "gsm8k", "math-l5": "math"}

# MMLU-Pro was revised between runs. This file is the latest, with 31 corrected answers.
_MMLU_PRO_SOURCE = "gemini-1.5-flash-002"
_NOT_IN_EVERY_FILE = {94, 96, 120, 305, 321, 2129, 2253, 2453, 3983}
_NOT_IN_EVERY_FILE |= {5457, 5664, 5666, 6921, 8410, 8582, 8584, 8618}
_MATH_SOURCE = "gpt-4o-2024-08-06"  # all twelve hold the same problems


def _pinned_files() -> dict[str, dict[str, PinnedFile]]:
    pinned: dict[str, dict[str, PinnedFile]] = {"gsm8k": {}, "math": {}, "mmlu_pro": {}}
    for line in (files(__package__) / "recorded.sha256").read_text().splitlines():
        sha256, path = line.split()
        *_, folder, name = path.split("/")
        if folder in _ZEROEVAL_FOLDERS:
            model = name.removesuffix(".json.gz")
            file = PinnedFile(path, f"{_ZEROEVAL}/{folder}/{model}.json", sha256, gzipped=True)
        else:
            model = name.removeprefix("model_outputs_").removesuffix("_5shots.zip")
            file = PinnedFile(path, f"{_MMLU_PRO}/{name}", sha256)
        pinned[_ZEROEVAL_FOLDERS.get(folder, "mmlu_pro")][model] = file
    return pinned


_FILES = _pinned_files()
RECORDED_MODELS: Mapping[str, tuple[str, ...]] = {name: tuple(_FILES[name]) for name in _FILES}


@cache
def recorded_replies(benchmark: str, model: str, data_dir: Path | None) -> Mapping[str, str]:
    """The raw replies by `question_digest(task.statement)`. Of a repeated question, the first."""
    replies: dict[str, str] = {}
    for row in recorded_rows(benchmark, model, data_dir):
        if benchmark == "mmlu_pro":
            statement = mmlu_pro_task(row).statement
            reply = row["generated_text" if "generated_text" in row else "model_outputs"]
        else:
            statement, reply = row.get("question") or row["problem"], row["output"][0]
        replies.setdefault(question_digest(statement), reply)
    return MappingProxyType(replies)


def recorded_rows(benchmark: str, model: str, data_dir: Path | None) -> list[dict[str, Any]]:
    """In the publisher's own format."""
    if benchmark not in _FILES:
        raise E2camError(f"No replies to {benchmark!r} are recorded. {suggest(benchmark, _FILES)}")
    if model not in _FILES[benchmark]:
        raise E2camError(
            f"No replies of {model!r} to {benchmark} are recorded. "
            + suggest(model, _FILES[benchmark])
        )
    content = fetch(_FILES[benchmark][model], data_dir)
    if benchmark == "mmlu_pro":
        with ZipFile(io.BytesIO(content)) as archive:
            content = archive.read(archive.namelist()[0])
    return list(json.loads(content))


def math_tasks(data_dir: Path | None) -> list[Task]:
    """ZeroEval's 721 problems of level 5, which are those with a whole number as the answer."""
    tasks = []
    for row in recorded_rows("math", _MATH_SOURCE, data_dir):
        answer = row["answer"].removesuffix("_3")  # two problems ask for digits in base 3
        tasks.append(Task(f"math/{row['id']}", "number", "maths", row["problem"].strip(), answer))
    return tasks


def mmlu_pro_tasks(data_dir: Path | None) -> list[Task]:
    """The questions that every recorded file holds, each once."""
    distinct: dict[str, Task] = {}
    for row in recorded_rows("mmlu_pro", _MMLU_PRO_SOURCE, data_dir):
        if row["question_id"] not in _NOT_IN_EVERY_FILE:
            task = mmlu_pro_task(row)
            distinct.setdefault(question_digest(task.statement), task)
    return list(distinct.values())


def mmlu_pro_task(row: dict[str, Any]) -> Task:
    question, options = row["question"].strip(), tuple(map(str.strip, row["options"]))
    return Task(
        f"mmlu_pro/{row['question_id']}", "choice", "knowledge", question, row["answer"], options
    )

"""Published replies of real models, one to each question, and the questions that they answer."""

import re
from collections.abc import Mapping
from functools import cache
from typing import Any

from e2cam.hashing import question_digest
from e2cam.tasks.datasets.pinned import PINNED, pinned_rows
from e2cam.tasks.task import Task

_FOLDERS = {"gsm8k": "zeroeval/gsm/", "math": "zeroeval/math-l5/", "mmlu_pro": "mmlu-pro/"}
_AROUND_A_MODEL = re.compile(r".*/(?:model_outputs_)?|\.json\.gz$|_5shots\.zip$")

# MMLU-Pro was revised between runs. This file is the latest, with 31 corrected answers.
_MMLU_PRO_SOURCE = "gemini-1.5-flash-002"
_NOT_IN_EVERY_FILE = {94, 96, 120, 305, 321, 2129, 2253, 2453, 3983}
_NOT_IN_EVERY_FILE |= {5457, 5664, 5666, 6921, 8410, 8582, 8584, 8618}
_MATH_SOURCE = "gpt-4o-2024-08-06"  # all twelve hold the same problems

# For each benchmark, the file of each model.
RECORDED_MODELS = {
    name: {_AROUND_A_MODEL.sub("", path): path for path in PINNED if path.startswith(folder)}
    for name, folder in _FOLDERS.items()
}


@cache
def recorded_replies(benchmark: str, model: str) -> Mapping[str, str]:
    """The raw replies by `question_digest(task.statement)`. Of a repeated question, the first."""
    replies: dict[str, str] = {}
    for row in pinned_rows(RECORDED_MODELS[benchmark][model]):
        if benchmark == "mmlu_pro":
            statement = mmlu_pro_task(row).statement
            reply = row["generated_text" if "generated_text" in row else "model_outputs"]
        else:
            statement, reply = row.get("question") or row["problem"], row["output"][0]
        replies.setdefault(question_digest(statement), reply)
    return replies


def math_tasks() -> list[Task]:
    """ZeroEval's 721 problems of level 5, which are those with a whole number as the answer."""
    tasks = []
    for row in pinned_rows(RECORDED_MODELS["math"][_MATH_SOURCE]):
        answer = row["answer"].removesuffix("_3")  # two problems ask for digits in base 3
        tasks.append(Task(f"math/{row['id']}", "number", "maths", row["problem"].strip(), answer))
    return tasks


def mmlu_pro_tasks() -> list[Task]:
    """The questions that every recorded file holds, each once."""
    distinct: dict[str, Task] = {}
    for row in pinned_rows(RECORDED_MODELS["mmlu_pro"][_MMLU_PRO_SOURCE]):
        if row["question_id"] not in _NOT_IN_EVERY_FILE:
            task = mmlu_pro_task(row)
            distinct.setdefault(question_digest(task.statement), task)
    return list(distinct.values())


def mmlu_pro_task(row: dict[str, Any]) -> Task:
    question, options = row["question"].strip(), tuple(map(str.strip, row["options"]))
    return Task(
        f"mmlu_pro/{row['question_id']}", "choice", "knowledge", question, row["answer"], options
    )

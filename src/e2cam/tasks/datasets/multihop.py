"""2WikiMultihopQA and HotpotQA: 500 training and 500 test questions of each, with their marks."""

import ast
import csv
import io
import re
from pathlib import Path

from e2cam.io import limits
from e2cam.tasks.datasets.pinned import read_pinned
from e2cam.tasks.grading.spans import normalise_span
from e2cam.tasks.task import OR, Task, TaskDocument


def multihop_tasks(name: str, part: str, data_dir: Path | None) -> list[Task]:
    content = read_pinned(f"{name}/{part}.csv", data_dir)
    csv.field_size_limit(limits.FILE_BYTES.most)
    return [_task(name, row) for row in csv.DictReader(io.StringIO(content.decode(), newline=""))]


def is_guessable(task: Task) -> bool:
    """The answer is yes or no, stands in the question, or is a nationality or a country."""
    question = f" {normalise_span(task.question)} "
    return bool(re.search(" (?:nationality|country) ", question)) or any(
        answer in ("yes", "no") or f" {answer} " in question
        for answer in map(normalise_span, task.answers)
    )


def _task(name: str, row: dict[str, str]) -> Task:
    # A printed NumPy array, which has a line break in place of each comma.
    paragraphs = ast.literal_eval(re.sub(r"\}\n \{", "}, {", row["context"]))
    return Task(
        f"{name}/{row['qid']}",
        "span",
        "knowledge",
        row["question_text"].strip(),
        OR.join(ast.literal_eval(row["reference"])),
        documents=tuple(
            TaskDocument(p["paragraph_text"].strip(), p["title"].strip(), p["is_supporting"])
            for p in paragraphs
        ),
    )

"""2WikiMultihopQA and HotpotQA: 500 training and 500 test questions of each, with their marks."""

import ast
import csv
import io
import re
from pathlib import Path

from e2cam.io import limits
from e2cam.io.downloads import GITHUB, PinnedFile, fetch
from e2cam.tasks.grading.spans import normalise_span
from e2cam.tasks.task import OR, Document, Task

_URL = f"{GITHUB}/s-nlp/AdaRAGUE/31c3428c37b294fb7b55292fcef10601047b8001/data/adaptive_rag_"
_FOLDERS = {"two_wiki": "2wikimultihopqa", "hotpotqa": "hotpotqa"}
_SHA256 = {
    "two_wiki/train.csv": "eef0b0822e40672566851da72cebdb6501cfbef0005e49f68cdff265c8b915a5",
    "two_wiki/test.csv": "31ec0d2fceb7464e30d0b1ee33021034c511b931411a86f753db65da8232959f",
    "hotpotqa/train.csv": "e54afb3b91e1e2b09d0bd2906129f617471fe762e065b856b0c32988d35063e8",
    "hotpotqa/test.csv": "d49982e25cebb6491a02efa076d1c95334061e515f3430fe1e9f382130f2fc31",
}


def multihop_tasks(name: str, part: str, data_dir: Path | None) -> list[Task]:
    path = f"{name}/{part}.csv"
    content = fetch(PinnedFile(path, f"{_URL}{_FOLDERS[name]}/{part}.csv", _SHA256[path]), data_dir)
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
            Document(p["paragraph_text"].strip(), p["title"].strip(), p["is_supporting"])
            for p in paragraphs
        ),
    )

"""E2-Explainer's six benchmarks and four more: pinned files, corrections and splits."""

import ast
import csv
import gzip
import io
import json
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import Any, Literal

from e2cam.errors import E2camError, suggest
from e2cam.hashing import digest, question_digest
from e2cam.io import limits
from e2cam.tasks.datasets.options import strip_labels
from e2cam.tasks.datasets.pinned import PINNED, read_pinned
from e2cam.tasks.datasets.recorded import math_tasks, mmlu_pro_tasks
from e2cam.tasks.grading.answers import normalise_span
from e2cam.tasks.task import OR, Task, TaskDocument

# For labels, results and safe budgets. `train` and `rest` cut the questions that have recorded
# replies in two, and overlap the other three.
Split = Literal["calibration", "test", "holdout", "train", "rest"]
Splits = dict[Split, list[Task]]
_Subject = Callable[[Task], str]
_question: _Subject = attrgetter("question")

CALIBRATION_SIZE = 40

_SVAMP_CORRECTIONS = {"chal-680": 5}  # labelled 1, though its text and its equation give 5
_HUMANEVAL_LEFT_OUT = {"HumanEval/32", "HumanEval/38", "HumanEval/50"}  # as in G-Designer's copy
_MMLU_SEED, _MMLU_TEST_SIZE = 888, 153  # G-Designer's sample of the validation rows


@dataclass(frozen=True)
class Benchmark:
    load: Callable[[Path | None], Splits]
    spare: Callable[[Path | None], list[Task]] | None = None  # other files of the publisher's


def load_benchmark(name: str, split: Split, data_dir: Path | None) -> list[Task]:
    splits = BENCHMARKS[name].load(data_dir)
    if split == "holdout" and (spare := BENCHMARKS[name].spare):
        used = {question_digest(task.question) for tasks in splits.values() for task in tasks}
        distinct = {question_digest(task.statement): task for task in spare(data_dir)}
        return shuffled([t for t in distinct.values() if question_digest(t.question) not in used])
    return pick_split(name, splits, split)


def pick_split(name: str, splits: Splits, split: Split) -> list[Task]:
    if tasks := splits.get(split):
        return tasks
    if split in splits:
        sizes = " and ".join(f"{len(tasks)} for {name}" for name, tasks in splits.items())
        raise E2camError(
            f"{name} has too few distinct tasks that can be graded: {sizes}. Give a longer file, "
            "or choose another dataset.split."
        )
    if split == "holdout":
        raise E2camError(
            f"{name} has no held-out tasks: its labelling and test splits take them all. Give "
            "similar tasks with dataset=file, or use dataset.split=test and report on other tasks."
        )
    raise E2camError(f"{name} has no split {split!r}. {suggest(split, splits)}")


def humaneval_problems(data_dir: Path | None) -> list[Task]:
    """All 164, with the three that neither split holds."""
    return [
        Task(
            row["task_id"],
            "code",
            "code",
            row["prompt"],
            answer=row["prompt"] + row["canonical_solution"],
            test=row["test"],
            entry_point=row["entry_point"],
        )
        for row in json_lines(
            gzip.decompress(read_pinned("humaneval/HumanEval.jsonl.gz", data_dir))
        )
    ]


def _humaneval(data_dir: Path | None) -> Splits:
    problems = humaneval_problems(data_dir)
    return split_shuffled([task for task in problems if task.id not in _HUMANEVAL_LEFT_OUT])


def _aqua(data_dir: Path | None) -> Splits:
    return split_shuffled(_aqua_tasks("aqua/test.json", "aqua", data_dir))


def _aqua_tasks(path: str, prefix: str, data_dir: Path | None) -> list[Task]:
    tasks = []
    for i, row in enumerate(json_lines(read_pinned(path, data_dir))):
        question, choices = row["question"].strip(), strip_labels(row["options"])
        tasks.append(Task(f"{prefix}/{i}", "choice", "maths", question, row["correct"], choices))
    return tasks


def _gsm8k(data_dir: Path | None) -> Splits:
    tasks = _gsm8k_tasks("gsm8k/test.jsonl", "gsm8k", data_dir)
    return _split_in_order(tasks) | _train_and_rest(tasks, 600)


def _gsm8k_tasks(path: str, prefix: str, data_dir: Path | None) -> list[Task]:
    tasks = []
    for i, row in enumerate(json_lines(read_pinned(path, data_dir))):
        answer = row["answer"].rpartition("####")[2].replace(",", "")
        tasks.append(_word_problem(f"{prefix}/{i}", row["question"], int(answer)))
    return tasks


def _multiarith(data_dir: Path | None) -> Splits:
    tasks = [
        _word_problem(f"multiarith/{i}", row["sQuestion"], row["lSolutions"][0])
        for i, row in enumerate(json.loads(read_pinned("multiarith/MultiArith.json", data_dir)))
    ]
    return split_shuffled(tasks)


def _svamp(data_dir: Path | None) -> Splits:
    tasks = []
    for row in json.loads(read_pinned("svamp/SVAMP.json", data_dir)):
        # A body with no full stop often runs on into its question, so none is added.
        question = f"{row['Body'].strip()} {row['Question'].strip()}"
        answer = _SVAMP_CORRECTIONS.get(row["ID"], row["Answer"])
        tasks.append(_word_problem(f"svamp/{row['ID']}", question, answer))
    return _split_in_order(tasks)


def _mmlu(data_dir: Path | None) -> Splits:
    from numpy.random import default_rng

    validation = _mmlu_part("val", data_dir)
    order = default_rng(_MMLU_SEED).permutation(len(validation))
    dev = _mmlu_part("dev", data_dir)
    calibration, _ = draw(dev, among=dev + validation)
    return {"calibration": calibration, "test": [validation[i] for i in order[:_MMLU_TEST_SIZE]]}


def _mmlu_part(part: str, data_dir: Path | None) -> list[Task]:
    tasks = []
    for path in (path for path in PINNED if path.startswith(f"mmlu/{part}/")):
        content = read_pinned(path, data_dir)
        prefix = path.removesuffix(f"_{part}.csv")
        for i, row in enumerate(csv.reader(io.StringIO(content.decode(), newline=""))):
            question, *choices, answer = (cell.replace("\r\n", "\n").strip() for cell in row)
            tasks.append(
                Task(f"{prefix}/{i}", "choice", "knowledge", question, answer, tuple(choices))
            )
    return tasks


def _multihop(name: str, data_dir: Path | None) -> Splits:
    """500 training and 500 test questions of 2WikiMultihopQA or HotpotQA, with their marks."""
    csv.field_size_limit(limits.FILE_BYTES.most)
    texts = (read_pinned(f"{name}/{part}.csv", data_dir).decode() for part in ("train", "test"))
    tables = (csv.DictReader(io.StringIO(text, newline="")) for text in texts)
    train, test = (shuffled([_multihop_task(name, row) for row in rows]) for rows in tables)
    return {"calibration": train, "train": train, "test": test}


def _multihop_task(name: str, row: dict[str, str]) -> Task:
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


def is_guessable(task: Task) -> bool:
    """The answer is yes or no, stands in the question, or is a nationality or a country."""
    question = f" {normalise_span(task.question)} "
    return bool(re.search(" (?:nationality|country) ", question)) or any(
        answer in ("yes", "no") or f" {answer} " in question
        for answer in map(normalise_span, task.answers)
    )


def json_lines(content: bytes) -> list[dict[str, Any]]:
    # Split as bytes: str.splitlines() would also break a question at U+2028.
    return [json.loads(line) for line in content.splitlines()]


def _word_problem(task_id: str, question: str, whole_answer: float) -> Task:
    return Task(task_id, "number", "maths", question.strip(), str(int(whole_answer)))


def _split_in_order(tasks: list[Task]) -> Splits:
    return {"calibration": tasks[:CALIBRATION_SIZE], "test": tasks[CALIBRATION_SIZE:]}


def _split_recorded(tasks: list[Task], train_size: int) -> Splits:
    """A third of what calibration leaves is held out."""
    calibration, others = draw(tasks, subject=_caseless)
    holdout, test = draw(others, len(others) // 3, _caseless)
    splits: Splits = {"calibration": calibration, "test": test, "holdout": holdout}
    return splits | _train_and_rest(tasks, train_size)


def _train_and_rest(tasks: list[Task], size: int) -> Splits:
    train, rest = draw(tasks, size, _caseless)
    return {"train": train, "rest": rest}


def split_shuffled(tasks: list[Task], subject: _Subject = _question) -> Splits:
    size = min(CALIBRATION_SIZE, len(tasks) // 2)  # a user's file may be short
    calibration, test = draw(tasks, size, subject)
    return {"calibration": calibration, "test": test}


def draw(
    tasks: list[Task],
    size: int = CALIBRATION_SIZE,
    subject: _Subject = _question,
    among: Sequence[Task] = (),
) -> tuple[list[Task], list[Task]]:
    """The draw and the others. Only a subject that occurs once is drawn, so none is in both."""
    copies, order = Counter(map(subject, among or tasks)), shuffled(tasks)
    drawn = [task for task in order if copies[subject(task)] == 1][:size]
    ids = {task.id for task in drawn}
    return drawn, [task for task in order if task.id not in ids]


def _caseless(task: Task) -> str:
    return task.question.casefold()


def shuffled(tasks: list[Task]) -> list[Task]:
    # Unlike a library's shuffle, the order of digests cannot change with a release.
    return sorted(tasks, key=lambda task: digest("split", task.id))


BENCHMARKS: Mapping[str, Benchmark] = {
    "aqua": Benchmark(_aqua, partial(_aqua_tasks, "aqua/dev.json", "aqua/dev")),
    "gsm8k": Benchmark(_gsm8k, partial(_gsm8k_tasks, "gsm8k/train.jsonl", "gsm8k/train")),
    "multiarith": Benchmark(_multiarith),
    "svamp": Benchmark(_svamp),
    "mmlu": Benchmark(_mmlu, partial(_mmlu_part, "test")),
    "humaneval": Benchmark(_humaneval),
    "math": Benchmark(lambda data_dir: _split_recorded(math_tasks(data_dir), 360)),
    "mmlu_pro": Benchmark(lambda data_dir: _split_recorded(mmlu_pro_tasks(data_dir), 600)),
    "two_wiki": Benchmark(partial(_multihop, "two_wiki")),
    "hotpotqa": Benchmark(partial(_multihop, "hotpotqa")),
}

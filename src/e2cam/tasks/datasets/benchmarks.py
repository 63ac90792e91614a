"""E2-Explainer's six benchmarks and four more: pinned files, corrections and splits."""

import ast
import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from operator import attrgetter
from typing import Literal

from e2cam.errors import E2camError, suggest
from e2cam.hashing import digest, question_digest
from e2cam.io import limits
from e2cam.tasks.datasets.gold import strip_labels
from e2cam.tasks.datasets.pinned import PINNED, pinned_rows, read_pinned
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
_LEFT_OUT = {"HumanEval/32", "HumanEval/38", "HumanEval/50"}  # as in G-Designer's copy
_MMLU_SEED, _MMLU_TEST_SIZE = 888, 153  # G-Designer's sample of the validation rows


@cache  # a table asks for each many times
def load_benchmark(name: str, split: Split) -> list[Task]:
    splits = BENCHMARKS[name]()
    if split == "holdout" and name in SPARE:
        used = {question_digest(task.question) for tasks in splits.values() for task in tasks}
        distinct = {question_digest(task.statement): task for task in SPARE[name]()}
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


def humaneval_problems() -> list[Task]:
    """All 164, with the three that neither split holds."""
    tasks = []
    for row in pinned_rows("humaneval/HumanEval.jsonl.gz"):
        prompt, solution = row["prompt"], row["prompt"] + row["canonical_solution"]
        test, name = row["test"], row["entry_point"]
        tasks.append(Task(row["task_id"], "code", "code", prompt, solution, (), test, name))
    return tasks


def _aqua(part: str, prefix: str) -> list[Task]:
    tasks = []
    for i, row in enumerate(pinned_rows(f"aqua/{part}.json")):
        question, choices = row["question"].strip(), strip_labels(row["options"])
        tasks.append(Task(f"{prefix}/{i}", "choice", "maths", question, row["correct"], choices))
    return tasks


def _gsm8k(part: str, prefix: str) -> list[Task]:
    tasks = []
    for i, row in enumerate(pinned_rows(f"gsm8k/{part}.jsonl")):
        answer = row["answer"].rpartition("####")[2].replace(",", "")
        tasks.append(_word_problem(f"{prefix}/{i}", row["question"], int(answer)))
    return tasks


def _multiarith() -> list[Task]:
    rows = enumerate(pinned_rows("multiarith/MultiArith.json"))
    return [_word_problem(f"multiarith/{i}", r["sQuestion"], r["lSolutions"][0]) for i, r in rows]


def _svamp() -> list[Task]:
    tasks = []
    for row in pinned_rows("svamp/SVAMP.json"):
        # A body with no full stop often runs on into its question, so none is added.
        question = f"{row['Body'].strip()} {row['Question'].strip()}"
        answer = _SVAMP_CORRECTIONS.get(row["ID"], row["Answer"])
        tasks.append(_word_problem(f"svamp/{row['ID']}", question, answer))
    return tasks


def _mmlu() -> Splits:
    from numpy.random import default_rng

    validation = _mmlu_part("val")
    order = default_rng(_MMLU_SEED).permutation(len(validation))
    dev = _mmlu_part("dev")
    calibration, _ = draw(dev, among=dev + validation)
    return {"calibration": calibration, "test": [validation[i] for i in order[:_MMLU_TEST_SIZE]]}


def _mmlu_part(part: str) -> list[Task]:
    tasks = []
    for path in (path for path in PINNED if path.startswith(f"mmlu/{part}/")):
        prefix = path.removesuffix(f"_{part}.csv")
        for i, row in enumerate(csv.reader(io.StringIO(read_pinned(path).decode(), newline=""))):
            question, *choices, answer = (cell.replace("\r\n", "\n").strip() for cell in row)
            tasks.append(
                Task(f"{prefix}/{i}", "choice", "knowledge", question, answer, tuple(choices))
            )
    return tasks


def _multihop(name: str) -> Splits:
    """500 training and 500 test questions of 2WikiMultihopQA or HotpotQA, with their marks."""
    csv.field_size_limit(limits.FILE_BYTES.most)
    texts = (read_pinned(f"{name}/{part}.csv").decode() for part in ("train", "test"))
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


def _word_problem(task_id: str, question: str, whole_answer: float) -> Task:
    return Task(task_id, "number", "maths", question.strip(), str(int(whole_answer)))


def _split_in_order(tasks: list[Task]) -> Splits:
    return {"calibration": tasks[:CALIBRATION_SIZE], "test": tasks[CALIBRATION_SIZE:]}


def _split_with_holdout(tasks: list[Task]) -> Splits:
    """A third of what calibration leaves is held out."""
    calibration, others = draw(tasks, subject=_caseless)
    holdout, test = draw(others, len(others) // 3, _caseless)
    return {"calibration": calibration, "test": test, "holdout": holdout}


def _split_twice(tasks: list[Task], split: Callable[[list[Task]], Splits], size: int) -> Splits:
    train, rest = draw(tasks, size, _caseless)
    return {**split(tasks), "train": train, "rest": rest}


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


BENCHMARKS: dict[str, Callable[[], Splits]] = {
    "aqua": lambda: split_shuffled(_aqua("test", "aqua")),
    "gsm8k": lambda: _split_twice(_gsm8k("test", "gsm8k"), _split_in_order, 600),
    "multiarith": lambda: split_shuffled(_multiarith()),
    "svamp": lambda: _split_in_order(_svamp()),
    "mmlu": _mmlu,
    "humaneval": lambda: split_shuffled([t for t in humaneval_problems() if t.id not in _LEFT_OUT]),
    "math": lambda: _split_twice(math_tasks(), _split_with_holdout, 360),
    "mmlu_pro": lambda: _split_twice(mmlu_pro_tasks(), _split_with_holdout, 600),
    "two_wiki": lambda: _multihop("two_wiki"),
    "hotpotqa": lambda: _multihop("hotpotqa"),
}
# Other files of the publishers', which give the held-out tasks.
SPARE: dict[str, Callable[[], list[Task]]] = {
    "aqua": lambda: _aqua("dev", "aqua/dev"),
    "gsm8k": lambda: _gsm8k("train", "gsm8k/train"),
    "mmlu": lambda: _mmlu_part("test"),
}

"""Warnings about a task file that can be read, but perhaps not as its author meant."""

import logging
import re
from collections.abc import Iterator, Sequence

from e2cam.io.rows import is_filled
from e2cam.tasks.datasets.columns import Fields
from e2cam.tasks.datasets.options import LETTER
from e2cam.tasks.task import Task

# "5 km", "(5.00)", "4-Mar", or what a program writes for a value that it lacks.
_NEARLY_A_NUMBER = re.compile(r".*\d.*|#.+|n/?a|nan|null|-?inf|[^\w]*-", re.IGNORECASE)
_LOST_BACKSLASH = re.compile(r"\x0c(?:rac|orall)|\x08(?:oxed|egin|eta|inom)|\t(?:imes|ext\{|heta)")
_SUMMARY = re.compile(r"(?i)(?:(?:grand )?totals?|sum|average|mean):?")
_log = logging.getLogger(__name__)


def warn_of_doubts(tasks: Sequence[tuple[Fields, Task]]) -> None:
    """One warning for each kind of doubt, at the first row that raises it."""
    texts = [task.answer for _, task in tasks if task.kind == "text"]
    odd = sum(bool(_NEARLY_A_NUMBER.fullmatch(text)) for text in texts)
    are_numbers = 2 * odd + sum(task.kind == "number" for _, task in tasks) > len(texts)
    are_letters = 2 * sum(bool(LETTER.fullmatch(text)) for text in texts) > len(texts)
    found: dict[str, list[tuple[Fields, Task]]] = {}
    for row, task in tasks:
        for doubt in _doubts(row, task, are_numbers, are_letters) if task.kind != "code" else ():
            found.setdefault(doubt, []).append((row, task))
    for doubt, ((row, task), *others) in found.items():
        more = f" and {len(others):,} more" if others else ""
        message = doubt.format(task=task, column=row.column["answer"])
        _log.warning("%s, %s%s: %s", row.row.path, row.row.place, more, message)


def _doubts(row: Fields, task: Task, are_numbers: bool, are_letters: bool) -> Iterator[str]:
    if not task.answer:
        yield (
            "there is no answer, so agreement with the whole team is measured. "
            "If a column holds it, set dataset.columns.answer=NAME."
        )
    if not task.choices and row.column["answer"] != "answer" and "answer2" in row.cells:
        yield "agents do not see answer_1, answer_2, … As options, name them A, B, …"
    if row.column["question"] == "input" and is_filled(row.cells.get("instruction")):
        yield "agents see the input, and no instruction. To show it, name it 'context'."
    if row.column["answer"] in ("correct", "label") and "solution" in row.cells:
        yield "the answer is read from {column!r}. To use 'solution', name that 'answer'."
    if task.kind == "text" and are_letters and LETTER.fullmatch(task.answer):
        yield "the answer is a letter, but no options were found. Set dataset.columns.choices."
    if task.kind == "text" and are_numbers and _NEARLY_A_NUMBER.fullmatch(task.answer):
        yield "the answer {task.answer!r:.60} is compared as text. Write a number alone."
    if _LOST_BACKSLASH.search(row.text("question") + task.statement):
        yield r"JSON reads \f, \t and \b as control characters. Write \\frac for \frac."
    if row.row.delimiter == "\t" and re.search("\t.*\n", task.question):
        yield 'the question seems to hold the next row. Write a quote in it as "".'
    if row.row.delimiter and re.fullmatch(r"-?\d[.,]\d{5}E\+\d\d", row.text("answer")):
        yield "Excel seems to have rounded the answer. Write all its digits, as text."
    if _SUMMARY.fullmatch(task.question):
        yield "{task.question!r} is read as a task. If it is none, remove the row."

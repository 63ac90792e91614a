"""Warnings about a task file that can be read, but perhaps not as its author meant."""

import logging
import re
from collections.abc import Iterator, Sequence

from e2cam.tasks.datasets.options import is_letter
from e2cam.tasks.datasets.row import Row, is_filled
from e2cam.tasks.task import Task

_Tasks = Sequence[tuple[Row, Task]]
_Doubts = Iterator[tuple[Row, str]]

# "5 km", "(5.00)", "4-Mar", or what a program writes for a value that it lacks.
_NEARLY_A_NUMBER = re.compile(r".*\d.*|#.+|n/?a|nan|null|-?inf|[^\w]*-", re.IGNORECASE)
_LOST_BACKSLASH = re.compile(r"\x0c(?:rac|orall)|\x08(?:oxed|egin|eta|inom)|\t(?:imes|ext\{|heta)")
_ROUNDED = re.compile(r"-?\d[.,]\d{5}E\+\d\d")
_SUMMARIES = ("total", "totals", "grand total", "sum", "average", "mean")
_log = logging.getLogger(__name__)


def warn_of_doubts(tasks: _Tasks) -> None:
    """One warning for each kind of doubt, at the first row that raises it."""
    for find in (_passed_over, _lost_options, _lost_numbers, _damaged_text, _summary):
        if doubts := list(find(tasks)):
            row, message = doubts[0]
            more = f" and {len(doubts) - 1:,} more" if len(doubts) > 1 else ""
            _log.warning("%s, %s%s: %s", row.path, row.place, more, message)


def _passed_over(tasks: _Tasks) -> _Doubts:
    for row, task in tasks:
        if not task.choices and row.column("answer") != "answer" and "answer2" in row.cells:
            yield row, "agents do not see answer_1, answer_2, … As options, name them A, B, …"
        if row.column("question") == "input" and is_filled(row.cells.get("instruction")):
            yield row, "agents see the input, and no instruction. To show it, name it 'context'."
        if (name := row.column("answer")) in ("correct", "label") and "solution" in row.cells:
            yield row, f"the answer is read from {name!r}. To use 'solution', name that 'answer'."


def _lost_options(tasks: _Tasks) -> _Doubts:
    texts = [(row, task) for row, task in tasks if task.kind == "text"]
    lettered = [row for row, task in texts if is_letter(task.answer)]
    message = "the answer is a letter, but no options were found. Name their columns A, B, …"
    return ((row, message) for row in lettered if 2 * len(lettered) > len(texts))


def _lost_numbers(tasks: _Tasks) -> _Doubts:
    texts = [(row, task.answer) for row, task in tasks if task.kind == "text"]
    odd = [(row, answer) for row, answer in texts if _NEARLY_A_NUMBER.fullmatch(answer)]
    if len(odd) + sum(task.kind == "number" for _, task in tasks) > len(texts) - len(odd):
        for row, answer in odd:
            yield row, f"the answer {answer[:60]!r} is compared as text. Write a number alone."


def _damaged_text(tasks: _Tasks) -> _Doubts:
    for row, task in tasks:
        if task.kind != "code" and _LOST_BACKSLASH.search(row.text("question") + task.statement):
            yield row, r"JSON reads \f, \t and \b as control characters. Write \\frac for \frac."
        if row.delimiter == "\t" and task.kind != "code" and re.search("\t.*\n", task.question):
            yield row, 'the question seems to hold the next row. Write a quote in it as "".'
        if row.delimiter and task.kind == "number" and _ROUNDED.fullmatch(row.text("answer")):
            yield row, "Excel seems to have rounded the answer. Write all its digits, as text."


def _summary(tasks: _Tasks) -> _Doubts:
    row, task = tasks[-1]
    if task.question.casefold().rstrip(":") in _SUMMARIES:
        yield row, f"{task.question!r} is read as a task. If it is none, remove the row."

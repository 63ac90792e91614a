"""A task file that can be read, but perhaps not as its author meant."""

import logging
import re
from collections.abc import Iterator, Sequence

from e2cam.tasks.datasets.columns import NAMES, Fields
from e2cam.tasks.datasets.gold import LETTER
from e2cam.tasks.grading.answers import normalise_text
from e2cam.tasks.grading.maths import Formula
from e2cam.tasks.task import Task

# What a program writes for a value that it lacks, and what Excel makes of 3/4 and of -5.
_NO_NUMBER = re.compile(r"(?i:#.+|n/?a|nan|null|-?inf|[^\w]*-)|\d+-[A-Z][a-z]{2}|\(\d+\.\d\d\)")
_LOST_BACKSLASH = re.compile(r"\x0c(?:rac|orall)|\x08(?:oxed|egin|eta|inom)|\t(?:imes|ext\{|heta)")
_SUMMARY = re.compile(r"(?i)(?:(?:grand )?totals?|sum|average|mean):?")
_CITES_A_TEXT = re.compile(r"(?i)\b(?:the|this) (?:passage|article|story|text|excerpt|paragraph)\b")
_NO_PASSAGE = re.compile(
    "answer|solution|expla|rationale|reason|support|fact|comment|note|cot|choice|option|reply|"
    + NAMES["reply"].replace(" ", "|")
)
_PASSAGE_LENGTH = 200  # characters
_log = logging.getLogger(__name__)


def raise_doubts(tasks: Sequence[tuple[Fields, Task]]) -> None:
    """Refuses what would give wrong labels. Any other doubt gets one warning, at its first row."""
    texts = [task.answer for _, task in tasks if task.kind == "text"]
    odd = sum(bool(_NO_NUMBER.fullmatch(text) or re.search(r"\d", text)) for text in texts)
    numbers = sum(task.kind == "number" for _, task in tasks)
    are_numbers = numbers > 0 and 2 * odd + numbers > len(texts)
    are_letters = 2 * sum(bool(LETTER.fullmatch(text)) for text in texts) > len(texts)
    found: dict[str, list[tuple[Fields, Task]]] = {}
    for row, task in (pair for pair in tasks if pair[1].kind != "code"):
        for fault in _damage(row, task):
            raise row.error(fault)
        for fault in _misreadings(row, task, are_numbers, are_letters):
            if "answer" not in row.mapped:
                column = row.column["answer"]
                raise row.error(f"{fault} If it is meant, set dataset.columns.answer={column}.")
        for doubt in _doubts(row, task, are_numbers):
            found.setdefault(doubt, []).append((row, task))
    for doubt, ((row, task), *others) in found.items():
        more = f" and {len(others):,} more" if others else ""
        _log.warning("%s, %s%s: %s", row.row.path, row.row.place, more, doubt.format(task=task))


def _damage(row: Fields, task: Task) -> Iterator[str]:
    if _LOST_BACKSLASH.search(row.text("question") + task.statement + row.text("answer")):
        yield r"JSON reads \f, \t and \b as control characters. Write \\frac for \frac."
    if row.row.delimiter and re.fullmatch(r"-?\d[.,]\d{5}E\+\d\d", row.text("answer")):
        yield "Excel seems to have rounded the answer. Write all its digits, as text."
    if _SUMMARY.fullmatch(task.question):
        yield f"{task.question!r} is no question. Remove the row."
    if _CITES_A_TEXT.search(task.question) and (name := _unseen(row, task)):
        yield f"agents do not see the text that it cites. Set dataset.columns.context={name}."


def _misreadings(row: Fields, task: Task, are_numbers: bool, are_letters: bool) -> Iterator[str]:
    if task.choices:
        return
    if "answer2" in row.cells and row.column["answer"] != "answer" and task.answer in [*"012345"]:
        yield "agents do not see answer_1, answer_2, … As options, name them A, B, …"
    solution = str(row.cells.get("solution") or "").split()
    if row.column["answer"] in ("correct", "label") and len(solution) == 1:
        yield f"the answer is read from {row.column['answer']!r}, though there is a 'solution'."
    is_letter = task.kind == "text" and are_letters and LETTER.fullmatch(task.answer)
    has_others = is_letter and any(not LETTER.fullmatch(str(row.cells[n])) for n in row.unused())
    if has_others and not re.search(r"(?s)\bA\b.*\bB\b", task.question):
        yield "the answer is a letter, but no options were found. Set dataset.columns.choices."
    if task.kind == "text" and are_numbers and _NO_NUMBER.fullmatch(task.answer):
        yield f"the answer {task.answer!r:.60} is no number. Correct it, or remove the row."


def _doubts(row: Fields, task: Task, are_numbers: bool) -> Iterator[str]:
    if not task.answer:
        yield (
            "there is no answer, so agreement with the whole team is measured. "
            "If a column holds it, set dataset.columns.answer=NAME."
        )
    if name := _unseen(row, task):
        yield f"agents do not see {name!r}. If they should, set dataset.columns.context={name}."
    has_digits = task.kind == "text" and are_numbers and re.search(r"\d", task.answer)
    if has_digits and not isinstance(normalise_text(task.answer), Formula):
        yield "the answer {task.answer!r:.60} is compared as text. Write a number alone."


def _unseen(row: Fields, task: Task) -> str | None:
    """A column that is long enough for a passage, where the task has none."""
    question = row.text("question").strip()
    if task.question != question or row.column["documents"] or len(question) > 2 * _PASSAGE_LENGTH:
        return None
    texts = {name: cell for name in row.unused() if isinstance(cell := row.cells[name], str)}
    long = (n for n, text in texts.items() if len(text) > _PASSAGE_LENGTH and question not in text)
    return next((name for name in long if not _NO_PASSAGE.search(name)), None)

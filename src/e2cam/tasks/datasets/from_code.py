"""`e2cam.make_task`."""

from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import replace
from numbers import Number
from string import ascii_uppercase

from e2cam.errors import E2camError
from e2cam.hashing import question_digest
from e2cam.tasks.datasets.documents import read_documents
from e2cam.tasks.grading.choices import exact_choice
from e2cam.tasks.grading.numeric import parse_number
from e2cam.tasks.task import Kind, Task


def make_task(
    question: str,
    answer: str | float = "",
    *,
    choices: Sequence[str] = (),
    documents: Sequence[str | Mapping[str, object]] = (),
    id: str | None = None,
    open_ended: bool = False,
) -> Task:
    """Multiple choice, a number or free text. An open-ended one asks for no short answer."""
    if not (isinstance(question, str) and question.strip()):
        raise E2camError(f"A question must be text, not {question!r:.60}.")
    if not isinstance(answer, str | Number) or answer != answer:  # NaN: a table's empty cell
        raise E2camError(f"An answer must be text or a number, not {answer!r:.60}.")
    try:
        held = read_documents(documents)
    except E2camError as error:
        raise E2camError(f"In make_task, {error}") from None
    kind: Kind = "span" if held else "text"
    task = Task("", kind, "knowledge", question.strip(), str(answer).strip(), documents=held)
    is_list = isinstance(choices, Iterable) and not isinstance(choices, str | Mapping | Set)
    if (options := tuple(map(str, choices)) if is_list else ()) or not is_list:
        if not 2 <= len(options) <= len(ascii_uppercase):
            raise E2camError('choices must list 2 to 26 options, as in ["red", "green"].')
        if (letter := task.answer and exact_choice(task.answer, options)) is None:
            raise E2camError(f"The answer {answer!r:.60} is none of the options. Give its letter.")
        task = replace(task, kind="choice", answer=letter, choices=options)
    elif open_ended:
        task = replace(task, kind="open")
    elif (number := parse_number(task.answer)) is not None:
        task = replace(task, kind="number", domain="maths", answer=number)
    return replace(task, id=question_digest(task.statement) if id is None else str(id))

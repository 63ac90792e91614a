"""A task, and the verdict on a reply to it."""

import re
import textwrap
from dataclasses import dataclass
from string import ascii_uppercase
from typing import Annotated, Any, Literal

from pydantic import Field

# A span is a text that is graded by exact match. In an open task, the whole reply is the answer.
Kind = Literal["number", "choice", "code", "text", "span", "open"]
Domain = Literal["maths", "knowledge", "code"]
# A function under assertions, a whole program on standard input and output, or a function whose
# tests only a command of the user's can run.
Harness = Literal["function", "stdio", "external"]
# How a reply's answer was found: in the form that agents are asked for, in another, or not at all.
Reading = Literal["strict", "fallback", "unreadable"]
# Joins answers that are each right. A field for them would change the keys of stored calls.
OR = "\nor: "
_IF_ANY = Field(exclude_if=lambda value: value is None)


@dataclass(frozen=True)
class TaskDocument:
    text: str
    title: str = ""
    supporting: bool = False  # its mark, which no agent and no explainer sees

    @property
    def shown(self) -> str:
        """As an agent holds it."""
        return f"{self.title}: {self.text}" if self.title else self.text


@dataclass(frozen=True)
class Task:
    id: str
    kind: Kind
    domain: Domain  # picks the role pool: AQuA is multiple choice, yet maths
    question: str  # for a function, the prompt that the program completes
    answer: str = ""  # a number, a letter, a text or, for code, a reference solution if known
    choices: tuple[str, ...] = ()
    test: str = ""  # never shown to a model: assertions, or the pairs of `stdio.pack_tests`
    entry_point: str = ""  # the function's name; a whole program has none
    documents: tuple[TaskDocument, ...] = ()  # dealt among the agents

    @property
    def has_marks(self) -> bool:
        return any(document.supporting for document in self.documents)

    @property
    def plain(self) -> dict[str, Any]:
        """For digests, which stored labels hold."""
        fields = vars(self) | {"documents": list(map(vars, self.documents))}
        return {name: value for name, value in fields.items() if value != []}

    @property
    def harness(self) -> Harness | None:
        """How a program for this task is tested."""
        if self.kind != "code":
            return None
        if not self.entry_point:
            return "stdio"
        return "function" if self.test else "external"

    @property
    def lacks_answer(self) -> bool:
        return not self.answer and self.kind != "code"

    @property
    def answers(self) -> list[str]:
        """Any of them is right."""
        return self.answer.split(OR)

    @property
    def statement(self) -> str:
        """All that every agent sees of the task."""
        options = (f"({ascii_uppercase[i]}) {text}" for i, text in enumerate(self.choices))
        return "\n".join([self.question, *options])


@dataclass(frozen=True)
class Outcome:
    """The verdict on a reply and, for a run's final one, what the run cost."""

    answer: str | None  # None where the reply gives none
    answer_class: str  # equal for replies that mean the same; for programs, the test outcome
    correct: bool
    tokens: int | None = 0  # None where they are not known
    cut_off: int = 0
    # Each agent's own last answer, or None where it gave none. The first labels had only a share.
    grades: Annotated[dict[str, bool | None] | None, _IF_ANY] = None
    support: Annotated[float | None, _IF_ANY] = None
    # In an evaluation: each agent's `input` and `output` tokens, and the calls in sequence.
    usage: Annotated[dict[str, dict[str, int]] | None, _IF_ANY] = None
    money: Annotated[float | None, _IF_ANY] = None
    steps: Annotated[int | None, _IF_ANY] = None
    score: Annotated[float | None, _IF_ANY] = None  # a user's grader's, between 0 and 1
    f1: Annotated[float | None, _IF_ANY] = None  # of a span's tokens

    @property
    def value(self) -> float:
        return self.correct if self.score is None else self.score

    @property
    def share_right(self) -> float | None:
        """Of the agents that gave an answer."""
        grades = [grade for grade in (self.grades or {}).values() if grade is not None]
        return sum(grades) / len(grades) if grades else self.support


def task_from_statement(kind: Kind, question: str) -> Task:
    """Read back, as far as prompts and votes depend on it."""
    if kind == "code":
        entry_point = ["", *re.findall(r"\bdef (\w+)\(", question)][-1]
        return Task("", "code", "code", question, test="-", entry_point=entry_point)
    stem, first, rest = question.rpartition("\n(A) ")
    if kind != "choice" or not first:
        return Task("", kind, "knowledge", question)
    choices = []
    for letter in ascii_uppercase[1:]:
        choice, more, rest = rest.partition(f"\n({letter}) ")
        choices.append(choice)
        if not more:
            break
    return Task("", "choice", "knowledge", stem, choices=(*choices, *filter(None, [rest])))


def describe_task(task: Task) -> str:
    """A task as it was understood, for its author to check before any call is paid for."""
    shown = task.statement.rstrip()
    if len(shown) > 900:
        shown = f"{shown[:400]} …\n… {shown[-400:]}"
    gold = f"Right answer: {' or '.join(task.answers)}" if task.answer else "No answer is given."
    if task.kind == "code":
        gold = f"Graded by tests of {task.entry_point or 'its output'}."
    if task.documents:
        marked = sum(document.supporting for document in task.documents)
        shown += f"\n{len(task.documents)} documents, of which {marked} are marked as supporting."
    return f"Task {task.id} ({task.kind}):\n" + textwrap.indent(f"{shown}\n{gold}", "  ")

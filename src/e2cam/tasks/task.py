"""A task, and the verdict on a reply to it."""

import textwrap
from dataclasses import dataclass
from string import ascii_uppercase
from typing import Literal

Kind = Literal["number", "choice", "code", "text", "open"]  # open: the whole reply is the answer
Domain = Literal["maths", "knowledge", "code"]
# A function under assertions, a whole program on standard input and output, or a function whose
# tests only a command of the user's can run.
Harness = Literal["function", "stdio", "external"]
# How a reply's answer was found: in the form that agents are asked for, in another, or not at all.
Reading = Literal["strict", "fallback", "unreadable"]
# Joins answers that are each right. A field for them would change the keys of stored calls.
OR = "\nor: "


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
        """All that an agent sees of the task."""
        options = (f"({ascii_uppercase[i]}) {text}" for i, text in enumerate(self.choices))
        return "\n".join([self.question, *options])


@dataclass(frozen=True)
class Grade:
    extracted: str | None  # None where the reply gives no answer
    correct: bool
    answer_class: str  # equal for replies that mean the same; for programs, the test outcome
    reading: Reading = "strict"
    score: float | None = None  # a user's grader's, where it lies between 0 and 1


def describe_task(task: Task) -> str:
    """A task as it was understood, for its author to check before any call is paid for."""
    shown = task.statement.rstrip()
    if len(shown) > 900:
        shown = f"{shown[:400]} …\n… {shown[-400:]}"
    gold = f"Right answer: {' or '.join(task.answers)}" if task.answer else "No answer is given."
    if task.kind == "code":
        gold = f"Graded by tests of {task.entry_point or 'its output'}."
    return f"Task {task.id} ({task.kind}):\n" + textwrap.indent(f"{shown}\n{gold}", "  ")

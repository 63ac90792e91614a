"""A task, and the verdict on a reply to it."""

from dataclasses import dataclass
from string import ascii_uppercase
from typing import Literal

Kind = Literal["number", "choice", "code", "text"]
Domain = Literal["maths", "knowledge", "code"]


@dataclass(frozen=True)
class Task:
    id: str
    kind: Kind
    domain: Domain  # picks the role pool: AQuA is multiple choice, yet maths
    question: str  # for code, the prompt that the program completes
    answer: str = ""  # a number, a letter, a text or, for code, a reference solution if known
    choices: tuple[str, ...] = ()
    test: str = ""
    entry_point: str = ""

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

"""Runs teams and grades their answers."""

from dataclasses import dataclass

from e2cam.llm.calls import Sampling
from e2cam.llm.client import LLM
from e2cam.runtime.executor import Run, Trace, execute
from e2cam.tasks.grading import Grader


@dataclass(frozen=True)
class Outcome:
    """One graded run, as labels and evaluation records store it."""

    answer: str | None
    answer_class: str
    correct: bool
    tokens: int
    cut_off: int


@dataclass(frozen=True)
class Runner:
    llm: LLM
    sampling: Sampling
    grader: Grader

    async def run(self, run: Run) -> tuple[Outcome, Trace]:
        trace = await execute(run, self.llm, self.sampling)
        grade = await self.grader.grade(run.task, trace.answer)
        outcome = Outcome(
            grade.extracted, grade.answer_class, grade.correct, trace.tokens, trace.cut_off
        )
        return outcome, trace

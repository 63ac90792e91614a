"""Runs teams and grades their answers."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from e2cam.llm.calls import Sampling
from e2cam.llm.client import LLM
from e2cam.runtime.executor import Run, Trace, execute
from e2cam.tasks.grading.grader import Grader

DEFAULT_BACKEND = "default"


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
    others: Mapping[str, "Runner"] = field(default_factory=dict)  # named back ends

    def on(self, backend: str) -> "Runner":
        return self if backend == DEFAULT_BACKEND else self.others[backend]

    def at_temperature(self, temperature: float) -> "Runner":
        others = {name: other.at_temperature(temperature) for name, other in self.others.items()}
        sampling = replace(self.sampling, temperature=temperature)
        return replace(self, sampling=sampling, others=others)

    async def run(self, run: Run) -> tuple[Outcome, Trace]:
        trace = await execute(run, self.llm, self.sampling)
        grade = await self.grader.grade(run.task, trace.answer)
        outcome = Outcome(
            grade.extracted, grade.answer_class, grade.correct, trace.tokens, trace.cut_off
        )
        return outcome, trace

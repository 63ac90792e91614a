"""The user's own grader, and their own test of whether two answers mean the same."""

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass

from e2cam.errors import E2camError
from e2cam.graph.function import Function, versioned
from e2cam.llm.calls import Reply
from e2cam.llm.client import LLM
from e2cam.runtime.functions import function_request
from e2cam.tasks.grading.answers import extract_answer
from e2cam.tasks.grading.grader import NO_ANSWER, Grader
from e2cam.tasks.sandbox.sandbox import Isolation
from e2cam.tasks.task import Grade, Task

GraderFunction = Function | Callable[[Task, str], bool | Awaitable[bool]]
SameAnswer = Function | Callable[[Task, str, str], bool | Awaitable[bool]]
_CORRECT = "<correct>"


@dataclass(frozen=True)
class Judges:
    grader: Function | None
    same_answer: Function | None

    @classmethod
    def of(cls, *functions: GraderFunction | SameAnswer | None) -> "Judges":
        return cls(*(None if function is None else versioned(function) for function in functions))

    @property
    def names(self) -> dict[str, str]:
        return {key: str(function) for key, function in vars(self).items() if function}


class OwnGrader(Grader):
    """Verdicts are stored like calls, so a noisy judge still gives one reply one grade."""

    def __init__(self, judges: Judges, functions: LLM, sandbox: Isolation) -> None:
        super().__init__(sandbox)
        self._judges, self._functions = judges, functions

    def check(self, tasks: Iterable[Task]) -> None:
        if not self._judges.grader:
            super().check(tasks)

    async def grade(self, task: Task, reply: str) -> Grade:
        if self._judges.grader:
            correct = await self._ask(self._judges.grader, task, reply)
            if (answer := extract_answer(task, reply)) is None:
                return Grade(reply.strip(), True, _CORRECT) if correct else NO_ANSWER
            return Grade(answer, correct, _CORRECT if correct else answer)
        grade = await super().grade(task, reply)
        if grade.correct or grade.extracted is None or not self.compares(task):
            return grade
        if await self.same(task, grade.extracted, task.answer):
            return Grade(grade.extracted, True, grade.answer_class)
        return grade

    def compares(self, task: Task) -> bool:
        return self._judges.same_answer is not None and task.kind == "text"

    async def same(self, task: Task, first: str, second: str) -> bool:
        assert self._judges.same_answer
        return await self._ask(self._judges.same_answer, task, first, second)

    async def _ask(self, judge: Function, *arguments: object) -> bool:
        reply = await self._functions.complete(function_request(judge, arguments, _read_verdict))
        return reply.text == str(True)


def _read_verdict(judge: Function, result: object) -> Reply:
    # numpy's and torch's comparisons give their own scalars.
    verdict = (
        result.item()
        if getattr(result, "shape", None) == () and hasattr(result, "item")
        else result
    )
    if not isinstance(verdict, bool):
        raise E2camError(
            f"The function {judge.name} returned {result!r:.80}. Return True or False: compare a "
            "score with your threshold."
        )
    return Reply(str(verdict), "stop", 0, 0)

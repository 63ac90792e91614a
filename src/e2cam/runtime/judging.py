"""The user's own grader, and their own test of whether two answers mean the same."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from e2cam.errors import E2camError
from e2cam.graph.function import Function
from e2cam.llm.calls import Completion
from e2cam.llm.client import LLM
from e2cam.runtime.functions import check_function, function_request
from e2cam.tasks.grading.answers import extract_answer
from e2cam.tasks.grading.grader import NO_ANSWER, Grader
from e2cam.tasks.sandbox.sandbox import Isolation
from e2cam.tasks.task import Outcome, Task

GraderFunction = Function | Callable[[Task, str], float | Awaitable[float]]
SameAnswer = Function | Callable[[Task, str, str], bool | Awaitable[bool]]
_CORRECT = "<correct>"


class JudgedGrader(Grader):
    """Verdicts are stored like calls, so a noisy judge still gives one reply one grade."""

    verdicts: LLM  # set once the call store is open

    def __init__(
        self,
        grader: Function | None,
        same_answer: Function | None,
        sandbox: Isolation,
        command: str | Sequence[str] | None,
    ) -> None:
        super().__init__(sandbox, command=command)
        check_function(grader, "task", "reply")
        check_function(same_answer, "task", "first", "second")
        self._grader, self._same_answer = grader, same_answer

    def check(self, tasks: Iterable[Task]) -> None:
        if not self._grader:
            super().check(task for task in tasks if not self.compares(task))

    def needs_reference(self, task: Task) -> bool:
        return task.lacks_answer and not self._grader

    async def grade(self, task: Task, reply: str, reference: str | None = None) -> Outcome:
        if self._grader:
            verdict = await self._ask(self._grader, task, reply)
            correct, score = verdict >= 0.5, None if verdict in (0, 1) else verdict
            if (answer := extract_answer(task, reply)) is None and not correct:
                return replace(NO_ANSWER, score=score)
            answer = answer or reply.strip()
            return Outcome(answer, _CORRECT if correct else answer, correct, score=score)
        grade = await super().grade(task, reply, reference)
        if grade.correct or grade.answer is None or not self.compares(task):
            return grade
        is_same = await self.same(task, grade.answer, reference or task.answer)
        return replace(grade, correct=is_same)

    def asks_judge(self, task: Task) -> bool:
        return bool(self._grader) or self.compares(task)

    def compares(self, task: Task) -> bool:
        return self._same_answer is not None and task.kind in ("text", "span", "open")

    async def same(self, task: Task, first: str, second: str) -> bool:
        assert self._same_answer
        return await self._ask(self._same_answer, task, first, second) >= 0.5

    async def _ask(self, judge: Function, *arguments: object) -> float:
        reply = await self.verdicts.complete(function_request(judge, arguments, _read_verdict))
        return float({"True": "1", "False": "0"}.get(reply.text, reply.text))


def _read_verdict(judge: Function, result: Any) -> Completion:
    verdict = result.item() if getattr(result, "shape", None) == () else result  # numpy or torch
    if not (isinstance(verdict, int | float) and 0 <= verdict <= 1):
        raise E2camError(
            f"The function {judge.name} returned {result!r:.80}. Return True or False, or a score "
            "from 0 to 1."
        )
    return Completion(str(verdict), "stop", 0, 0)

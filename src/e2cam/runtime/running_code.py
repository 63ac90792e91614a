"""An agent or a stage that runs code, and reads the result. Hidden tests take no part."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from e2cam.hashing import derive_seed
from e2cam.llm.calls import ChatMessage, Completion, Request
from e2cam.runtime.examples import examples_of, first_fault
from e2cam.tasks.grading.answers import extract_answer
from e2cam.tasks.grading.grader import Grader
from e2cam.tasks.task import Task

# A report is one line of comment, so it cannot change the program in a reply that it follows.
REPORT_PREFIX = "\n\n# Result of running the code: "
_AGAIN = "Mend it, and reply again in full."


@dataclass(frozen=True)
class Report:
    text: str = ""  # to append to a message; empty where nothing ran
    failed: bool = False


async def run_examples(task: Task, grader: Grader | None, text: str) -> Report:
    """Of the program in `text`, if it has one. A dry run has no grader, and counts the worst."""
    if task.harness not in ("function", "stdio"):
        return Report()
    if grader is None:
        return Report(REPORT_PREFIX, failed=True)
    if (program := extract_answer(task, text)) is None:
        return Report()
    if fault := await grader.in_sandbox(partial(first_fault, task, program)):
        return Report(REPORT_PREFIX + fault, failed=True)
    count = len(examples_of(task))
    return Report(
        REPORT_PREFIX + (f"{count} example(s) passed." if count else "no example to try.")
    )


async def complete_running_code(
    request: Request,
    complete: Callable[[Request], Awaitable[Completion]],
    run: Callable[[str], Awaitable[Report]],
    turns: int,
    heard: Sequence[str] = (),
    code_in: Callable[[str], str] = str,
) -> tuple[Completion, Report]:
    """The last reply, with the tokens of all, and the report on its code.

    The request first gets the report on the last program in `heard`. Then, up to `turns` times, a
    reply whose code fails is shown the result and asked for again.
    """
    *messages, last = request.messages
    for text in reversed(heard):
        if (report := await run(text)).text:
            last = replace(last, content=last.content + report.text)
            break
    messages, seed, replies = [*messages, last], request.seed, []
    for turn in range(turns + 1):
        reply = await complete(replace(request, messages=tuple(messages), seed=seed))
        replies.append(reply)
        if not (report := await run(code_in(reply.text))).failed:
            break
        feedback = f"{report.text.lstrip()}\n{_AGAIN}"
        messages += [ChatMessage("assistant", reply.text), ChatMessage("user", feedback)]
        seed = derive_seed(request.seed, turn)
    return at_cost_of(reply, replies), report


def at_cost_of(reply: Completion, replies: Sequence[Completion]) -> Completion:
    """One turn's reply, where the turn took several calls."""
    if not all(r.is_counted for r in replies):
        replies = []  # a part of the cost would pass for the whole
    return replace(
        reply,
        prompt_tokens=sum(r.prompt_tokens for r in replies),
        completion_tokens=sum(r.completion_tokens for r in replies),
        cached_tokens=sum(r.cached_tokens for r in replies),
    )

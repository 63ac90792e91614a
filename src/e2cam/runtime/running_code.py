"""An agent or a stage that runs code on its problem's own examples, and never on hidden tests."""

import ast
import re
import sys
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from e2cam.hashing import derive_seed
from e2cam.llm.calls import ChatMessage, Completion, Request
from e2cam.tasks.datasets.codecontests import stated_tolerance
from e2cam.tasks.grading.answers import extract_answer
from e2cam.tasks.grading.grader import Grader
from e2cam.tasks.grading.harness import PASSED, verdict_on_function
from e2cam.tasks.grading.programs import parse
from e2cam.tasks.grading.stdio import run_stdio_test
from e2cam.tasks.sandbox.sandbox import Sandbox
from e2cam.tasks.task import Task

# A report is one line of comment, so it cannot change the program in a reply that it follows.
REPORT_PREFIX = "\n\n# Result of running the code: "
_AGAIN = "Mend it, and reply again in full."
_GIVES = r"\s*(?:\n|={1,3}>?|->|➞|(?:#|should)? ?(?:returns?|=>))\s*"
_TRANSCRIPT = re.compile(
    r"^Input:?\s*\n(.*?)\s*^Output:?\s*\n(.*?)(?=\n\n|\Z)", re.DOTALL | re.MULTILINE
)
_ADDRESS = re.compile(r" at 0x[0-9a-f]+")  # it would change the next call's key at every run
_SHOWN = 300  # characters of a value or a message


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


def examples_of(task: Task) -> list[str] | list[tuple[str, str]]:
    """Expressions that must be true or, for a whole program, pairs of input and output."""
    if task.entry_point:
        return list(dict.fromkeys(_expressions(task.statement, task.entry_point)))
    return _TRANSCRIPT.findall(re.split(r"(?m)^Examples?:?$", task.statement + "\nExample")[1])


def first_fault(task: Task, program: str, sandbox: Sandbox) -> str:
    """One line, or none if all pass. With no example, a function still has to load."""
    for example in examples_of(task) or ([task.entry_point] if task.entry_point else []):
        if isinstance(example, str):
            visible = replace(task, test=_assertion(example))
            outcome, message = verdict_on_function(sandbox, visible, program)
            outcome = "is false" if outcome.startswith("failed") else outcome
            fault = "" if outcome == PASSED else f"`{example}` {outcome}. {message:.{_SHOWN}}"
        else:
            given, wanted = example
            tolerance = stated_tolerance(task.statement)
            how, run = run_stdio_test(sandbox, program, f"{given}\n", wanted, tolerance)
            seen = run.stderr.strip().rpartition("\n")[2] if run.exit_code else run.stdout
            fault = f"{how} on {given!r}: {seen[:_SHOWN]!r} in place of {wanted!r}" if how else ""
        if fault:
            return re.sub(r"[\r\n\0]|```", " ", _ADDRESS.sub("", fault)).strip()
    return ""


def _expressions(statement: str, name: str) -> Iterator[str]:
    """Assertions, doctests, and lines like `f(1) => 2`."""
    for line in re.findall(rf"(?m)^\s*assert (.*\b{re.escape(name)}\b.*)", statement):
        if (tree := parse(f"assert {line}")) and isinstance(tree.body[0], ast.Assert):
            yield ast.unparse(tree.body[0].test)
    for call, value in re.findall(rf"\b({re.escape(name)} ?\(.*?\)){_GIVES}(?=(.+))", statement):
        values = (value.rstrip(" .,"), value.capitalize())
        wanted = next((v for v in values if _is_literal(v)), None)
        if wanted and _is_literal(f"[{call.partition('(')[2][:-1]}]"):
            yield ast.unparse(_expression(f"{call} == ({wanted}\n)"))


def _expression(text: str) -> ast.expr:
    match parse(text.strip()):
        case ast.Module([ast.Expr(value)]):
            return value
    raise SyntaxError(text)


def _is_literal(text: str) -> bool:
    try:
        ast.literal_eval(_expression(text))
    except (SyntaxError, ValueError, TypeError):
        return False
    return True


def _assertion(example: str) -> str:
    tree = _expression(example)
    modules = sys.stdlib_module_names.intersection(re.findall(r"(\w+)\.\w+\(", example))
    lines = [f"import {name}" for name in sorted(modules)]
    if isinstance(tree, ast.Compare):
        lines.append(f"got = {ast.unparse(tree.left)}")
        tree.left = ast.Name("got")
        return "\n".join([*lines, f"assert {ast.unparse(tree)}, f'It gave {{got!r}}.'"])
    return "\n".join([*lines, f"assert {example}"])

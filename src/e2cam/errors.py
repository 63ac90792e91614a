"""Errors that are shown to the user as one message, with no traceback."""

from collections.abc import Iterable
from difflib import get_close_matches

from pydantic import ValidationError


class E2camError(Exception):
    """Stops the command. The message names the cause and the fix."""


class TasksFailedError(E2camError):
    """The job ran to its end and wrote its results, but some tasks failed."""


def suggest(wrong: str, valid: Iterable[str]) -> str:
    """A sentence that offers the nearest valid value, or else lists them."""
    options = list(valid)
    same_letters = [option for option in options if option.casefold() == wrong.casefold()]
    if nearest := same_letters or get_close_matches(wrong, options, n=1):
        return f"Did you mean {nearest[0]!r}?"
    more = ", …" if len(options) > 20 else "."
    return f"Choose from: {', '.join(options[:20])}{more}"


def describe_invalid(error: ValidationError) -> str:
    """Pydantic's first findings on one line, each after the key that it concerns."""
    findings = []
    for finding in error.errors()[:3]:
        key = ".".join(str(part) for part in finding["loc"])
        text = finding["msg"].removeprefix("Value error, ")
        if isinstance(finding["input"], str | int | float):
            text += f" (got {str(finding['input'])[:60]!r})"
        findings.append(f"{key}: {text}" if key else text)
    return "; ".join(findings)

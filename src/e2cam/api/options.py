"""Settings that arrive as a dict, under the keys that the commands use."""

from collections.abc import Mapping
from inspect import signature
from typing import TypeVar

from pydantic import TypeAdapter, ValidationError

from e2cam.errors import E2camError, describe_invalid, suggest

Options = Mapping[str, object] | None
_T = TypeVar("_T")


def checked(kind: type[_T], options: Options, argument: str) -> _T:
    known = signature(kind).parameters
    if not isinstance(options, Mapping | None):
        raise E2camError(f"{argument} must be a dict, with any of the keys {', '.join(known)}.")
    for key in options or ():
        if key not in known:
            raise E2camError(f"{argument} has no key {key!r}. {suggest(str(key), known)}")
    try:
        return TypeAdapter(kind).validate_python(dict(options or {}))
    except ValidationError as error:
        raise E2camError(f"Bad {argument}. {describe_invalid(error)}") from error


def at_least(least: int, **numbers: int) -> None:
    for name, number in numbers.items():
        if not (isinstance(number, int) and number >= least):
            raise E2camError(f"{name} must be a whole number from {least} up, not {number!r}.")

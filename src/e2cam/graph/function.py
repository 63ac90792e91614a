"""A user's Python function, under a name and a version that stand for it in stored files."""

import dis
import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from numbers import Number
from pathlib import PurePath
from re import Pattern
from types import CodeType, FunctionType, ModuleType, NoneType
from typing import Any

from e2cam.errors import E2camError
from e2cam.hashing import digest

_PLAIN = (str, bytes, Number, NoneType, PurePath, Pattern)


@dataclass(frozen=True)
class Function:
    """Results are stored under `name@version`. One that was read from a file has no `call`."""

    name: str
    version: str
    call: Callable[..., Any] | None = field(default=None, compare=False, repr=False)

    def __str__(self) -> str:
        return f"{self.name}@{self.version}"

    @classmethod
    def parse(cls, text: str) -> "Function":
        name, _, version = text.partition("@")
        if not (name and version):
            raise E2camError(f"{text!r} does not name a function. Write name@version.")
        return cls(name, version)


AnyFunction = Function | Callable[..., Any]


def versioned(function: AnyFunction, version: str | int | None = None) -> Function:
    """Name a function's version yourself. Without one, the version is a digest of its source."""
    if isinstance(function, Function):
        return function if version is None else Function(function.name, str(version), function.call)
    if not callable(function):
        raise E2camError(f"Expected a function, and got {function!r:.60}.")
    inner = function.func if isinstance(function, partial) else function
    name = getattr(inner, "__name__", type(inner).__name__).replace("@", "")
    if version not in (None, ""):
        return Function(name, str(version), function)
    try:
        return Function(name, digest(_described(function))[:12], function)
    except TypeError as error:
        raise E2camError(
            f"e2cam cannot tell when {name} changes, and would mix its old and new results: "
            f'{error}. Give it as e2cam.versioned({name}, "1"), and raise that with each change.'
        ) from None


def _described(value: object, seen: frozenset[int] = frozenset(), lenient: bool = False) -> object:
    """All that decides what a function does, as JSON. TypeError where that cannot be known."""
    if isinstance(value, _PLAIN):
        return [repr(value.pattern), value.flags] if isinstance(value, Pattern) else repr(value)
    if id(value) in seen:
        return "itself"
    inside = partial(_described, seen=seen | {id(value)}, lenient=lenient)
    match value:
        case list() | tuple():
            return list(map(inside, value))
        case dict():
            return list(map(inside, value.items()))
        case set() | frozenset():
            return sorted(map(inside, value), key=str)
        case partial():
            return inside([value.func, value.args, value.keywords])
        case ModuleType() | type():
            return value.__name__
        case FunctionType():
            return _source_and_data(value, seen | {id(value)}, lenient)
    if lenient:
        return None
    raise TypeError(f"it depends on an object of type {type(value).__name__}")


def _source_and_data(function: FunctionType, seen: frozenset[int], lenient: bool) -> object:
    """Among its globals, libraries and objects such as clients are passed over."""
    code, module = function.__code__, function.__globals__
    try:
        source = inspect.getsource(code)
        held = [cell.cell_contents for cell in function.__closure__ or ()]
    except (OSError, ValueError):
        if lenient:
            return None
        raise TypeError("its source or one of its variables is not available") from None
    # Two lambdas on one line share their source, but not their columns.
    places = code.co_positions() if code.co_name == "<lambda>" else ()
    column = max((place[2] or 0 for place in places), default=0)
    read = (module[name] for name in sorted(module.keys() & _globals_read(code)))
    read = (inspect.unwrap(value) if callable(value) else value for value in read)
    own = [v for v in read if not isinstance(v, FunctionType) or v.__globals__ is module]
    held += [function.__defaults__, function.__kwdefaults__]
    return [source, column, _described(held, seen, lenient), _described(own, seen, lenient=True)]


def _globals_read(code: CodeType) -> Iterator[str]:
    yield from (op.argval for op in dis.get_instructions(code) if op.opname == "LOAD_GLOBAL")
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _globals_read(constant)

"""A user's Python function, under a name and a version that stand for it in stored files."""

import dis
import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, is_dataclass
from enum import Enum
from functools import partial
from numbers import Number
from pathlib import PurePath
from re import Pattern
from types import CodeType, EllipsisType, FunctionType, MethodType, ModuleType, NoneType
from typing import Any

from e2cam.errors import E2camError
from e2cam.hashing import digest

_PLAIN = (str, bytes, Number, NoneType, EllipsisType, PurePath, Enum)
_Seen = dict[int, tuple[int, object]]  # by id: its place, and itself, so that no id is reused


@dataclass(frozen=True)
class Function:
    """Results are stored under `name@version`. One that was read from a file has no `call`."""

    name: str
    version: str
    call: Callable[..., Any] | None = field(default=None, compare=False, repr=False)
    is_digest: bool = field(default=False, compare=False, repr=False)  # of `call`, as it was then

    def __str__(self) -> str:
        return f"{self.name}@{self.version}"

    @classmethod
    def parse(cls, text: str) -> "Function":
        name, _, version = text.partition("@")
        if not (name and version):
            raise E2camError(f"{text!r} does not name a function. Write name@version.")
        return cls(name, version)

    def refuse_if_changed(self) -> None:
        """In a notebook, a helper or a setting is often redefined under a team that exists."""
        if self.is_digest and self.call and versioned(self.call) != self:
            raise E2camError(
                f"What {self.name} calls or reads has changed since its agent was made, and its "
                "old and new results would mix. Make the agent and the team again. If it still "
                f'behaves alike, give it as e2cam.versioned({self.name}, "1").'
            )


AnyFunction = Function | Callable[..., Any]


def versioned(function: AnyFunction, version: str | int | None = None) -> Function:
    """Name a function's version yourself. Without one, the version is a digest of its code."""
    own_version = "" if version is None else str(version).strip()
    if isinstance(function, Function):
        return Function(function.name, own_version, function.call) if own_version else function
    if not callable(function):
        raise E2camError(f"Expected a function, and got {function!r:.60}.")
    inner = function.func if isinstance(function, partial) else function
    qualified = getattr(inner, "__qualname__", type(inner).__qualname__)
    name = qualified.rpartition("<locals>.")[2].replace("@", "")
    is_lambda = name.endswith("<lambda>")
    if own_version and is_lambda:
        raise E2camError("All lambdas share one name, and would share results. Write it with def.")
    if own_version:
        return Function(name, own_version, function)
    try:
        return Function(name, digest(_described(function, {}))[:12], function, is_digest=True)
    except TypeError as error:
        fix = "Write it with def, give it" if is_lambda else "Give it"
        raise E2camError(
            f"e2cam cannot tell when {name} changes, and would mix its old and new results: "
            f'{error}. {fix} as e2cam.versioned(function, "1"), and raise that with each change.'
        ) from None


def _described(value: object, seen: _Seen, home: str = "") -> object:
    """All that decides what a function does, as JSON. TypeError where that cannot be known.

    Among the globals of the module `home`, libraries and objects such as clients are passed over.
    """
    if isinstance(value, _PLAIN):
        return repr(value)
    if id(value) in seen:
        return seen[id(value)][0]
    if not isinstance(value, tuple | frozenset | CodeType):  # whose sharing is by chance
        seen[id(value)] = len(seen), value
    inside = partial(_described, seen=seen, home=home)
    match value:
        case Pattern():
            return [repr(value.pattern), value.flags]
        case list() | tuple():
            return list(map(inside, value))
        case dict():
            return list(map(inside, value.items()))
        case set() | frozenset():
            return sorted(map(inside, value), key=str)
        case partial():
            return inside([value.func, value.args, value.keywords])
        case CodeType():  # not its source, which may have been edited since it was loaded
            names = value.co_names, value.co_varnames, value.co_freevars
            return inside([value.co_code, value.co_exceptiontable, value.co_consts, names])
        case FunctionType():
            return _code_and_data(value, seen, home)
        case staticmethod() | classmethod():
            return inside(value.__func__)
        case property():
            return inside(value.fget)
        case type() if value.__module__ == home:
            members = {k: v for k, v in vars(value).items() if callable(v) or k[:2] != "__"}
            return inside([value.__name__, value.__bases__, members])
        case ModuleType() | type():
            return value.__name__
    if not home:
        raise TypeError(f"it depends on an object of type {type(value).__name__}")
    if isinstance(value, MethodType):
        return inside(value.__self__)
    if callable(value) and (wrapped := inspect.unwrap(value)) is not value:  # as by lru_cache
        return inside(wrapped)
    if type(value).__module__ == home or is_dataclass(value):
        return inside([type(value), getattr(value, "__dict__", None)])
    return None


def _code_and_data(function: FunctionType, seen: _Seen, home: str) -> object:
    code, module = function.__code__, function.__globals__
    own_home = module.get("__name__", "builtins")
    if home and home != own_home:  # a library's, though it may decorate one of the user's
        return _described(getattr(function, "__wrapped__", function.__name__), seen, home)
    try:
        held = [cell.cell_contents for cell in function.__closure__ or ()]
    except ValueError:
        if not home:
            raise TypeError("one of its variables has no value yet") from None
        held = []
    held += [code, function.__defaults__, function.__kwdefaults__]
    read = [module[name] for name in sorted(module.keys() & _globals_read(code))]
    return [_described(held, seen, home), _described(read, seen, own_home)]


def _globals_read(code: CodeType) -> Iterator[str]:
    yield from (op.argval for op in dis.get_instructions(code) if op.opname == "LOAD_GLOBAL")
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _globals_read(constant)

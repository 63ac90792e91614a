"""The script that the harness runs in two sandboxes: one has the program, and one its tests.

Each reaches the other's objects through a link that carries only JSON. So the program can neither
read its tests nor write their verdict, and no object of its own decides a comparison with their
data. This script can import nothing from e2cam.
"""

import builtins
import json
import operator
import os
import random
import sys
from collections.abc import Callable, MappingView
from types import CodeType, FrameType, ModuleType, TracebackType

READY = "ready\n"  # a failure before this is written is not the program's
TYPE_CHECKING = False  # typing is slow to import
if TYPE_CHECKING:
    from typing import Any, NoReturn

# The classes that cross as copies, each with the arguments that build an instance again.
_COPIED: "dict[str, Callable[[Any], Any]]" = {
    "builtins.bytes": lambda value: [value.decode("latin-1"), "latin-1"],
    "builtins.bytearray": lambda value: [bytes(value)],
    "builtins.int": lambda value: [hex(value), 16],  # JSON refuses very long ones
    "builtins.complex": lambda value: [value.real, value.imag],
    "builtins.range": lambda value: [value.start, value.stop, value.step],
    "builtins.slice": lambda value: [value.start, value.stop, value.step],
    "builtins.dict": lambda value: [list(value.items())],
    "collections.deque": lambda value: [list(value), value.maxlen],
    "collections.defaultdict": lambda value: [value.default_factory, dict(value)],
    **{f"builtins.{name}": lambda value: [list(value)] for name in ("tuple", "set", "frozenset")},
    **{f"collections.{name}": lambda value: [dict(value)] for name in ("Counter", "OrderedDict")},
    **{name: lambda value: [str(value)] for name in ("decimal.Decimal", "fractions.Fraction")},
    **{
        f"datetime.{name}": lambda value: value.__reduce__()[1]
        for name in ("date", "time", "datetime", "timedelta", "timezone")
    },
}
_PLAIN: "tuple[Any, ...]" = (int, float, str, tuple, list, dict, set, frozenset)
_OPERATORS = ["eq", "ne", "lt", "le", "gt", "ge", "add", "sub", "mul", "truediv", "mod", "matmul"]
_FORWARDED: "dict[str, Callable[..., Any]]" = {
    **{f.__name__: f for f in (bool, len, iter, next, str, repr, int, float, hash, abs)},
    **{name: getattr(operator, name) for name in ("getitem", "setitem", "delitem", "index")},
    "instancecheck": lambda kind, value: isinstance(value, kind),
    "getattr": lambda value, name: getattr(value, _public(name)),
    "setattr": lambda value, name, new: setattr(value, _public(name), new),
}


def _public(name: str) -> str:
    if name.startswith("__") and name not in ("__name__", "__doc__"):
        raise AttributeError(name)
    return name


def _class_named(name: str) -> type:
    module, _, short = name.partition(".")
    found = getattr(__import__(module), short) if name in _COPIED else getattr(builtins, short)
    assert isinstance(found, type)
    return found


class Remote:
    """An object of the other side. `plain` is its data, if it derives from a built-in type."""

    _link: "Link"
    _plain: object

    def __init__(self, link: "Link", number: int, plain: object) -> None:
        vars(self).update(_link=link, _number=number, _plain=plain)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return Remote if self._plain is None else type(self._plain)

    def __call__(self, *arguments: object, **named: object) -> object:
        return self._link.ask("call", self, named, *arguments)


def _forward(name: str) -> "Callable[..., Any]":
    return lambda self, *arguments: self._link.ask(name, self, *arguments)


def _operate(name: str, is_reflected: bool) -> "Callable[..., Any]":
    def apply(self: "Any", other: object) -> object:
        if type(other) is Remote:
            return self._link.ask(name, self, other)
        if self._plain is None:
            return NotImplemented
        operands = (other, self._plain) if is_reflected else (self._plain, other)
        return getattr(operator, name)(*operands)

    return apply


for _name in _OPERATORS:
    setattr(Remote, f"__{_name}__", _operate(_name, is_reflected=False))
    setattr(Remote, f"__r{_name}__", _operate(_name, is_reflected=True))
for _name in _FORWARDED:
    setattr(Remote, f"__{_name}__", _forward(_name))
_OPERATIONS = _FORWARDED | {name: getattr(operator, name) for name in _OPERATORS}
_OPERATIONS["call"] = lambda function, named, *arguments: function(*arguments, **named)


class Link:
    """Takes over standard input, which leads to the other side."""

    def __init__(self, lost: "Callable[[], NoReturn]", first: object = None) -> None:
        self._lost, self._file = lost, os.fdopen(os.dup(0), "rb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        self._own, self._numbers = [first], {id(first): 0}
        self._theirs: dict[object, object] = {}

    def ask(self, operation: str, *arguments: object) -> object:
        self._send(operation, *map(self._pack, arguments))
        has_raised, result, changed, same = self.serve()
        for place, new in changed:
            _refill(arguments[place], new)
        if has_raised:
            raise result[0](*result[1])
        return result if same is None else arguments[same]

    def serve(self) -> "Any":
        """Answers the other side's questions, until it answers ours."""
        while True:
            try:
                operation, *packed = json.loads(self._file.readline())
                arguments = list(map(self._unpack, packed))
            except Exception:
                self._lost()
            if operation == "answer":
                return arguments
            try:
                result = _OPERATIONS[operation](*arguments)
                answer = [False, self._pack(result)]
            except BaseException as error:
                result, answer = error, [True, self._pack([type(error), error.args])]
            copies = (pair for pair in enumerate(arguments) if id(pair[1]) not in self._numbers)
            mutable = [(i, x) for i, x in copies if type(x).__hash__ is None]
            changed = [[i, x] for i, x in mutable if self._pack(x) != packed[i]]
            same = next((i for i, x in mutable if x is result), None)
            self._send("answer", *answer, self._pack(changed), same)

    def _send(self, *message: object) -> None:
        try:
            with open(self._file.fileno(), "wb", closefd=False) as file:
                file.write(json.dumps(message).encode() + b"\n")
        except OSError:
            self._lost()

    def _pack(self, value: "Any") -> object:
        kind = type(value)
        name = f"{kind.__module__}.{kind.__name__}"
        if value is None or kind in (bool, float, str) or (kind is int and abs(value) < 1 << 999):
            return value
        if kind is Remote:
            return ["yours", value._number]
        if kind is list:
            return ["list", *map(self._pack, value)]
        if name in _COPIED:
            return [name, *map(self._pack, _COPIED[name](value))]
        if name == "numpy.ndarray" or (kind.__module__ == "numpy" and hasattr(value, "dtype")):
            return ["array", *map(self._pack, (value.tolist(), value.dtype.str, value.shape))]
        if isinstance(value, type):
            full = f"{value.__module__}.{value.__name__}"
            if full in _COPIED or getattr(builtins, value.__name__, None) is value:
                return ["class", full]
            if issubclass(value, BaseException):
                return ["error", value.__name__, self._pack(value.__bases__)]
        if kind is ModuleType and value.__name__ in {*sys.stdlib_module_names, "numpy"}:
            return ["module", value.__name__]
        if kind in (ModuleType, FrameType, CodeType, TracebackType):
            return None  # these lead to everything else
        if (number := self._numbers.setdefault(id(value), len(self._own))) == len(self._own):
            self._own.append(value)
        plain = next((base(value) for base in _PLAIN if isinstance(value, base)), None)
        if isinstance(value, str):
            plain = str.__str__(value)  # str() of an Enum gives its name
        elif isinstance(value, MappingView) and hasattr(value, "isdisjoint"):
            plain = set(value)  # type: ignore[call-overload]
        return ["mine", number, self._pack(plain)]

    def _unpack(self, packed: object) -> "Any":
        if not isinstance(packed, list):
            return packed
        tag, parts = packed[0], list(map(self._unpack, packed[1:]))
        match tag:
            case "list":
                return parts
            case "yours":
                return self._own[parts[0]]
            case "mine":
                remote = self._theirs.setdefault(parts[0], Remote(self, *parts))
                vars(remote)["_plain"] = parts[1]
                return remote
            case "array":
                return __import__("numpy").array(*parts[:2]).reshape(parts[2])[()]
            case "class":
                return _class_named(parts[0])
            case "error":
                return self._theirs.setdefault(tuple(parts), type(parts[0], parts[1], {}))
            case "module":
                assert parts[0] in {*sys.stdlib_module_names, "numpy"}
                return __import__(parts[0])
        assert tag in _COPIED
        return _class_named(tag)(*parts)


def _refill(old: "Any", new: "Any") -> None:
    """An argument that the other side changed in place."""
    if hasattr(old, "clear"):
        old.clear()
        (old.update if hasattr(old, "update") else old.extend)(new)
    else:
        old[...] = new


def load(prompt: str, program: str, entry_point: str) -> "Callable[[str], object]":
    """Runs the program, and returns a way to look up its names."""
    # Not "__main__", so that the program's own demonstration stays out of the test.
    module = sys.modules["solution"] = ModuleType("solution")
    random.seed(0)
    exec(compile(prompt, "<prompt>", "exec"), names := vars(module))
    names.pop(entry_point, None)
    exec(compile(program, "<solution>", "exec"), names)
    random.seed(0)
    return names.__getitem__


def outcome(look_up: "Any", helpers: str, test: str, entry_point: str) -> str:
    class Fallback(dict[str, object]):
        """The tests may use the program's other names, which cannot hide a built-in."""

        def __missing__(self, name: str) -> object:
            return look_up(name)

    try:
        entry = look_up(entry_point)
    except KeyError:
        return f"{entry_point} is not defined"
    names: dict[str, Any] = {"__name__": "solution", "__builtins__": Fallback(vars(builtins))}
    exec(compile(helpers, "<prompt>", "exec"), names)
    names[entry_point] = entry
    before = names.get("check")
    random.seed(0)
    exec(compile(test, "<test>", "exec"), names)
    if names.get("check") is not before:
        names["check"](entry)
    return "passed"


def describe(error: BaseException) -> str:
    """Its kind, and on the next line its message."""
    trace = error.__traceback__
    while trace and trace.tb_next:
        trace = trace.tb_next
    if isinstance(error, SystemExit):
        return "exited early"
    in_test = trace is not None and trace.tb_frame.f_code.co_filename == "<test>"
    if trace and in_test and isinstance(error, AssertionError):
        return f"failed the assertion on line {trace.tb_lineno}\n{error!s:.999}"
    return f"raised {type(error).__name__}\n{error!s:.999}"


def host_program() -> None:
    link = Link(lambda: os._exit(0), load)  # without waiting for the program's threads
    os.write(1, READY.encode())
    link.serve()


def run_tests(
    prompt: str, program: str, helpers: str, test: str, entry_point: str, is_apart: bool
) -> None:
    def end(verdict: str) -> "NoReturn":
        os.write(channel, verdict.encode(errors="replace"))
        os._exit(0)

    channel, link = os.dup(1), Link(lambda: end("exited early"))
    for stream in (1, 2):  # nothing reads them until the program has ended
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    os.write(channel, READY.encode())
    try:
        look_up = (Remote(link, 0, None) if is_apart else load)(prompt, program, entry_point)
        end(outcome(look_up, helpers, test, entry_point))
    except BaseException as error:
        end(describe(error))

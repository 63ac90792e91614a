"""The script that the harness runs in two sandboxes: one has the program, and one its tests.

Each reaches the other's objects through a link that carries only JSON. So the program can neither
read its tests nor write their verdict, and no object of its own decides a comparison with their
data. The tests' side answers only for objects that a test handed over, such as a callback. This
script can import nothing from e2cam.
"""
# pathlib is slow to import, and every test would wait for it.
# ruff: noqa: PTH103, PTH107, PTH109, PTH110, PTH112, PTH113, PTH118, PTH123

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
    **{f"pathlib.{name}": lambda value: [str(value)] for name in ("PosixPath", "PurePosixPath")},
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
    "getattr": lambda value, name: getattr(value, _public(value, name)),
    "setattr": lambda value, name, new: setattr(value, _public(value, name), new),
    "enter": lambda value: value.__enter__(),
}
_STREAMS = {"stdin": sys, "stdout": sys, "stderr": sys, "input": builtins, "print": builtins}
_FOLDER = os.getcwd()


def _public(value: object, name: str) -> str:
    """A library's private attributes lead to its modules."""
    is_own = getattr(value, "__module__", "solution") in ("solution", "__main__")
    if name.startswith("__" if is_own else "_") and name not in ("__name__", "__doc__"):
        raise AttributeError(name)
    return name


def _class_named(name: str) -> type:
    module, _, short = name.partition(".")
    found = getattr(__import__(module), short) if name in _COPIED else getattr(builtins, short)
    assert isinstance(found, type)
    assert not short.startswith("_")  # __loader__ imports modules
    return found


def _full_name(kind: type) -> str:
    return f"{kind.__module__.partition('._')[0]}.{kind.__name__}"  # not pathlib._local


class Surroundings:
    """What one process would share: scratch files, variables, and streams that a test replaced."""

    def __init__(self, leads: bool) -> None:
        self._leads, self._streams = leads, {n: getattr(_STREAMS[n], n) for n in _STREAMS}
        self._seen = self._look()

    def changes(self) -> "list[Any]":
        old, new = self._seen, self._look()
        self._seen = new
        keys = sorted(key for key in old | new if old.get(key) != new.get(key))
        return [(*key, new.get(key)) for key in keys]

    def follow(self, changes: "list[Any]") -> None:
        for kind, name, new in changes:
            if kind == "file":
                path = os.path.realpath(os.path.join(_FOLDER, name))
                assert path.startswith(_FOLDER + os.sep)
                if os.path.isdir(path):
                    __import__("shutil").rmtree(path)
                if new == "folder":
                    os.makedirs(path)
                elif new is not None:
                    with open(path, "wb") as file:
                        file.write(new)
                elif os.path.exists(path):
                    os.remove(path)
            elif kind == "variable":
                os.environ.pop(name, None) if new is None else os.environ.update({name: new})
            elif kind == "working folder" and not self._leads:
                os.chdir(new)
            elif not self._leads:
                setattr(_STREAMS[name], name, self._streams[name] if new is None else new)
        self._seen = self._look() if changes else self._seen

    def _look(self) -> "dict[tuple[str, str], object]":
        seen: dict[tuple[str, str], object] = {("variable", n): os.environ[n] for n in os.environ}
        for folder, folders, names in os.walk(_FOLDER):
            for path in (os.path.join(folder, name) for name in folders + names):
                if os.path.isdir(path):
                    seen["file", os.path.relpath(path, _FOLDER)] = "folder"
                elif os.path.isfile(path):
                    with open(path, "rb") as file:
                        seen["file", os.path.relpath(path, _FOLDER)] = file.read()
        if self._leads:
            seen["working folder", ""] = os.getcwd()
            for name, usual in self._streams.items():
                if (stream := getattr(_STREAMS[name], name)) is not usual:
                    seen["stream", name] = stream
        return seen


class Remote:
    """An object of the other side. `plain` is its data, if it derives from a built-in type."""

    _link: "SandboxLink"
    _plain: object

    def __init__(self, link: "SandboxLink", number: int, plain: object) -> None:
        vars(self).update(_link=link, _number=number, _plain=plain)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return Remote if self._plain is None else type(self._plain)

    def __call__(self, *arguments: object, **named: object) -> object:
        return self._link.ask("call", self, named, *arguments)

    def __exit__(self, *error: object) -> object:
        return self._link.ask("exit", self, error[0]) and not isinstance(error[1], AssertionError)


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
_OPERATIONS["exit"] = lambda value, kind: value.__exit__(kind, kind and kind(), None)
_OPERATIONS["call"] = lambda function, named, *arguments: function(*arguments, **named)


class SandboxLink:
    """Takes over standard input, which leads to the other side."""

    def __init__(self, lost: "Callable[[], NoReturn]", first: object, shares: bool) -> None:
        self._lost, self._file = lost, os.fdopen(os.dup(0), "rb")
        self._has_tests = first is None
        self._surroundings = Surroundings(leads=self._has_tests) if shares else None
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        self._own, self._numbers = [first], {id(first): 0}
        self._theirs: dict[object, object] = {}

    def ask(self, operation: str, *arguments: object) -> object:
        self._send(operation, *map(self._pack, arguments))
        has_raised, result, changed, same = self.serve()
        for place, new in changed:
            _refill(arguments[place], new)
        if has_raised:
            assert type.__subclasscheck__(BaseException, result[0])
            raise result[0](*result[1])
        return result if same is None else arguments[same]

    def serve(self) -> "Any":
        """Answers the other side's questions, until it answers ours."""
        while True:
            try:
                changes, operation, *packed = json.loads(self._file.readline())
                if self._has_tests and operation != "answer":
                    assert packed[0][0] == "yours"
                arguments = list(map(self._unpack, packed))
                if self._surroundings:
                    self._surroundings.follow(self._unpack(changes))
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
        changes = self._pack(self._surroundings and self._surroundings.changes())
        try:
            with open(self._file.fileno(), "wb", closefd=False) as file:
                file.write(json.dumps([changes, *message]).encode() + b"\n")
        except OSError:
            self._lost()

    def _pack(self, value: "Any") -> object:
        kind = type(value)
        if value is None or kind in (bool, float, str) or (kind is int and abs(value) < 1 << 999):
            return value
        if kind is Remote:
            return ["yours", value._number]
        if kind is list:
            return ["list", *map(self._pack, value)]
        if (name := _full_name(kind)) in _COPIED:
            return [name, *map(self._pack, _COPIED[name](value))]
        if name == "numpy.ndarray" or (kind.__module__ == "numpy" and hasattr(value, "dtype")):
            return ["array", *map(self._pack, (value.tolist(), value.dtype.str, value.shape))]
        if isinstance(value, type):
            if _full_name(value) in _COPIED or getattr(builtins, value.__name__, None) is value:
                return ["class", _full_name(value)]
            if issubclass(value, BaseException):
                return ["error", value.__name__, self._pack(value.__bases__)]
        if kind is ModuleType and self._has_tests:
            return ["module", value.__name__]
        if kind in (FrameType, CodeType, TracebackType):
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
            case "module" if not self._has_tests:
                return __import__(parts[0], fromlist=["_"])
        assert tag in _COPIED
        return _class_named(tag)(*parts)


def _refill(old: "Any", new: "Any") -> None:
    """An argument that the other side changed in place."""
    if hasattr(old, "clear"):
        old.clear()
        (old.update if hasattr(old, "update") else old.extend)(new)
    else:
        old[...] = new


def load(prompt: str, program: str, entry_point: str) -> ModuleType:
    # Not "__main__", so that the program's own demonstration stays out of the test.
    module = sys.modules["solution"] = ModuleType("solution")
    random.seed(0)
    exec(compile(prompt, "<prompt>", "exec"), names := vars(module))
    names.pop(entry_point, None)
    exec(compile(program, "<solution>", "exec"), names)
    random.seed(0)
    return module


def outcome(solution: "Any", entry_point: str, helpers: str, test: str, uncalled: str) -> str:
    class Fallback(dict[str, object]):
        """The tests may use the program's other names, which cannot hide a built-in."""

        def __missing__(self, name: str) -> object:
            if (found := getattr(solution, name, self)) is self:
                raise KeyError(name)
            return found

    if not hasattr(solution, entry_point):
        return f"{entry_point} is not defined"
    sys.modules["solution"], sys.modules["__main__"] = solution, (main := ModuleType("__main__"))
    (names := vars(main))["__builtins__"] = Fallback(vars(builtins))
    exec(compile(helpers, "<prompt>", "exec"), names)
    entry = names[entry_point] = getattr(solution, entry_point)
    if unittest := "unittest" in test and __import__("unittest"):
        vars(unittest)["main"] = lambda *_, **__: None  # it would exit, or only print a failure
    before = names.get("check")
    random.seed(0)
    try:
        exec(compile(test, "<test>", "exec"), names)
    except SystemExit as error:
        if error.code or not _line_in_test(error):
            raise
    if names.get("check") is not before:
        names["check"](entry)
    exec(uncalled, names)
    if unittest:
        cases = unittest.defaultTestLoader.loadTestsFromModule(main)
        result = cases.run(unittest.TestResult())
        for case, _ in result.failures + result.errors:
            return f"failed {case.id().partition('.')[2].partition(' ')[0]}"
    return "passed"


def describe(error: BaseException) -> str:
    """Its kind, and on the next line its message."""
    if isinstance(error, SystemExit):
        return "exited early"
    if isinstance(error, AssertionError) and (line := _line_in_test(error)):
        return f"failed the assertion on line {line}\n{error!s:.999}"
    return f"raised {type(error).__name__}\n{error!s:.999}"


def _line_in_test(error: BaseException) -> int | None:
    """None unless the test itself raised it."""
    trace = error.__traceback__
    while trace and trace.tb_next:
        trace = trace.tb_next
    return trace.tb_lineno if trace and trace.tb_frame.f_code.co_filename == "<test>" else None


def host_program(shares: bool) -> None:
    link = SandboxLink(
        lambda: os._exit(0), load, shares
    )  # without waiting for the program's threads
    os.write(1, READY.encode())
    link.serve()


def run_tests(
    shares: bool, is_apart: bool, prompt: str, program: str, entry_point: str, *tests: str
) -> None:
    def end(verdict: str) -> "NoReturn":
        os.write(channel, verdict.encode(errors="replace"))
        os._exit(0)

    channel, link = os.dup(1), SandboxLink(lambda: end("exited early"), None, shares)
    for stream in (1, 2):  # nothing reads them until the program has ended
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    os.write(channel, READY.encode())
    try:
        solution = (Remote(link, 0, None) if is_apart else load)(prompt, program, entry_point)
        end(outcome(solution, entry_point, *tests))
    except BaseException as error:
        end(describe(error))

"""The script that the harness runs in two sandboxes: one has the program, and one its tests.

Each reaches the other's objects through a link that carries only JSON. So the program can neither
read its tests nor write their verdict, and no object of its own decides a comparison with their
data. The tests' side answers only for objects that a test handed over, such as a callback. This
script can import nothing from e2cam.
"""

import builtins
import json
import operator
import os
import random
import sys
from collections.abc import Callable, MappingView
from functools import partialmethod
from types import CodeType, FrameType, ModuleType, TracebackType

READY = "ready\n"  # a failure before this is written is not the program's
TYPE_CHECKING = False  # typing is slow to import
if TYPE_CHECKING:
    from typing import Any

# The classes that cross as copies, each with the arguments that build an instance again.
_COPIED: "dict[str, Callable[[Any], Any]]" = {
    "builtins.bytes": lambda value: [value.decode("latin-1"), "latin-1"],
    "builtins.int": lambda value: [hex(value), 16],  # JSON refuses very long ones
    "builtins.complex": lambda value: [value.real, value.imag],
    "builtins.tuple": lambda value: [list(value)],
    "builtins.dict": lambda value: [list(value.items())],
    "collections.OrderedDict": lambda value: [dict(value)],
    "collections.deque": lambda value: [list(value), value.maxlen],
    "collections.defaultdict": lambda value: [value.default_factory, dict(value)],
}
_AS_PICKLED = """builtins.bytearray builtins.range builtins.slice builtins.set builtins.frozenset
    collections.Counter decimal.Decimal fractions.Fraction pathlib.PosixPath pathlib.PurePosixPath
    datetime.date datetime.time datetime.datetime datetime.timedelta datetime.timezone"""
_COPIED |= dict.fromkeys(_AS_PICKLED.split(), lambda value: value.__reduce__()[1])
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
        from pathlib import Path  # slow to import, and few tests need it

        self._leads, self._folder = leads, Path.cwd()
        self._streams = {name: getattr(owner, name) for name, owner in _STREAMS.items()}
        self._seen = self._look()

    def changes(self) -> "list[Any]":
        old, self._seen = self._seen, self._look()
        keys = sorted(key for key in old | self._seen if old.get(key) != self._seen.get(key))
        return [(*key, self._seen.get(key)) for key in keys]

    def follow(self, changes: "list[Any]") -> None:
        for kind, name, new in changes:
            if kind == "file":
                path = (self._folder / name).resolve()
                assert self._folder in path.parents
                if path.is_dir():
                    __import__("shutil").rmtree(path)
                if new == "folder":
                    path.mkdir(parents=True)
                elif new is not None:
                    path.write_bytes(new)
                elif path.exists():
                    path.unlink()
            elif kind == "variable":
                os.environ.pop(name, None) if new is None else os.environ.update({name: new})
            elif kind == "working folder" and not self._leads:
                os.chdir(new)
            elif not self._leads:
                setattr(_STREAMS[name], name, self._streams[name] if new is None else new)
        self._seen = self._look() if changes else self._seen

    def _look(self) -> "dict[tuple[str, str], object]":
        seen: dict[tuple[str, str], object] = {("variable", n): os.environ[n] for n in os.environ}
        for path in self._folder.rglob("*"):
            if path.is_dir() or path.is_file():
                name = str(path.relative_to(self._folder))
                seen["file", name] = "folder" if path.is_dir() else path.read_bytes()
        if self._leads:
            seen["working folder", ""] = os.getcwd()  # noqa: PTH109
            for name, usual in self._streams.items():
                if (stream := getattr(_STREAMS[name], name)) is not usual:
                    seen["stream", name] = stream
        return seen


class Remote:
    """An object of the other side. `plain` is its data, if it derives from a built-in type."""

    def __init__(self, link: "SandboxLink", number: int, plain: object) -> None:
        vars(self).update(_link=link, _number=number, _plain=plain)

    @property  # type: ignore[misc]
    def __class__(self: "Any") -> type:
        return Remote if self._plain is None else type(self._plain)

    def __call__(self, *arguments: object, **named: object) -> object:
        return _forward(self, "call", named, *arguments)

    def __exit__(self, *error: object) -> object:
        return _forward(self, "exit", error[0]) and not isinstance(error[1], AssertionError)


def _forward(remote: "Any", name: str, *arguments: object) -> object:
    return remote._link.ask(name, remote, *arguments)


def _operate(remote: "Any", name: str, is_reflected: bool, other: object) -> object:
    if type(other) is Remote:
        return _forward(remote, name, other)
    if remote._plain is None:
        return NotImplemented
    operands = (other, remote._plain) if is_reflected else (remote._plain, other)
    return getattr(operator, name)(*operands)


for _name in _OPERATORS:
    setattr(Remote, f"__{_name}__", partialmethod(_operate, _name, False))
    setattr(Remote, f"__r{_name}__", partialmethod(_operate, _name, True))
for _name in _FORWARDED:
    setattr(Remote, f"__{_name}__", partialmethod(_forward, _name))
_OPERATIONS = _FORWARDED | {name: getattr(operator, name) for name in _OPERATORS}
_OPERATIONS["exit"] = lambda value, kind: value.__exit__(kind, kind and kind(), None)
_OPERATIONS["call"] = lambda function, named, *arguments: function(*arguments, **named)


class SandboxLink:
    """Takes over standard input, which leads to the other side. If that fails, this side exits."""

    def __init__(self, first: object, shares: bool) -> None:
        self._file, self._has_tests = os.fdopen(os.dup(0), "rb"), first is None
        self._surroundings = Surroundings(leads=self._has_tests) if shares else None
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        self._own, self._numbers = [first], {id(first): 0}
        self._theirs: dict[object, object] = {}
        os.write(1, READY.encode())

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
                os._exit(0)  # without waiting for the program's threads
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
            with os.fdopen(self._file.fileno(), "wb", closefd=False) as file:
                file.write(json.dumps([changes, *message]).encode() + b"\n")
        except OSError:
            os._exit(0)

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


def _line_in_test(error: BaseException) -> int | None:
    """None unless the test itself raised it."""
    trace = error.__traceback__
    while trace and trace.tb_next:
        trace = trace.tb_next
    return trace.tb_lineno if trace and trace.tb_frame.f_code.co_filename == "<test>" else None


def run_tests(shares: bool, is_apart: bool, program: list[str], tests: list[str]) -> None:
    """Writes the outcome, with an error's message on the next line. An early exit writes none."""
    channel, link = os.dup(1), SandboxLink(None, shares)
    for stream in (1, 2):  # nothing reads them until the program has ended
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    try:
        verdict = outcome((Remote(link, 0, None) if is_apart else load)(*program), *tests)
    except SystemExit:
        verdict = ""
    except BaseException as error:
        line = isinstance(error, AssertionError) and _line_in_test(error)
        kind = f"failed the assertion on line {line}" if line else f"raised {type(error).__name__}"
        verdict = f"{kind}\n{error!s:.999}"
    os.write(channel, verdict.encode(errors="replace"))
    os._exit(0)

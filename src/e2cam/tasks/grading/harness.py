"""Testing a function against HumanEval-style assertions, inside a sandbox."""

import ast
import builtins
import re
import sys
from importlib.resources import files

from e2cam.errors import E2camError
from e2cam.tasks.grading.harness_driver import READY
from e2cam.tasks.grading.programs import parse, statements_of
from e2cam.tasks.sandbox.sandbox import Sandbox
from e2cam.tasks.task import Task

PASSED = "passed"
_MODULES = {name: name for name in (*sys.stdlib_module_names, "numpy")} | {"np": "numpy"}
_STREAM = r"(?:sys\.std(?:in|out|err)|builtins\.(?:input|print))"
_SURROUNDINGS = re.compile(
    rf"\b(?:open|os|pathlib|tempfile|shutil|glob|sqlite3|redirect_\w+|\w*File|{_STREAM})\b"
)
# These work only on objects of their own process.
_REACHING_IN = re.compile(
    rf"(?:unittest\.mock\.patch(?!\('{_STREAM}'|\.dict\('?os\.environ)"
    r"|inspect\.|asyncio\.|threading\.|concurrent\.|pickle\.|globals\(|logging\.basicConfig"
    rf"|warnings\.(?!\w+\('ignore)|(?!{_STREAM})\w+\.\w+ = "
    r"|dataclasses\.(?!dataclass\b|field\b)|[\w.]+\.(?:assert(?:Warns|Logs)|addHandler))"
)


class Assertions:
    """What the source of a test shows about how it must be run. Nothing here runs it."""

    def __init__(self, source: str) -> None:
        self._tree = parse(source)
        self._body = self._tree.body if self._tree else []
        nodes = [node for statement in self._body for node in ast.walk(statement)]
        self._imported = {
            alias.asname or alias.name: ".".join(filter(None, [module, alias.name]))
            for node in nodes
            if isinstance(node, ast.Import | ast.ImportFrom)
            for module in [getattr(node, "module", None)]
            for alias in node.names
        }
        self._names = {node.id for node in nodes if isinstance(node, ast.Name)}
        classes = [node for node in nodes if isinstance(node, ast.ClassDef)]
        bases = {base.id for node in classes for base in node.bases if isinstance(base, ast.Name)}
        bases -= {name for name, full in self._imported.items() if "solution." not in full}
        uses = [self._in_full(node) for node in nodes if isinstance(node, ast.Call)]
        assigned = (ast.unparse(node) for node in nodes if isinstance(node, ast.Assign))
        uses += [a for a in assigned if self._imported.get(a.partition(".")[0]) in _MODULES]
        # If not, it shares the program's process, and the program could forge a pass.
        self.is_apart = not (
            bases - {*vars(builtins), *(node.name for node in classes)}
            or any(map(_REACHING_IN.match, uses))
        )
        used = " ".join([source, *self._imported.values()])
        self.uses_surroundings = self.is_apart and bool(_SURROUNDINGS.search(used))
        # A module that the test uses with no import must not be the program's version of it.
        owners = {getattr(n.value, "id", "") for n in nodes if isinstance(n, ast.Attribute)}
        owners -= {n.id for n in nodes if isinstance(n, ast.Name) and type(n.ctx) is ast.Store}
        owners -= {node.arg for node in nodes if isinstance(node, ast.arg)}
        implied = sorted(owners & _MODULES.keys() - {*self._imported})
        self.implied_imports = "\n".join(f"import {_MODULES[name]} as {name}" for name in implied)
        self.uncalled = "\n".join(
            f"{node.name}()"
            for node in self._body
            if isinstance(node, ast.FunctionDef) and node.name not in self._names
            if node.name.startswith("test") and len(node.args.args) == len(node.args.defaults)
        )

    def fault(self, has_packages: bool = True) -> str | None:
        """Why it would give every program the same verdict."""
        if self._tree is None:
            return "the test is not valid Python. Correct its syntax."
        tops = {self._in_full(n).partition(".")[0] for n in map(ast.Name, self._imported)}
        if not has_packages and (absent := tops - {*_MODULES, "solution"}):
            return f"the test imports {min(absent)}. Use only the standard library and NumPy."
        named = {n.name: n for n in self._body if isinstance(n, ast.FunctionDef | ast.ClassDef)}
        reached: list[ast.AST] = [node for node in self._body if node not in named.values()]
        cases = [name for name, node in named.items() if "TestCase" in ast.unparse(node)]
        reached += map(ast.Name, ["check", *re.findall(r"\w+", self.uncalled), *cases])
        for node in reached:
            called = ast.unparse(node.func) if isinstance(node, ast.Call) else ""
            if isinstance(node, ast.Assert | ast.Raise) or re.search(r"assert|exit$", called):
                return None
            reached += ast.iter_child_nodes(node)
            reached += filter(None, [named.pop(getattr(node, "id", ""), None)])
        return "the test would pass any program. Define check(candidate), or assert at the top."

    def _in_full(self, node: ast.expr) -> str:
        """Its source, with the name that opens it as it was imported."""
        return re.sub(r"^\w+", lambda name: self._imported.get(name[0], name[0]), ast.unparse(node))


def run_tests(sandbox: Sandbox, task: Task, program: str) -> str:
    """The outcome: "passed", the assertion that failed, the error's type, or how it was stopped."""
    return verdict_on_function(sandbox, task, program)[0]


def verdict_on_function(sandbox: Sandbox, task: Task, program: str) -> tuple[str, str]:
    """The outcome, and the error's message, which can give the tests away."""
    # The prompt holds imports and helpers that a reply may rely on. A prose prompt has none.
    prompt = next(filter(parse, [task.question, f"{task.question.rstrip()}\n    pass"]), "")
    test, name = Assertions(task.test), task.entry_point
    helpers = f"{test.implied_imports}\n{_helpers(prompt, name)}" if test.is_apart else ""
    job = [prompt, program, name], [name, helpers, task.test, test.uncalled]
    driver = (files(__package__) / "harness_driver.py").read_text(encoding="utf-8")
    runs = sandbox.run_linked(
        f"{driver}\nSandboxLink(load, {test.uses_surroundings}).serve()",
        f"{driver}\nrun_tests{(test.uses_surroundings, test.is_apart, *job)!r}",
    )
    for run in runs:
        if run.ending != "exited":
            return run.ending, ""
        if not run.stdout.startswith(READY):
            cause = run.stderr.strip().rpartition("\n")[2] or f"status {run.exit_code}"
            raise E2camError(
                f"The tests of task {task.id} could not start in the sandbox: {cause}. "
                "Check the Python installation, and repeat the command."
            )
    outcome, _, message = runs[1].stdout.removeprefix(READY).partition("\n")
    return outcome or "exited early", message


def _helpers(prompt: str, entry_point: str) -> str:
    """The prompt's imports and finished functions. A program could redefine them for its tests."""

    def is_helper(node: ast.stmt) -> bool:
        if isinstance(node, ast.FunctionDef) and node.name != entry_point:
            return any(isinstance(inner, ast.Return) for inner in ast.walk(node))
        return isinstance(node, ast.Import | ast.ImportFrom)

    return "\n".join(map(ast.unparse, filter(is_helper, statements_of(prompt))))

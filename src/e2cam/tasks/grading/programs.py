"""Finding the program in a reply, with Python's own parser. Nothing here runs it."""

import ast
import json
import re
import sys
import textwrap
import threading
import warnings
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

from e2cam.io import limits
from e2cam.tasks.task import Task

_FENCE = re.compile(
    r"(?<![`~])(?P<fence>```|~~~)[`~]*+[ \t]*+(?P<language>[\w+]*+)(?:[ :][^`\n]*+)?\n(?P<code>.*?)"
    r"(?:^[ \t]*(?P=fence)|```[ \t]*$|\Z)",  # a reply that was cut off has no closing fence
    re.DOTALL | re.MULTILINE,
)
_CODE_START = re.compile(r"^(?:def |class |import \w|from [\w.]+ import |@\w)", re.MULTILINE)
_SCRIPT_START = re.compile(
    rf"{_CODE_START.pattern}|^(?:\w+(?:, ?\w+)* ?= ?\S|print\(|(?:for|while) .*:$)", re.MULTILINE
)
_READS = re.compile(r"\binput\(|\bsys\.stdin\b|\bstdin\.\w|\b(?:open|read)\(0")
_WRITES = re.compile(r"\bprint\(|\bstdout\.write")
_DEFINITIONS = (ast.FunctionDef, ast.ClassDef, ast.Import, ast.ImportFrom)
_USAGE = {"print", "input", "exit", "quit", "unittest", "pytest", "doctest", "__name__"}
_MAX_TRIMS = 30  # tries at cutting prose off
_PARSING = threading.RLock()


def extract_program(reply: str, task: Task) -> str | None:
    name = task.entry_point
    if len(reply) > limits.ANALYSED_CODE:  # the likeliest block, as it stands
        sign = re.compile(rf"\bdef {re.escape(name)}\b") if name else _READS
        blocks = list(filter(sign.search, _fenced(reply) or [reply]))
        return textwrap.dedent(max(blocks, key=len)).strip() if blocks else None
    if task.harness == "stdio":
        return _script([textwrap.dedent(block) for block in _blocks(reply, _SCRIPT_START)])
    return _function(_blocks(reply, _CODE_START), task)


def parse(source: str) -> ast.Module | None:
    """Use this for `ast.parse`, which on CPython 3.11 fails when two threads are inside it."""
    with _PARSING, warnings.catch_warnings(action="ignore"):  # models write "\d" in plain strings
        try:
            with suppress(SystemError):  # a library's thread, which takes no lock, came between
                return ast.parse(source)
            return ast.parse(source)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return None


def _function(blocks: list[str], task: Task) -> str | None:
    """The last program that defines the entry point, or else a body that completes the prompt."""
    name, prompt = task.entry_point, task.question.rstrip()
    last = prompt.rpartition("\n")[2]
    margin = last[: len(last) - len(last.lstrip())] or "    "
    ranked: list[tuple[int, int, str]] = []
    for i, block in enumerate(blocks):
        code = textwrap.dedent(block)
        statements = statements_of(code)
        is_body = any(isinstance(n, ast.Return | ast.Yield) for n in _outer_nodes(statements))
        if not is_body and _defines(code, name):
            ranked.append((3, i, code))
        elif is_body or (not statements and "return" in block):
            completed = (f"{prompt}\n{textwrap.indent(code, margin)}", f"{prompt}\n{block}")
            ranked += [(2, i, program) for program in completed if parse(program)][:1]
        # `f = cache(g)` may be the answer, and a function under another name is still an attempt.
        if is_assigned := re.search(rf"^{re.escape(name)} ?=", code, re.MULTILINE):
            ranked.append((1, i, code))
        if not is_assigned and _CODE_START.search(code):
            ranked.append((0, i, code))
    if not ranked:
        return None
    _, place, code = max(ranked)
    statements = statements_of(code)
    if task.harness == "external":  # a method was asked for without its class
        methods = [m for c in statements if isinstance(c, ast.ClassDef) for m in c.body]
        if not _defines(code, name) and (method := [m for m in methods if name in _bound(m)]):
            statements = [node for node in statements if not isinstance(node, ast.ClassDef)]
            statements += method[-1:]
    others = [*blocks[:place], *blocks[place + 1 :]]
    return _assembled(_without_usage(statements, name), others, name) or code.strip()


def _script(blocks: list[str]) -> str | None:
    """The last program that reads standard input, or else the last that prints."""
    places = [i for sign in (_WRITES, _READS) for i, code in enumerate(blocks) if sign.search(code)]
    if not places:
        return None
    statements = last = statements_of(blocks[places[-1]])
    for block in blocks[places[-1] + 1 :]:  # one that only defines things goes on where used
        goes_on = all(isinstance(node, (*_DEFINITIONS, ast.Assign)) for node in last)
        defined = {name for node in statements for name in _bound(node)}
        if goes_on and any(_free(node) & defined for node in statements_of(block)):
            statements += (last := statements_of(block))
    return _assembled(statements, blocks[: places[-1]], "") or blocks[places[-1]].strip()


def _without_usage(statements: list[ast.stmt], name: str) -> list[ast.stmt]:
    """Examples and tests may fail or wait for input, and that says nothing of the function."""
    answers = [n for n in statements if name in _bound(n) and not _uses(n, {name})]
    if not answers:
        return statements
    examples = {node for node in statements if _uses(node, {name, "input"})}
    needed = _needed(answers, [node for node in statements if node not in examples])
    usage, kept = {name, *_USAGE}, []
    for node in statements:
        is_usage = (_free(node) | _bound(node)) & usage or isinstance(node, ast.Assert)
        if node in needed or not (is_usage or _is_foreign(node)):
            kept.append(node)
        else:
            usage |= _bound(node) - {used for part in needed for used in _free(part)}
    return kept


def _assembled(statements: list[ast.stmt], others: list[str], name: str) -> str | None:
    """With what it needs of other blocks. Copies that differ in layout share a vote and a run."""
    defined = {name}.union(*map(_bound, statements))
    offered: list[ast.stmt] = [
        node
        for block in others
        for node in statements_of(textwrap.dedent(block))
        if isinstance(node, (*_DEFINITIONS, ast.Assign))
        and not (_bound(node) <= defined or name in _bound(node) or _uses(node, {name, "input"}))
    ]
    needed = _needed(statements, offered)
    try:
        helpers = [node for node in offered if node in needed]
        return ast.unparse(ast.Module([*helpers, *statements], [])) if statements else None
    except (RecursionError, ValueError):
        return None


def _needed(roots: list[ast.stmt], offered: list[ast.stmt]) -> set[ast.stmt]:
    """The roots, and the statements that bind what they use, directly or not."""
    binders: dict[str, list[ast.stmt]] = defaultdict(list)
    for node in offered:
        for name in _bound(node):
            binders[name].append(node)
    needed, wanted = set(roots), ["*", *(name for node in roots for name in _free(node))]
    while wanted:
        needed.update(more := binders.pop(wanted.pop(), []))
        wanted += [name for node in more for name in _free(node)]
    return needed


def _blocks(reply: str, opening: re.Pattern[str]) -> list[str]:
    with suppress(ValueError, RecursionError, AttributeError):
        fields = json.loads(re.sub(r"^```json|```$", "", reply.strip()), strict=False).values()
        texts = [text for text in fields if isinstance(text, str)]
        return [block for text in texts for block in _blocks(text, opening)]
    head, fence, _ = reply.partition("\n```\n")
    if fence and "```" not in head and reply.count("```") % 2:  # it may only close the code
        reply = f"```\n{head}\n```\n{reply}"
    fenced = [] if parse(reply) else [block for block in _fenced(reply) if block.strip()]
    return [_without_prose(block, opening) for block in fenced or [reply]]


def _fenced(reply: str) -> list[str]:
    blocks = _FENCE.finditer(reply)
    return [m["code"] for m in blocks if re.fullmatch(r"(?i)(?:py(?:thon)?3?)?", m["language"])]


def _without_prose(text: str, opening: re.Pattern[str]) -> str:
    """The longest run of whole statements. A function with a syntax error stays as it is."""
    start = opening.search(text)
    if not start or parse(textwrap.dedent(text)):
        return text
    code = text[start.start() :]
    ends = [len(code), *reversed([line.start() for line in re.finditer(r"\n\S", code)])]
    whole = (code[:end] for end in ends[:_MAX_TRIMS] if "\ndef " not in code[end:])
    return next(filter(parse, whole), code)


def _defines(code: str, name: str) -> bool:
    """Whether it makes a function of that name: no variable, and no stub that only restates it."""
    if not (statements := statements_of(code)):
        return bool(re.search(rf"^[ \t]*def {re.escape(name)}\b", code, re.MULTILINE))
    made = [node for node in _outer_nodes(statements) if isinstance(node, ast.FunctionDef)]
    functions = {f.name for f in made if not all(map(_is_filler, f.body))}
    for node in statements:
        value = node.value if isinstance(node, ast.Assign) else None
        if isinstance(value, ast.Lambda) or getattr(value, "id", None) in functions:
            functions |= _bound(node)
    return name in functions


def _is_filler(node: ast.stmt) -> bool:
    return isinstance(node.value if isinstance(node, ast.Expr) else node, ast.Constant | ast.Pass)


def statements_of(code: str) -> list[ast.stmt]:
    return tree.body if (tree := parse(code)) else []


def _outer_nodes(statements: Iterable[ast.AST]) -> list[ast.AST]:
    nodes = list(statements)
    for node in nodes:
        if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef | ast.Lambda):
            nodes.extend(ast.iter_child_nodes(node))
    return nodes


def _uses(statement: ast.stmt, names: set[str]) -> bool:
    """Whether running it calls one of them."""
    calls = (node for node in _outer_nodes([statement]) if isinstance(node, ast.Call))
    return any(getattr(call.func, "id", None) in names for call in calls)


def _is_foreign(statement: ast.stmt) -> bool:
    """Whether it imports what the sandbox may lack."""
    if not isinstance(statement, ast.Import | ast.ImportFrom):
        return False
    module = getattr(statement, "module", None) or statement.names[0].name
    return module.partition(".")[0] not in {"numpy", *sys.stdlib_module_names}


def _bound(statement: ast.stmt) -> set[str]:
    names = set()
    for node in _outer_nodes([statement]):
        if isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, ast.FunctionDef | ast.ClassDef):
            names.add(node.name)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
    return names


def _free(statement: ast.stmt) -> set[str]:
    nodes = list(ast.walk(statement))
    names = [node for node in nodes if isinstance(node, ast.Name)]
    local = {node.arg for node in nodes if isinstance(node, ast.arg)}
    if isinstance(statement, ast.FunctionDef):
        local |= {name.id for name in names if isinstance(name.ctx, ast.Store)}
        local -= {name for node in nodes if isinstance(node, ast.Global) for name in node.names}
    return {name.id for name in names if isinstance(name.ctx, ast.Load)} - local

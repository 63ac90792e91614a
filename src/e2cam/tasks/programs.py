"""Finding the program in a reply. Nothing here runs it."""

import ast
import re
import textwrap
import warnings
from collections.abc import Iterator

_FENCE = re.compile(
    r"(?<!`)`{3,}+[ \t]*+(?P<language>[\w+]*+)[ \t]*+\n(?P<code>.*?)"
    r"(?:^[ \t]*```|```[ \t]*$|\Z)",  # a reply that was cut off has no closing fence
    re.DOTALL | re.MULTILINE,
)
_LANGUAGES = {"", "python", "python3", "py"}
_CODE_START = re.compile(r"^(?:def |class |import \w|from [\w.]+ import |@\w)", re.MULTILINE)
_DEFINITIONS = (ast.FunctionDef, ast.ClassDef, ast.Import, ast.ImportFrom)
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)
_MAX_TRIMS = 50


def extract_program(reply: str, prompt: str, entry_point: str) -> str | None:
    """The last program that defines the entry point, or else a body that completes the prompt."""
    reply = reply.replace("\r\n", "\n")
    blocks = _code_blocks(reply)
    for i in reversed(range(len(blocks))):
        if _defines(blocks[i], entry_point):
            return _with_helpers(textwrap.dedent(blocks[i]), blocks[:i], entry_point)
    for i, block in reversed(list(enumerate(blocks))):
        body = textwrap.indent(textwrap.dedent(block), _body_margin(prompt))
        completed = f"{prompt.rstrip()}\n{body}"
        if re.search(r"\b(?:return|yield)\b", block) and not _is_module(block):
            for program in (completed, f"{prompt.rstrip()}\n{block}"):
                if parse(program):
                    return _with_helpers(program, blocks[:i], entry_point)
    # `f = cache(g)` may be the answer, and a function under another name is still an attempt.
    for start in (re.compile(rf"^{re.escape(entry_point)} ?=", re.MULTILINE), _CODE_START):
        for i in reversed(range(len(blocks))):
            if start.search(block := textwrap.dedent(blocks[i])):
                return _with_helpers(block, blocks[:i], entry_point)
    return None


def parse(source: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):  # models write "\d" in plain strings
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _code_blocks(reply: str) -> list[str]:
    fenced = [m["code"] for m in _FENCE.finditer(reply) if m["language"].lower() in _LANGUAGES]
    if parse(reply) or not any(block.strip() for block in fenced):
        return [_without_prose(reply)]
    return fenced


def _without_prose(reply: str) -> str:
    start = _CODE_START.search(reply)
    if not start or parse(reply):
        return reply
    lines = reply[start.start() :].split("\n")
    ends = [i for i, line in enumerate(lines) if i and line[:1].strip()] + [len(lines)]
    candidates = ("\n".join(lines[:end]) for end in reversed(ends[-_MAX_TRIMS:]))
    return next((code for code in candidates if parse(code)), "\n".join(lines))


def _defines(block: str, entry_point: str) -> bool:
    """Whether the block makes a function of that name, not a variable that shares it."""
    tree = parse(textwrap.dedent(block))
    if tree is None:
        return bool(re.search(rf"^[ \t]*def {re.escape(entry_point)}\b", block, re.MULTILINE))
    functions = {node.name for node in _outer_nodes(tree) if isinstance(node, ast.FunctionDef)}
    for node in tree.body:
        if isinstance(node, ast.Assign) and (
            isinstance(node.value, ast.Lambda) or getattr(node.value, "id", None) in functions
        ):
            functions |= _bound(node)
    return entry_point in functions and _is_module(block)


def _is_module(block: str) -> bool:
    """Whether it is valid outside a function, as a body with its `return` is not."""
    tree = parse(textwrap.dedent(block))
    exits = (ast.Return, ast.Yield, ast.YieldFrom)
    return tree is not None and not any(isinstance(node, exits) for node in _outer_nodes(tree))


def _outer_nodes(tree: ast.AST) -> Iterator[ast.AST]:
    pending = [tree]
    while pending:
        yield (node := pending.pop())
        if not isinstance(node, _SCOPES):
            pending.extend(ast.iter_child_nodes(node))


def _with_helpers(program: str, earlier: list[str], entry_point: str) -> str:
    """With the imports and helpers of earlier blocks, but not their examples or draft answers."""
    statements = tree.body if (tree := parse(program)) else []
    defined = {entry_point}.union(*map(_bound, statements))
    used = set[str]().union(*map(_free, statements))
    offered: list[ast.stmt] = []
    kept: set[ast.stmt] = set()
    for block in earlier:
        if _is_module(block) and (tree := parse(textwrap.dedent(block))):
            nodes = [n for n in tree.body if isinstance(n, (*_DEFINITIONS, ast.Assign))]
            # An example may import the answer from a module that does not exist.
            nodes = [n for n in nodes if entry_point not in _bound(n)]
            offered += [n for n in nodes if type(n) in _DEFINITIONS or entry_point not in _free(n)]
            # A draft lends only what is used: the rest may be the very fault that was fixed.
            if not _defines(block, entry_point):
                kept |= {node for node in nodes if isinstance(node, _DEFINITIONS)}
    while True:
        missing = used.union(*map(_free, kept)) - defined | {"*"}
        if not (more := {node for node in offered if _bound(node) & missing} - kept):
            break
        kept |= more
    return _tidy("\n".join([*(_unparse(n) or "" for n in offered if n in kept), program]))


def _bound(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return {alias.asname or alias.name.partition(".")[0] for alias in statement.names}
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return {statement.name}
    return _names(statement, ast.Store) if isinstance(statement, ast.Assign) else set()


def _free(statement: ast.stmt) -> set[str]:
    arguments = {node.arg for node in ast.walk(statement) if isinstance(node, ast.arg)}
    return _names(statement, ast.Load) - _names(statement, ast.Store) - arguments


def _names(statement: ast.stmt, use: type[ast.expr_context]) -> set[str]:
    return {n.id for n in ast.walk(statement) if isinstance(n, ast.Name) and type(n.ctx) is use}


def _body_margin(prompt: str) -> str:
    last = prompt.rstrip().rpartition("\n")[2]
    return last[: len(last) - len(last.lstrip())] or "    "


def _tidy(program: str) -> str:
    """One layout and no comments, so that copies of a program share a vote and a sandbox run."""
    tree = parse(program)
    return (_unparse(tree) if tree else None) or program.strip()


def _unparse(node: ast.AST) -> str | None:
    try:
        return ast.unparse(node)
    except (RecursionError, ValueError):
        return None

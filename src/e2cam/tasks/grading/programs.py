"""Finding the program in a reply. Nothing here runs it."""

import ast
import re
import textwrap
import warnings
from collections import defaultdict
from collections.abc import Iterator

_FENCE = re.compile(
    r"(?<!`)`{3,}+[ \t]*+(?P<language>[\w+]*+)[ \t]*+\n(?P<code>.*?)"
    r"(?:^[ \t]*```|```[ \t]*$|\Z)",  # a reply that was cut off has no closing fence
    re.DOTALL | re.MULTILINE,
)
_LANGUAGES = {"", "python", "python3", "py"}
_CODE_START = re.compile(r"^(?:def |class |import \w|from [\w.]+ import |@\w)", re.MULTILINE)
_SCRIPT_START = re.compile(
    rf"{_CODE_START.pattern}|^(?:\w+(?:, ?\w+)* ?= ?\S|print\(|(?:for|while) .*:$)", re.MULTILINE
)
_READS = re.compile(r"\binput\(|\bsys\.stdin\b|\bstdin\.\w|\b(?:open|read)\(0")
_WRITES = re.compile(r"\bprint\(|\bstdout\.write")
_DEFINITIONS = (ast.FunctionDef, ast.ClassDef, ast.Import, ast.ImportFrom)
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)
_MAX_TRIMS, _MAX_TRIMMED = 50, 500_000  # tries at cutting prose off, and their characters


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


def extract_script(reply: str) -> str | None:
    """The last program that reads standard input, or else the last that prints."""
    blocks = [*map(textwrap.dedent, _code_blocks(reply.replace("\r\n", "\n"), _SCRIPT_START))]
    for sign in (_READS, _WRITES):
        for i in reversed(range(len(blocks))):
            if sign.search(blocks[i]):
                # An earlier block that reads input by itself is a draft, and not a helper.
                helpers = [b for b in blocks[:i] if _only_defines(b) or not _READS.search(b)]
                return _with_helpers(_with_callers(blocks[i], blocks[i + 1 :]), helpers, "")
    return None


def longest_block(reply: str, entry_point: str) -> str | None:
    """The likeliest program, as it stands, of a reply that is too long to parse."""
    sign = re.compile(rf"\bdef {re.escape(entry_point)}\b") if entry_point else _READS
    blocks = [
        block for block in _fenced(reply.replace("\r\n", "\n")) or [reply] if sign.search(block)
    ]
    return textwrap.dedent(max(blocks, key=len)).strip() if blocks else None


def out_of_class(program: str, entry_point: str) -> str:
    """A method that was asked for without its class, taken out of one that the model made up."""
    tree = parse(program)
    if tree is None or _defines(program, entry_point):
        return program
    for place, owner in enumerate(tree.body):
        members = owner.body if isinstance(owner, ast.ClassDef) else []
        if methods := [node for node in members if _bound(node) == {entry_point}]:
            tree.body[place] = methods[-1]
            return _unparse(tree) or program
    return program


def function_stub(function: ast.FunctionDef, text: str) -> str:
    """The function's signature, with `text` as its docstring."""
    returns = f" -> {ast.unparse(function.returns)}" if function.returns else ""
    quotes = "'''" if '"""' in text else '"""'
    raw = "r" if "\\" in text else ""
    docstring = textwrap.indent(f"{raw}{quotes}{text}\n{quotes}", "    ")
    return f"def {function.name}({ast.unparse(function.args)}){returns}:\n{docstring}\n"


def parse(source: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):  # models write "\d" in plain strings
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _fenced(reply: str) -> list[str]:
    return [m["code"] for m in _FENCE.finditer(reply) if m["language"].lower() in _LANGUAGES]


def _code_blocks(reply: str, opening: re.Pattern[str] = _CODE_START) -> list[str]:
    fenced = _fenced(reply)
    if parse(reply) or not any(block.strip() for block in fenced):
        return [_without_prose(reply, opening)]
    return fenced


def _without_prose(reply: str, opening: re.Pattern[str]) -> str:
    start = opening.search(reply)
    if not start or parse(reply):
        return reply
    lines = reply[start.start() :].split("\n")
    ends = [i for i, line in enumerate(lines) if i and line[:1].strip()] + [len(lines)]
    trims = max(2, min(_MAX_TRIMS, _MAX_TRIMMED // len(reply)))
    candidates = ("\n".join(lines[:end]) for end in reversed(ends[-trims:]))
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


def _only_defines(block: str) -> bool:
    """Whether running the block would do nothing but bind names."""
    tree = parse(block)
    return tree is not None and all(
        isinstance(node, _DEFINITIONS)
        or (isinstance(node, ast.Assign) and not _READS.search(_unparse(node) or ""))
        for node in tree.body
    )


def _with_callers(script: str, later: list[str]) -> str:
    """A script that only defines things goes on in the later blocks that use them."""
    parts, defined = [script], _defined(script)
    goes_on = _only_defines(script)
    for block in later:
        if goes_on and (tree := parse(block)) and any(_free(node) & defined for node in tree.body):
            parts.append(block)
            defined |= _defined(block)
            goes_on = _only_defines(block)
    return "\n".join(parts)


def _defined(block: str) -> set[str]:
    return set[str]().union(*map(_bound, tree.body if (tree := parse(block)) else []))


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
    binders: dict[str, list[ast.stmt]] = defaultdict(list)
    for node in offered:
        for name in _bound(node) - defined:
            binders[name].append(node)
    wanted = ["*", *used.union(*map(_free, kept))]
    while wanted:
        more = set(binders.pop(wanted.pop(), ())) - kept
        wanted += [name for node in more for name in _free(node)]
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

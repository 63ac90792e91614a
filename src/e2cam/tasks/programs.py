"""Finding the program in a reply. Nothing here runs it."""

import ast
import re
import textwrap
import warnings

_FENCE = re.compile(
    r"(?<!`)`{3,}+[ \t]*+(?P<language>[\w+]*+)[ \t]*+\n(?P<code>.*?)"
    r"(?:^[ \t]*```|```[ \t]*$|\Z)",  # a reply that was cut off has no closing fence
    re.DOTALL | re.MULTILINE,
)
_LANGUAGES = {"", "python", "python3", "py"}
_CODE_START = re.compile(r"^(?:def |class |import \w|from [\w.]+ import |@\w)", re.MULTILINE)
_DEFINITIONS = (ast.FunctionDef, ast.ClassDef, ast.Import, ast.ImportFrom)
_MAX_TRIMS = 50


def extract_program(reply: str, prompt: str, entry_point: str) -> str | None:
    """The last program that defines the entry point, or else a body that completes the prompt."""
    reply = reply.replace("\r\n", "\n")
    defines = re.compile(rf"^[ \t]*(?:def {re.escape(entry_point)}\b|{re.escape(entry_point)} ?=)")
    blocks = _code_blocks(reply)
    for i in reversed(range(len(blocks))):
        if any(map(defines.match, blocks[i].split("\n"))):
            helpers = [_definitions(block, entry_point) for block in blocks[:i]]
            return _tidy("\n".join([*helpers, textwrap.dedent(blocks[i])]))
    for block in reversed(blocks):
        body = textwrap.indent(textwrap.dedent(block), _body_margin(prompt))
        completed = f"{prompt.rstrip()}\n{body}"
        if re.search(r"\b(?:return|yield)\b", block) and not _definitions_only(block):
            for program in (completed, f"{prompt.rstrip()}\n{block}"):
                if parse(program):
                    return _tidy(program)
    # A function under another name is still an attempt, which the tests will fail.
    return next((_tidy(block) for block in reversed(blocks) if _CODE_START.search(block)), None)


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


def _definitions(block: str, entry_point: str) -> str:
    """The imports and helpers of an earlier block, without its examples or its draft answer."""
    tree = parse(textwrap.dedent(block))
    kept = [node for node in tree.body if isinstance(node, _DEFINITIONS)] if tree else []
    if any(getattr(node, "name", None) == entry_point for node in kept):
        return ""
    # An example may import the answer from a module that does not exist.
    sources = (_unparse(node) or "" for node in kept)
    return "\n".join(source for source in sources if not source.endswith(f"import {entry_point}"))


def _definitions_only(block: str) -> bool:
    tree = parse(block)
    return tree is not None and all(isinstance(node, _DEFINITIONS) for node in tree.body)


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

"""Setting out a task as agents see it."""

import ast
import re
import textwrap
from collections.abc import Sequence
from string import ascii_uppercase

_MAX_LABELS = 5  # on one option: AQuA has "A)A)59"


def function_stub(function: ast.FunctionDef, text: str) -> str:
    """The function's signature, with `text` as its docstring."""
    returns = f" -> {ast.unparse(function.returns)}" if function.returns else ""
    quotes = "'''" if '"""' in text else '"""'
    raw = "r" if "\\" in text else ""
    docstring = textwrap.indent(f"{raw}{quotes}{text}\n{quotes}", "    ")
    return f"def {function.name}({ast.unparse(function.args)}){returns}:\n{docstring}\n"


def strip_labels(options: Sequence[str]) -> tuple[str, ...]:
    """Drop "A)", "B)", … for as long as every option opens with its own."""
    options = tuple(option.strip() for option in options)
    for _ in range(_MAX_LABELS):
        labels = [
            re.match(rf"\(?{letter}(?:\)|[.:] )\s*(?=\S)", option, re.IGNORECASE)
            for letter, option in zip(ascii_uppercase, options, strict=False)
        ]
        rest = tuple(label.string[label.end() :] for label in labels if label)
        if len(rest) < len(options):
            break
        options = rest
    return options

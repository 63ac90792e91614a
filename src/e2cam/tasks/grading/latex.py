"""Expressions such as `2\\sqrt{2}` or `(3, \\pi/2)`, by way of math-verify."""

import logging
import re
from fractions import Fraction
from functools import lru_cache
from typing import Any

_SYMBOLS = str.maketrans({"×": r"\times ", "·": r"\cdot ", "÷": r"\div ", "π": r"\pi "})
# math-verify's timeout is a signal: it works in the main thread only, and would make a grade
# depend on the machine's load. So the input is bounded in place of the time.
_UNBOUNDED = re.compile(
    r".{101}|!|\\(?!(?:[dt]?frac|sqrt|pi|cdot|times|div|infty|cup|[lg]eq?)(?![a-z])|\W)"
    r"|\^(?! ?(?:[a-z]|\{-?\d{1,3}(?:/\d{1,3})?\})(?! ?\^))"
    r"|\\sqrt *\[(?! *\d{1,3} *\])"  # the 0.001th root is a power
)
_MAX_BRACKETS = 8


@lru_cache(maxsize=4096)
def parse(expression: str) -> Any:
    """As SymPy holds it, not evaluated. None if it is no expression, or could take long."""
    expression = expression.replace("**", "^").translate(_SYMBOLS)
    expression = re.sub(r"√ ?([\d.]+|\([^()]*\))", r"\\sqrt{\1}", expression)
    expression = re.sub(r"([\d.]+)[eE]([-+]?\d+)", r"{\1 \\cdot 10^{\2}}", expression)
    expression = re.sub(r"\^(?:(-?[\d.]+)|\(([-\d/]+)\))", r"^{\1\2}", expression)
    expression = re.sub(r"(?<=\d)\(", "*(", expression)  # or 2(3) is read as a mixed number
    if _UNBOUNDED.search(expression) or sum(map(expression.count, "({[")) > _MAX_BRACKETS:
        return None
    import math_verify  # takes a second or two

    logging.getLogger("math_verify.parser").setLevel(logging.ERROR)  # it warns of no timeout
    only_latex = [math_verify.LatexExtractionConfig()]
    found = math_verify.parse(f"${expression}$", only_latex, "no_fallback", "first_match", None)
    return found[0] if found else None


def evaluate(expression: str) -> Fraction | None:
    """Exact if rational, else to 15 digits. None for anything but a real number of sane size."""
    if not getattr(parsed := parse(expression), "is_number", False):
        return None
    try:
        number = parsed.evalf(60, chop=1e-120)
        if number != 0 and not (number.is_Float and 1e-100 < abs(number) < 1e100):
            return None
        value = Fraction(str(number))
    except (ArithmeticError, TypeError, ValueError):
        return None
    rational = value.limit_denominator(10**12)
    is_rational = abs(rational - value) <= abs(value) / 10**50
    return rational if is_rational else Fraction(f"{float(value):.15g}")

"""The value of a closed expression such as `2\\sqrt{2}`, by way of math-verify."""

import logging
import re
from fractions import Fraction
from functools import lru_cache

EXPRESSION = re.compile(
    r"(?:[-+*/^(){}\[\]\d. ×÷·π√]|\\(?:[dt]?frac|sqrt|pi|cdot|times|div)(?![a-z]))+"
)
_UNBOUNDED_POWER = re.compile(r"\^(?! ?(?:\d{1,3}(?![\d.])|\{-?\d{1,3}(?:/\d{1,3})?\})(?! ?\^))")
_UNBOUNDED_ROOT = re.compile(r"\\sqrt *\[(?! *\d{1,3} *\])")  # the 0.001th root is a power
_SYMBOLS = str.maketrans({"×": r"\times ", "·": r"\cdot ", "÷": r"\div ", "π": r"\pi "})
_MAX_LENGTH, _MAX_BRACKETS = 100, 8


@lru_cache(maxsize=4096)
def evaluate(expression: str) -> Fraction | None:
    """Exact if rational, else to 15 digits. None for anything but a real number of sane size."""
    expression = expression.replace("**", "^").translate(_SYMBOLS)
    expression = re.sub(r"√ ?([\d.]+|\([^()]*\))", r"\\sqrt{\1}", expression)
    expression = re.sub(r"\^(-?\d+)", r"^{\1}", expression)
    # math-verify's timeout is a signal: it works in the main thread only, and would make a
    # grade depend on the machine's load. So the input is bounded in place of the time.
    if (
        len(expression) > _MAX_LENGTH
        or sum(map(expression.count, "({[")) > _MAX_BRACKETS
        or not EXPRESSION.fullmatch(expression)
        or _UNBOUNDED_POWER.search(expression)
        or _UNBOUNDED_ROOT.search(expression)
    ):
        return None
    return _evaluate(expression)


def _evaluate(expression: str) -> Fraction | None:
    from math_verify import LatexExtractionConfig, parse  # takes a second or two

    logging.getLogger("math_verify.parser").setLevel(logging.ERROR)  # it warns of no timeout
    parsed = parse(
        f"${expression}$",
        [LatexExtractionConfig()],
        fallback_mode="no_fallback",
        extraction_mode="first_match",
        parsing_timeout=None,
    )
    if not parsed or not getattr(parsed[0], "is_number", False):
        return None
    try:
        number = parsed[0].evalf(60, chop=1e-120)
        if number != 0 and not (number.is_Float and 1e-100 < abs(number) < 1e100):
            return None
        value = Fraction(str(number))
    except (ArithmeticError, TypeError, ValueError):
        return None
    rational = value.limit_denominator(10**12)
    if abs(rational - value) <= abs(value) / 10**50:
        return rational
    return Fraction(f"{float(value):.15g}")

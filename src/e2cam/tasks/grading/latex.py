"""Expressions, tuples, sets, intervals and equations, read by math-verify."""

import logging
import re
from dataclasses import replace
from fractions import Fraction
from functools import lru_cache
from typing import Any

_SYMBOLS = {"×": "times", "·": "cdot", "÷": "div", "π": "pi", "±": "pm", "∞": "infty", "∪": "cup"}
# math-verify's timeout is a signal: it works in the main thread only, and would make a grade
# depend on the machine's load. So the input is bounded in place of the time.
_UNBOUNDED = re.compile(
    r".{151}|(?:[({\[][^({\[]*+){13}|(?<!\(\d\))(?<!\(\d\d\))!|![)}]*[!^]"
    r"|\\(?:sum|prod|i*int|lim|exp|[Gg]amma|[dt]?binom(?!(?:\{\w\w?\}){2}))"
    r"|\^(?! ?(?:[a-z]|\{-?\d{1,3}(?:/\d{1,3})?\}|\{-?\d?[a-z][-+ \d]{0,4}\})(?! ?\^))"
    r"|\\sqrt *\[(?! *\d{1,3} *\])"  # the 0.001th root is a power
    r"|^(?=.*\\(?![dt]?frac|sqrt|pi|cdot|times)).*\^.*[)}]\^"  # a function of a power of a power
    r"|(?<![\\a-z{])(?:[a-z]{4}|[A-Z][a-z])"  # a word is no product
)
_UNIT = re.compile(
    r"(?:(?:(?<=[\d})π])|(?<=pi))(?: square| cubic)? (?![abxyz]+\b|pi\b)([a-z/]{2,})"
    r"|(?<![\^ ]\d)(?<=\d) ([ghms]))(?:\^\S+)?$"
)
# Not a date, a range or a time, nor a name such as CO2.
_FORMULA = re.compile(r"[\\^=<>+√π≤≥±∞]|\d.*[,(\[]|[,(\[].*\d|^(?=.*\d).*\b\d*[a-z]\b")
logging.getLogger("math_verify").setLevel(logging.ERROR)  # it warns of no timeout


class Formula(str):
    """A canonical text, which keeps what it was parsed to."""

    parsed: Any
    unit: str


def read_formula(text: str, like: str) -> Formula | None:
    """None unless the task's answers are `like` a formula, or a number with a unit."""
    usual, unit = ("".join(*_UNIT.findall(part) or [""]) for part in (like, text))
    if not (usual or _FORMULA.search(like)) or parse(_UNIT.sub("", like)) is None:
        return None
    if (parsed := parse(re.sub(rf"(?i)(?<=\d) ?{usual}$", "", _UNIT.sub("", text)))) is None:
        return None
    formula = Formula(f"{parsed} {unit}".strip())
    formula.parsed, formula.unit = parsed, unit
    return formula


@lru_cache(maxsize=4096)
def parse(text: str) -> Any:
    """As SymPy holds it, not evaluated. None if it is no expression, or could take long."""
    text = re.sub(f"[{''.join(_SYMBOLS)}]", lambda sign: f"\\{_SYMBOLS[sign[0]]} ", text)
    text = re.sub(r"(?:√|(?<!\\)sqrt) ?([\d.]+|\([^()]*\))", r"\\sqrt{\1}", text.replace("**", "^"))
    text = re.sub(r"(?<![\\a-z])(?:pi|log|ln|sin|cos|tan)(?![a-z])", r"\\\g<0>", text)
    text = re.sub(r"([\d.]+)[eE]([-+]?\d+)", r"{\1 \\cdot 10^{\2}}", text)
    text = re.sub(r"\^(?:(-?[\d.]+)|\(([-\d/]+)\))", r"^{\1\2}", text)
    text = re.sub(r"(?<=\d)(?<!_\d)\(", "*(", text)  # or 2(3) is read as a mixed number
    if _UNBOUNDED.search(text):
        return None
    import math_verify  # takes a second or two

    config = math_verify.LatexExtractionConfig()  # its units would include the c of a + c
    config = replace(config, normalization_config=replace(config.normalization_config, units=False))
    found = math_verify.parse(f"${text}$", [config], "no_fallback", "first_match", None)
    return found[0] if found else None


def evaluate(expression: str) -> Fraction | None:
    """Exact if rational, else to 15 digits. None for anything but a real number of sane size."""
    try:
        number = parse(expression).evalf(60, chop=1e-120)
        value = Fraction(str(number) if number == 0 or 1e-100 < abs(number) < 1e100 else "")
    except (ArithmeticError, AttributeError, TypeError, ValueError):
        return None
    rational = value.limit_denominator(10**12)
    is_rational = abs(rational - value) <= abs(value) / 10**50
    return rational if is_rational else Fraction(f"{float(value):.15g}")

"""Expressions, tuples, sets, intervals and equations, read and compared by math-verify."""

import logging
import math
import re
from fractions import Fraction
from functools import lru_cache
from typing import Any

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


def is_same_formula(answer: str, gold: str) -> bool:
    """As math-verify judges. Either side may leave out the unit."""
    if not (isinstance(answer, Formula) and isinstance(gold, Formula)):
        return False
    from math_verify import verify

    units = {formula.unit.rstrip("es") for formula in (answer, gold) if formula.unit}
    if len(units) > 1 or not (_is_small(answer.parsed) and _is_small(gold.parsed)):
        return False
    pair = gold.parsed, answer.parsed
    return bool(verify(*pair, allow_set_relation_comp=True, timeout_seconds=None))


def _is_small(parsed: Any) -> bool:
    """Whether SymPy soon expands it and, if it is a relation, solves it."""
    from sympy import Function, Pow, Rel

    powers = {p: abs(p.exp) if p.exp.is_number else 3 for p in parsed.atoms(Pow)}
    if parsed.has(Rel):
        return bool(max(powers.values(), default=0) <= 2) and not parsed.has(Function)
    return bool(math.prod(max(n, 1) for p, n in powers.items() if p.base.args) <= 30)


@lru_cache(maxsize=4096)
def parse(text: str) -> Any:
    """As SymPy holds it, not evaluated. None if it is no expression, or could take long."""
    text = text.replace("·", "×").replace("∞", r"\infty ").replace("π", r"\pi ")
    text = re.sub(r"(?:√|(?<!\\)sqrt) ?([\d.]+|\([^()]*\))", r"\\sqrt{\1}", text.replace("**", "^"))
    text = re.sub(r"(?<![\\a-z])(?:pi|log|ln|sin|cos|tan)(?![a-z])", r"\\\g<0>", text)
    text = re.sub(r"([\d.]+)[eE]([-+]?\d+)", r"{\1 \\cdot 10^{\2}}", text)
    text = re.sub(r"\^(?:(-?[\d.]+)|\(([-\d/]+)\))", r"^{\1\2}", text)
    text = re.sub(r"(?<=\d)(?<!_\d)\(", "*(", text)  # or 2(3) is read as a mixed number
    if _UNBOUNDED.search(text):
        return None
    import math_verify  # takes a second or two

    mending = math_verify.LatexNormalizationConfig(malformed_operators=True)  # c is no unit
    config = math_verify.LatexExtractionConfig(normalization_config=mending)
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

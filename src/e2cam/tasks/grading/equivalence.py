"""Whether an answer that is spelt differently still means the gold one."""

import math
from fractions import Fraction
from typing import Any

from e2cam.tasks.grading.latex import Formula


def is_close(answer: str, gold: str) -> bool:
    """Equal to six decimals and five digits, so that 0.333333 counts as 1/3."""
    if answer.lstrip("-").isdigit() and gold.lstrip("-").isdigit():  # Fraction is slow
        return answer == gold
    exact = Fraction(gold)
    return abs(Fraction(answer) - exact) <= min(Fraction(1, 10**6), abs(exact) / 10**5)


def is_same_formula(answer: str, gold: str) -> bool:
    """As math-verify judges. Either side may leave out the unit."""
    if not (isinstance(answer, Formula) and isinstance(gold, Formula)):
        return False
    from math_verify import verify

    return (
        len({formula.unit.rstrip("es") for formula in (answer, gold) if formula.unit}) < 2
        and _is_small(answer.parsed)
        and _is_small(gold.parsed)
        and verify(gold.parsed, answer.parsed, allow_set_relation_comp=True, timeout_seconds=None)
    )


def _is_small(parsed: Any) -> bool:
    """Whether SymPy soon expands it and, if it is a relation, solves it."""
    from sympy import Function, Pow, Rel

    powers = {p: abs(p.exp) if p.exp.is_number else 3 for p in parsed.atoms(Pow)}
    if parsed.has(Rel):
        return bool(max(powers.values(), default=0) <= 2) and not parsed.has(Function)
    return bool(math.prod(max(n, 1) for p, n in powers.items() if p.base.args) <= 30)

"""Budgets: E25+N20 removes 25% of the edges and 20% of the agents, T0.4 whatever scores under
0.4, A50 saves 50% of the cost by deciding as a run unfolds,
and `auto` is the budget that calibration chose."""

import re
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Final, Literal

from pydantic import Field, PlainSerializer, PlainValidator

from e2cam.errors import E2camError
from e2cam.settings import OneOrMany

AUTO: Final = "auto"
_NUMBER = r"([0-9]{1,3}(?:\.[0-9]{1,6})?)"
_BUDGET = re.compile(rf"\s*E{_NUMBER}\s*\+\s*N{_NUMBER}\s*", re.IGNORECASE)
_THRESHOLD = re.compile(rf"\s*T{_NUMBER}\s*", re.IGNORECASE)
_ADAPTIVE = re.compile(rf"\s*A{_NUMBER}\s*(?:\+\s*S([1-9][0-9]{{0,3}})\s*)?", re.IGNORECASE)
_SHARES = "E<edges>+N<agents> with the percentages to remove, each from 0 to 100, as in E25+N20."
_ANY = (
    "auto, A<saving> for an adaptive explainer (in percent, as in A50), T<score> to remove what "
    f"scores under it (from 0 to 1, as in T0.4), or {_SHARES}"
)


@dataclass(frozen=True)
class Budget:
    """Percentages removed. They are decimals, so that halves round as written."""

    edges: Decimal
    agents: Decimal

    @classmethod
    def parse(cls, text: str) -> "Budget":
        """Percentages alone, as labels hold them. `parse_budget` reads every kind."""
        if budget := _shares(text):
            return budget
        raise E2camError(f"{text[:60]!r} is not a budget. Write {_SHARES}")

    def __str__(self) -> str:
        return f"E{self.edges.normalize():f}+N{self.agents.normalize():f}"


@dataclass(frozen=True)
class Threshold:
    """Removes the edges and agents that score under it, so how many go varies by question."""

    score: Decimal

    def __str__(self) -> str:
        return f"T{self.score.normalize():f}"


@dataclass(frozen=True)
class Adaptive:
    """Saves this percentage of the cost on average. A50+S2 takes at most two steps in sequence."""

    share: Decimal
    max_steps: int | None = None

    @property
    def static(self) -> Budget:
        """The nearest budget for rules that choose beforehand."""
        return Budget(Decimal(0), self.share)

    def __str__(self) -> str:
        return f"A{self.share.normalize():f}" + (f"+S{self.max_steps}" if self.max_steps else "")


Cut = Budget | Threshold | Adaptive  # needs no calibration
AnyBudget = Cut | Literal["auto"]

NO_PRUNING = Budget(Decimal(0), Decimal(0))
BUDGET_GRID = tuple(
    Budget(Decimal(edges), Decimal(agents))
    for edges in (0, 25, 50, 75)
    for agents in (0, 20, 40, 60)
)


# For settings, which hold budgets as text.
BudgetText = Annotated[
    Budget, PlainValidator(lambda value: Budget.parse(str(value))), PlainSerializer(str)
]
Budgets = Annotated[tuple[BudgetText, ...], Field(min_length=1), OneOrMany]


def parse_budget(text: str) -> AnyBudget:
    """Whatever a user may write as a budget. `str` of the result reads back as the same."""
    if text.strip().lower() == AUTO:
        return AUTO
    if (match := _THRESHOLD.fullmatch(text)) and Decimal(match[1]) <= 1:
        return Threshold(Decimal(match[1]))
    match = _ADAPTIVE.fullmatch(text)
    if match and ((share := Decimal(match[1])) == 0 or 1 <= share < 100):
        return Adaptive(share, int(match[2]) if match[2] else None)
    # E0.25+N0.2 is meant as fractions, and would remove nothing.
    if (budget := _shares(text)) and not 0 < max(budget.edges, budget.agents) < 1:
        return budget
    raise E2camError(f"{text[:60]!r} is not a budget. Write {_ANY}")


def bounded(budget: AnyBudget, max_steps: int | None) -> AnyBudget:
    if max_steps is None:
        return budget
    if not (isinstance(budget, Adaptive) and isinstance(max_steps, int) and max_steps >= 1):
        raise E2camError("max_steps is a number from 1 up, for an adaptive budget such as A50.")
    return Adaptive(budget.share, max_steps)


def _shares(text: str) -> Budget | None:
    match = _BUDGET.fullmatch(text)
    if not match or max(map(Decimal, match.groups())) > 100:
        return None
    return Budget(*map(Decimal, match.groups()))

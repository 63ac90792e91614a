"""Budgets: E25+N20 removes 25% of the edges and 20% of the agents."""

import re
from dataclasses import dataclass
from decimal import Decimal

from e2cam.errors import E2camError

_SHARE = r"([0-9]{1,3}(?:\.[0-9]{1,6})?)"
_BUDGET = re.compile(rf"\s*E{_SHARE}\s*\+\s*N{_SHARE}\s*", re.IGNORECASE)


@dataclass(frozen=True)
class Budget:
    """Percentages removed. They are decimals, so that halves round as written."""

    edges: Decimal
    agents: Decimal

    @classmethod
    def parse(cls, text: str) -> "Budget":
        match = _BUDGET.fullmatch(text)
        if not match or max(map(Decimal, match.groups())) > 100:
            raise E2camError(
                f"{text!r} is not a budget. Write E<edges>+N<agents> with the percentages to "
                "remove, each from 0 to 100, as in E25+N20."
            )
        return cls(*map(Decimal, match.groups()))

    def __str__(self) -> str:
        return f"E{self.edges.normalize():f}+N{self.agents.normalize():f}"


BUDGET_GRID = tuple(
    Budget(Decimal(edges), Decimal(agents))
    for edges in (0, 25, 50, 75)
    for agents in (0, 20, 40, 60)
)

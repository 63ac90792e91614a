"""What a budget's saving or loss was measured on, and whether a team is still like that."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from statistics import fmean
from typing import Any

from pydantic import BaseModel, Field

from e2cam.explainer.role_averages import name_of, role_of
from e2cam.graph.budget import Adaptive, Cut
from e2cam.graph.team import Team
from e2cam.graph.team_file import graph_id
from e2cam.hashing import digest
from e2cam.llm.calls import Price, Sampling
from e2cam.runtime.run import DECIDER
from e2cam.runtime.runner import Prices, prices_of

Rates = tuple[Price, ...]  # what each agent's tokens count for, and last the decider's
Traits = dict[str, str]  # digests, under the names that messages give them
NO_PRICES: Prices = {}
_PER_TOKEN = Price(1, 1)


@dataclass(frozen=True)
class Use:
    """Where a budget is to be applied. None stands for what the caller has no say in."""

    teams: Sequence[Team]
    max_steps: int | None = None
    prices: Prices = field(default_factory=dict)
    llm: str | None = None
    sampling: Sampling | None = None
    topology: dict[str, Any] | None = None


def rates_of(team: Team, prices: Prices = NO_PRICES) -> Rates:
    """Money where every agent has a price, or else tokens. The dearest rate is 1."""
    found = prices_of(team, prices)
    known = [price for agent in team.agent_ids if (price := found[agent])]
    if len(known) < len(team.agents) or not any(price.of(1, 1) for price in known):
        return (_PER_TOKEN,) * (len(team.agents) + 1)
    usual = Price(fmean(p.input for p in known), fmean(p.output for p in known))
    known.append((team.calls_decider and found[DECIDER]) or usual)
    most = max(max(price.input, price.output) for price in known)
    return tuple(Price(round(p.input / most, 9), round(p.output / most, 9)) for p in known)


def traits_of(team: Team, prices: Prices = NO_PRICES) -> Traits:
    return _traits(team.without_documents(), rates_of(team, prices))


def shared_traits(teams: Iterable[Team], prices: Prices = NO_PRICES) -> Traits:
    """What varies among them, as a designer's edges do, may vary later too."""
    first, *others = [traits_of(team, prices) for team in set(teams)] or [{}]
    return {name: own for name, own in first.items() if all(own == o[name] for o in others)}


def unrecorded_traits(**known: Iterable[str]) -> Traits:
    """For files that hold none. Prices and pins count as absent, so either is a change."""
    return _digests(
        {"prices": [(1.0, 1.0)], "pins": []} | {name: sorted(of) for name, of in known.items()}
    )


def differences(then: Mapping[str, object], now: Mapping[str, object]) -> list[str]:
    return [name for name, value in then.items() if now.get(name) != value]


class Scope(BaseModel):
    """What a calibration's promise holds for."""

    llm: str
    sampling: dict[str, Any]
    dataset: str
    topology: dict[str, Any]
    graph_id: str | None  # where every task had the same team, but for its documents
    team: Traits = Field(default_factory=unrecorded_traits)  # what all its teams shared
    gauges: tuple[str, ...] = ()  # digests of those that calibration set, if the budget reads any

    @classmethod
    def of(cls, use: Use, dataset: str, budget: Cut, gauges: Iterable[str]) -> "Scope":
        teams = {team.without_documents() for team in use.teams}
        graphs = set(map(graph_id, teams))
        return cls(
            llm=str(use.llm),
            sampling=vars(use.sampling),
            dataset=dataset,
            topology=use.topology or {},
            graph_id=graphs.pop() if len(graphs) == 1 else None,
            team=shared_traits(teams, use.prices if isinstance(budget, Adaptive) else {}),
            gauges=tuple(gauges),
        )


@lru_cache(maxsize=512)
def _traits(team: Team, rates: Rates) -> Traits:
    pairs = [(float(rate.input), float(rate.output)) for rate in rates]
    roles = list(map(role_of, team.agents))
    own = ((role_of(a), a.prompt, a.sampling, str(a.function), a.runs_code) for a in team.agents)
    some = [(a.id, a.price.input, a.price.output) for a in team.agents if a.price]
    return _digests(
        {
            "size": len(team.agents),
            "roles": sorted({*roles, *["Decider"] * team.calls_decider}),
            "prompts": sorted(map(str, own)),
            "edges": sorted({name_of(team, edge) for edge in team.edges}),
            "number of edges": len(team.edges),
            "rounds": team.rounds,
            "decider": [team.decider, str(team.decider_function), team.output],
            "pins": sorted(map(str, team.keep)),
            "prices": sorted(set(pairs)),
            # Pruning weighs these even where other agents have none.
            "own prices": sorted(some) if len(some) < len(roles) else [],
            "agents' prices": len(set(pairs)) > 1 and sorted(zip([*roles, ""], pairs, strict=True)),
        }
    )


def _digests(values: Mapping[str, object]) -> Traits:
    return {name: digest(value)[:12] for name, value in values.items()}

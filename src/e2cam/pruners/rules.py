"""The shipped rules, by the names that `pruners=` takes."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from e2cam.errors import E2camError, suggest
from e2cam.graph.budget import Adaptive, AnyBudget
from e2cam.graph.team import Team
from e2cam.pruners import static
from e2cam.pruners.base import Pruner, PruningCase, Strategy
from e2cam.pruners.stopping import SettledVote, TwoAgree


@dataclass(frozen=True)
class Rule:
    prune: Callable[[PruningCase], Team | Strategy]
    needs_averages: bool = False
    follows_explainer: bool = False  # so it has a run for each training seed
    keeps_budget: bool = False  # for the bound on its calls


RULES = {
    "random": Rule(static.at_random, follows_explainer=True, keeps_budget=True),
    "role_averages": Rule(static.role_averages, needs_averages=True, keeps_budget=True),
    "best_single": Rule(static.best_single, needs_averages=True),
    "two_agree": Rule(TwoAgree.of, needs_averages=True),
    "settled_vote": Rule(SettledVote.of, needs_averages=True),
    "self_consistency": Rule(static.self_consistency, needs_averages=True, follows_explainer=True),
    "random_tokens": Rule(static.random_tokens, follows_explainer=True),
    "degree": Rule(static.degree, keeps_budget=True),
    "no_edges": Rule(static.no_edges),
}


def rules_for(
    budget: AnyBudget, more: Iterable[str], has_averages: bool, own: Mapping[str, Pruner] = {}
) -> dict[str, Rule]:
    """Those that every evaluation shows, then `more`, then the user's own."""
    usual = ["random", "role_averages", "best_single"]
    usual += ["two_agree", "settled_vote"] * isinstance(budget, Adaptive)
    names = [name for name in usual if has_averages or not RULES[name].needs_averages]
    for name in more:
        if name not in RULES:
            raise E2camError(f"There is no pruner {name!r}. {suggest(name, RULES)}")
        if RULES[name].needs_averages and not has_averages:
            raise E2camError(
                f"{name} needs role averages, and this explainer has none. Train it again."
            )
        names.append(name)
    return {name: RULES[name] for name in names} | {name: Rule(p.prune) for name, p in own.items()}

"""The shipped rules, by the names that `pruners=` takes."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from e2cam.errors import E2camError, suggest
from e2cam.explainer.role_averages import role_of
from e2cam.graph.budget import Adaptive, AnyBudget
from e2cam.graph.team import Team
from e2cam.pruners import static
from e2cam.pruners.base import Pruner, PruningCase, Strategy
from e2cam.pruners.stopping import FirstReadable, LogisticStop, SettledVote, TwoAgree
from e2cam.runtime.run import Case


@dataclass(frozen=True)
class Rule:
    prune: Callable[[PruningCase], Team | Strategy]
    needs_averages: bool = False
    follows_explainer: bool = False  # so it has a run for each training seed
    keeps_budget: bool = False  # for the bound on its calls
    is_alone: bool = False  # likewise: one agent answers


RULES = {
    "random": Rule(static.at_random, follows_explainer=True, keeps_budget=True),
    "role_averages": Rule(static.role_averages, needs_averages=True, keeps_budget=True),
    "best_single": Rule(static.best_single, needs_averages=True, is_alone=True),
    "best_k": Rule(static.best_k, needs_averages=True, keeps_budget=True),
    "similarity": Rule(static.similarity, keeps_budget=True),
    "one_call": Rule(static.one_call, is_alone=True),
    "two_agree": Rule(TwoAgree.of, needs_averages=True),
    "first_readable": Rule(FirstReadable.of, needs_averages=True),
    "logistic_stop": Rule(LogisticStop.of, needs_averages=True),
    "settled_vote": Rule(SettledVote.of, needs_averages=True),
    "self_consistency": Rule(static.self_consistency, needs_averages=True, follows_explainer=True),
    "random_tokens": Rule(static.random_tokens, follows_explainer=True),
    "degree": Rule(static.degree, keeps_budget=True),
    "no_edges": Rule(static.no_edges),
}


def rules_for(
    budget: AnyBudget,
    more: Iterable[str],
    has_averages: bool,
    own: Mapping[str, Pruner] = {},
    cases: Sequence[Case] = (),
) -> dict[str, Rule]:
    """Those that apply to the cases, then `more`, then the user's own."""
    usual = ["random", "role_averages", "best_single"]
    if has_averages:  # and so an explainer, whose encoder `similarity` uses
        usual += _where_they_apply(cases)
    if isinstance(budget, Adaptive):
        usual += ["two_agree", "settled_vote", "first_readable", "logistic_stop"]
    if any(team.program for _, team in cases):  # which decides for itself who is asked
        usual = ["random", "role_averages"]
        if unfit := [n for n in more if not (n == "no_edges" or RULES[n].keeps_budget)]:
            raise E2camError(f"The pruner {unfit[0]} cannot run a program. Leave it out.")
    names = [name for name in usual if has_averages or not RULES[name].needs_averages]
    for name in more:
        if name not in RULES:
            raise E2camError(f"There is no pruner {name!r}. {suggest(name, RULES)}")
        if name == "logistic_stop" and not isinstance(budget, Adaptive):
            raise E2camError(f"{name} saves a share of the calls. Give a budget such as A50.")
        if RULES[name].needs_averages and not has_averages:
            raise E2camError(
                f"{name} needs role averages, and this explainer has none. Train it again."
            )
        names.append(name)
    return {name: RULES[name] for name in names} | {name: Rule(p.prune) for name, p in own.items()}


def _where_they_apply(cases: Sequence[Case]) -> list[str]:
    """A rule that cannot tell the agents apart would only pay for random pruning again."""
    teams = [team.agents for _, team in cases]
    has_documents = any(task.documents for task, _ in cases)
    applies = {
        "best_k": any(len(set(map(role_of, agents))) > 1 for agents in teams),
        "similarity": has_documents
        or any(len({(a.role, a.prompt, a.documents) for a in agents}) > 1 for agents in teams),
        "one_call": has_documents,
    }
    return [name for name in applies if applies[name]]

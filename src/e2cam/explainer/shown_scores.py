"""Scores for people to read, which tell parts apart even where a budget removes none of them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from e2cam.graph.budget import AnyBudget, Budget
from e2cam.graph.pruning import Scores
from e2cam.graph.team import Team

if TYPE_CHECKING:
    from e2cam.explainer.trained import TrainedExplainer


def shown_scores(
    explainer: "TrainedExplainer",
    teams: Sequence[Team],
    questions: Sequence[str],
    budget: AnyBudget,
) -> list[Scores]:
    """They prune as `explainer.score` does.

    That gives the chance of being kept, which is 1 for all where a budget keeps every edge, or
    every agent. Those parts get their scores at the mean of the training budgets instead.
    """
    cut, rule = explainer.resolve(budget), explainer.card.pruning
    scores = explainer.score(teams, questions, budget)  # which checks that `auto` holds
    if not isinstance(cut, Budget):
        return scores
    all_agents = [rule.agents_kept(team, cut) == len(team.agents) for team in teams]
    all_edges = [0 < rule.edges_kept(team, cut) == len(team.edges) for team in teams]
    if not any(all_agents + all_edges):
        return scores
    usual = explainer.score(teams, questions, explainer.mean_budget)
    return [
        Scores((mean if agents else own).agents, (mean if edges else own).edges)
        for own, mean, agents, edges in zip(scores, usual, all_agents, all_edges, strict=True)
    ]

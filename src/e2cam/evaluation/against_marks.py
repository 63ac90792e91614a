"""Explanations scored against a benchmark's marks. It needs no LLM."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import TYPE_CHECKING, Any

import numpy as np

from e2cam.errors import E2camError
from e2cam.evaluation.agreement import utilities
from e2cam.evaluation.plan import (
    EXPLAINER,
    ROLE_AVERAGES,
    SIMILARITY,
    Choice,
    Comparison,
    Pruned,
    explainer_arms,
)
from e2cam.evaluation.statistics import mean_columns, task_means
from e2cam.explainer.metrics import ranking_metrics
from e2cam.graph.budget import AnyBudget, Budget, Threshold
from e2cam.graph.pruning import PruningRule, Scores, prune
from e2cam.graph.team import Team
from e2cam.labeling.labels import Label
from e2cam.pruners.static import similarity_scores
from e2cam.runtime.run import Case
from e2cam.simulation.marks import Marks
from e2cam.tasks.task import Task

if TYPE_CHECKING:
    from e2cam.explainer.trained import TrainedExplainer

FORMAT = "e2cam-marks/1"
Row = dict[str, Any]
_HIGHEST = {"agent_auc": 1, "edge_auc": 1, "agents_kept": 100, "all_kept": 100}  # of each figure
_Found = tuple[int, str, dict[str, float]]  # a training seed, a task's id, and the figures


def _row(arm: str, found: Sequence[_Found], calls: float | None = None) -> Row:
    row: Row = {"pruner": arm, "n": len({task for _, task, _ in found})}
    tables = {}
    for name, highest in _HIGHEST.items():
        values = ((training, task, figures[name]) for training, task, figures in found)
        tables[name] = task_means(each for each in values if not np.isnan(each[2]))
        row |= mean_columns(name, tables[name], 0, highest)
    return row | {"edge_n": tables["edge_auc"].shape[1] or None, "calls": calls, "format": FORMAT}


def _figures(task: Task, team: Team, kept: Team, scores: Scores | None) -> dict[str, float]:
    marks, held = Marks.of(task), {text for agent in kept.agents for text in agent.documents}
    return {
        "agent_auc": _auc(scores.agents, marks.needed_agents(team)) if scores else np.nan,
        "edge_auc": _auc(scores.edges, marks.needed_edges(team)) if scores else np.nan,
        "agents_kept": 100.0 * (marks.supporting <= held),
        "all_kept": 100.0 * marks.all_kept(team, kept),
    }


def _auc(scores: Mapping[Any, float], needed: Sequence[object]) -> float:
    """NaN where no part is needed, or every part is."""
    if not needed:
        return np.nan
    values, truth = np.array([(score, part in needed) for part, score in scores.items()]).T
    return float(ranking_metrics(values, truth, np.zeros(len(values), dtype=int), 1)["auc"][0])


def score_arms_by_marks(
    dataset: str,
    cases: Sequence[Case],
    explainers: Sequence["TrainedExplainer"],
    comparison: Comparison,
    other_arms: Pruned,
) -> list[Row]:
    """For each arm that chooses before anyone speaks, on the tasks that have marks."""
    teams, questions = [team for _, team in cases], [task.statement for task, _ in cases]
    card, budget = explainers[0].card, comparison.budget
    near = [similarity_scores(*case, card.encoder) for case in zip(teams, questions, strict=True)]
    scores = {SIMILARITY: [near]}
    if card.role_averages:
        scores[ROLE_AVERAGES] = [list(map(card.role_averages.scores, teams))]
    if isinstance(budget, Budget | Threshold):
        # The scores that are judged also prune, so that a team's features are built once.
        scores[EXPLAINER], kept = [], list[Sequence[Choice]]()
        for explainer in explainers:
            scores[EXPLAINER].append(found := explainer.score(teams, questions, budget))
            each, rule = zip(teams, found, questions, strict=True), explainer.card.pruning
            kept.append([prune(team, own, budget, rule, question) for team, own, question in each])
        pruned = {EXPLAINER: kept}
    else:
        pruned = explainer_arms(explainers, cases, budget)
    trials = comparison.plan(cases, {**pruned, **other_arms})
    arms = defaultdict[str, list[_Found]](list)
    for index, trial in enumerate(trials):
        for entry in trial.entries if trial.task.has_marks else ():
            if isinstance(entry.choice, Team):
                seeds = scores.get(entry.pruner)
                own = seeds[entry.training % len(seeds)][index] if seeds else None
                figures = _figures(trial.task, trial.team, entry.choice, own)
                arms[entry.pruner].append((entry.training, trial.task.id, figures))
    return [{"dataset": dataset, "budget": str(budget)} | _row(*arm) for arm in arms.items()]


def score_labels_by_marks(labels: Iterable[Label], tasks: Sequence[Task], budget: AnyBudget) -> Row:
    """A team is pruned by its label's utilities, as an explainer would by its scores."""
    if not isinstance(budget, Budget | Threshold):
        raise E2camError(f"Labels cannot prune at {budget}. Give a budget such as E0+N40.")
    marked = {(task.id, task.statement): task for task in tasks if task.has_marks}
    explained, calls = [], []
    for label in (label for label in labels if not label.failure):
        task, team = marked.get((label.task_id, label.question)), label.read_team()
        held = {text for agent in team.agents for text in agent.documents}
        if task is None or held != {document.shown for document in task.documents}:
            raise E2camError(
                f"The data set has no marks for {label.task_id} as it was labelled. Give the "
                f"dataset= of these labels, which is {label.dataset}."
            )
        scores = utilities(label)
        kept = prune(team, scores, budget, label.pruning_rule or PruningRule(), task.id)
        explained.append((0, task.id, _figures(task, team, kept, scores)))
        calls.append(label.calls_taken)
    if not explained:
        raise E2camError("There is no finished label to score. Run `e2cam label` first.")
    mean = None if None in calls else fmean(filter(None, calls))
    row = _row(f"{label.conditions.labeler}_labels", explained, mean)
    return {"dataset": label.dataset, "budget": str(budget)} | row

"""Explanations scored against a benchmark's marks. It needs no LLM."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import TYPE_CHECKING, Any

import numpy as np

from e2cam.errors import E2camError
from e2cam.evaluation.plan import EXPLAINER, ROLE_AVERAGES, SIMILARITY, Trial
from e2cam.evaluation.statistics import mean_of_strata
from e2cam.explainer.metrics import ranking_metrics
from e2cam.graph.budget import Adaptive, AnyBudget, Budget, Threshold
from e2cam.graph.pruning import PruningRule, Scores, prune
from e2cam.graph.team import Team
from e2cam.graph.team_file import team_from_dict
from e2cam.labeling.labels import Label
from e2cam.pruners.static import similarity_scores
from e2cam.simulation.marks import Marks
from e2cam.tasks.task import Task

if TYPE_CHECKING:
    from e2cam.explainer.trained import TrainedExplainer

FORMAT = "e2cam-marks/1"
Row = dict[str, Any]


@dataclass(frozen=True)
class _Explained:
    task: Task
    team: Team
    kept: Team
    scores: Scores | None
    training: int = 0


def _row(arm: str, explained: Sequence[_Explained], calls: float | None = None) -> Row:
    cells: dict[str, dict[int, dict[str, list[float]]]]  # by figure, training seed and task
    cells = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    for case in explained:
        for name, value in _figures(case).items():
            if not np.isnan(value):
                cells[name][case.training][case.task.id].append(value)
    row: Row = {"pruner": arm, "n": len({case.task.id for case in explained})}
    for name, most in {"agent_auc": 1, "edge_auc": 1, "agents_kept": 100, "all_kept": 100}.items():
        if table := [list(map(fmean, tasks.values())) for tasks in cells[name].values()]:
            row |= mean_of_strata([table], 0, most).columns(name)
        else:
            row |= dict.fromkeys([name, f"{name}_low", f"{name}_high"])
    with_edges = len(cells["edge_auc"][0]) or None
    return row | {"edge_n": with_edges, "calls": calls, "format": FORMAT}


def _figures(case: _Explained) -> dict[str, float]:
    marks, team = Marks.of(case.task), case.team
    held = {text for agent in case.kept.agents for text in agent.documents}
    figures = {
        "agents_kept": 100.0 * (marks.supporting <= held),
        "all_kept": 100.0 * marks.all_kept(team, case.kept),
    }
    if case.scores:
        figures["agent_auc"] = _auc(case.scores.agents, marks.needed_agents(team))
        figures["edge_auc"] = _auc(case.scores.edges, marks.needed_edges(team))
    return figures


def _auc(scores: Mapping[Any, float], needed: Sequence[object]) -> float:
    """NaN where no part is needed, or every part is."""
    if not needed:
        return np.nan
    values, truth = np.array([(score, part in needed) for part, score in scores.items()]).T
    return float(ranking_metrics(values, truth, np.zeros(len(values), dtype=int), 1)["auc"][0])


def score_arms_by_marks(
    dataset: str,
    trials: Sequence[Trial],
    explainers: Sequence["TrainedExplainer"],
    budget: AnyBudget,
) -> list[Row]:
    """For each arm that chooses before anyone speaks, on the tasks that have marks."""
    if not (explainers and any(trial.task.has_marks for trial in trials)):
        return []
    teams, questions = [t.team for t in trials], [t.task.statement for t in trials]
    card = explainers[0].card
    near = [similarity_scores(*case, card.encoder) for case in zip(teams, questions, strict=True)]
    scores = {SIMILARITY: [near]}
    if card.role_averages:
        scores[ROLE_AVERAGES] = [list(map(card.role_averages.scores, teams))]
    if not isinstance(budget, Adaptive):
        scores[EXPLAINER] = [explainer.score(teams, questions, budget) for explainer in explainers]
    arms = defaultdict[str, list[_Explained]](list)
    for index, trial in enumerate(trials):
        for entry in trial.entries if trial.task.has_marks else ():
            if isinstance(entry.choice, Team):
                seeds = scores.get(entry.pruner)
                own = seeds[entry.training % len(seeds)][index] if seeds else None
                found = _Explained(trial.task, trial.team, entry.choice, own, entry.training)
                arms[entry.pruner].append(found)
    return [{"dataset": dataset, "budget": str(budget)} | _row(*arm) for arm in arms.items()]


def score_labels_by_marks(labels: Iterable[Label], tasks: Sequence[Task], budget: AnyBudget) -> Row:
    """A team is pruned by its label's utilities, as an explainer would by its scores."""
    if not isinstance(budget, Budget | Threshold):
        raise E2camError(f"Labels cannot prune at {budget}. Give a budget such as E0+N40.")
    marked = {(task.id, task.statement): task for task in tasks if task.has_marks}
    explained, calls = [], []
    for label in (label for label in labels if not label.failure):
        task, team = marked.get((label.task_id, label.question)), team_from_dict(label.team)
        held = {text for agent in team.agents for text in agent.documents}
        if task is None or held != {document.shown for document in task.documents}:
            raise E2camError(
                f"The data set has no marks for {label.task_id} as it was labelled. Give the "
                f"dataset= of these labels, which is {label.dataset}."
            )
        scores = Scores(
            {node.id: node.utility or 0 for node in label.nodes},
            {edge.edge: edge.utility or 0 for edge in label.edges},
        )
        kept = prune(team, scores, budget, label.pruning_rule or PruningRule(), task.id)
        explained.append(_Explained(task, team, kept, scores))
        calls.append(label.calls_taken)
    if not explained:
        raise E2camError("There is no finished label to score. Run `e2cam label` first.")
    mean = None if None in calls else fmean(filter(None, calls))
    row = _row(f"{label.conditions.labeler}_labels", explained, mean)
    return {"dataset": label.dataset, "budget": str(budget)} | row

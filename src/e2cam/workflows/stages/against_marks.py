"""Scoring explainers and labels against the marks of their tasks."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from e2cam.errors import E2camError
from e2cam.evaluation.against_marks import Row, arm_rows, label_row
from e2cam.evaluation.plan import EXPLAINER, ROLE_AVERAGES, SIMILARITY, Trial
from e2cam.graph.budget import Adaptive, AnyBudget, Budget, Threshold
from e2cam.labeling.labels import Label
from e2cam.pruners.static import similarity_scores
from e2cam.tasks.task import Task

if TYPE_CHECKING:
    from e2cam.explainer.trained import TrainedExplainer


def score_arms_by_marks(
    dataset: str,
    trials: Sequence[Trial],
    explainers: Sequence["TrainedExplainer"],
    budget: AnyBudget,
) -> list[Row]:
    """Empty where no task has marks."""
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
    return arm_rows(trials, scores, dataset=dataset, budget=str(budget))


def score_labels_by_marks(labels: Iterable[Label], tasks: Sequence[Task], budget: AnyBudget) -> Row:
    if not isinstance(budget, Budget | Threshold):
        raise E2camError(f"Labels cannot prune at {budget}. Give a budget such as E0+N40.")
    marked = {(task.id, task.statement): task for task in tasks if task.has_marks}
    found = [(marked.get((x.task_id, x.question)), x) for x in labels if not x.failure]
    if not found:
        raise E2camError("There is no finished label to score. Run `e2cam label` first.")
    for task, label in found:
        held = {text for node in label.team["nodes"] for text in node.get("documents", ())}
        if task is None or held != {document.shown for document in task.documents}:
            raise E2camError(
                f"The data set has no marks for {label.task_id} as it was labelled. Give the "
                f"dataset= of these labels, which is {label.dataset}."
            )
    return label_row(((task, label) for task, label in found if task), budget)

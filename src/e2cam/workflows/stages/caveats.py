"""Warnings that an evaluation flatters an explainer or its budget."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from e2cam.graph.budget import NO_PRUNING
from e2cam.hashing import question_digest
from e2cam.tasks.task import Task
from e2cam.workflows.session import Session

if TYPE_CHECKING:
    from e2cam.explainer.calibration import Calibration
    from e2cam.explainer.trained import TrainedExplainer


def warn_of_overlap(
    session: Session, explainers: Sequence["TrainedExplainer"], tasks: Sequence[Task]
) -> int:
    """The number of tasks that training saw."""
    questions = list({task.statement for task in tasks})
    if seen := max(explainer.count_seen(questions) for explainer in explainers):
        session.warn(f"The explainer was trained on {seen} of these tasks, which flatters it.")
    digests = set(map(question_digest, questions))
    for calibration in filter(None, (explainer.calibration for explainer in explainers)):
        if used := len(digests.intersection(calibration.questions)):
            session.warn(f"Calibration used {used} of these tasks, which flatters its budget.")
    return seen


def warn_of_calibration(session: Session, calibration: "Calibration", dataset: str) -> None:
    """Only the user knows whether tasks under another name are like those that it ran."""
    if calibration.budget == NO_PRUNING:
        session.warn("Calibration found no safe budget, so budget=auto prunes nothing.")
    elif (then := calibration.scope.dataset) != dataset:
        session.warn(f"The budget was calibrated on {then}, and holds only for tasks like those.")

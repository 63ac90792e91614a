"""What would make an evaluation flatter an explainer or its budget."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from e2cam.graph.budget import AUTO, NO_PRUNING
from e2cam.hashing import question_digest
from e2cam.tasks.task import Task
from e2cam.workflows.session import Session
from e2cam.workflows.stages.evaluate_settings import EvaluateSettings

if TYPE_CHECKING:
    from e2cam.explainer.calibration import Calibration
    from e2cam.explainer.trained import TrainedExplainer


def unseen_tasks(
    settings: EvaluateSettings, explainers: Sequence["TrainedExplainer"], tasks: list[Task]
) -> tuple[list[Task], list[str]]:
    """Those to test on, with warnings. If all were seen, it is the fit to them that is wanted."""
    seen = {question for explainer in explainers for question in explainer.card.questions}
    by = "The explainer was trained"
    if settings.budget == AUTO:
        seen.update(*(e.calibration.questions for e in explainers if e.calibration))
        by += ", or its budget calibrated,"
    if unseen := [task for task in tasks if question_digest(task.statement) not in seen]:
        count = len(tasks) - len(unseen)
        warning = f"{by} on {count} of these tasks, which are left out."
        return unseen[: settings.limit], [warning] if count else []
    tasks = tasks[: settings.limit]
    return tasks, [f"{by} on {len(tasks)} of these tasks, which is all of them. That flatters it."]


def warn_of_calibration(session: Session, calibration: "Calibration", dataset: str) -> None:
    """Only the user knows whether tasks under another name are like those that it ran."""
    if calibration.budget == NO_PRUNING:
        session.warn("Calibration found no safe budget, so budget=auto prunes nothing.")
    elif (then := calibration.scope.dataset) != dataset:
        session.warn(f"The budget was calibrated on {then}, and holds only for tasks like those.")

"""Warnings that an evaluation flatters an explainer, or lies outside its calibration."""

import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING

from e2cam.graph.budget import NO_PRUNING
from e2cam.hashing import question_digest
from e2cam.tasks.task import Task
from e2cam.workflows.session import Session

if TYPE_CHECKING:
    from e2cam.explainer.calibration import Calibration, Scope
    from e2cam.explainer.trained import TrainedExplainer

_log = logging.getLogger(__name__)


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


def warn_of_scope(calibration: "Calibration", now: "Scope") -> None:
    then = calibration.scope
    if calibration.budget == NO_PRUNING:
        _log.warning("Calibration found no safe budget, so budget=auto prunes nothing.")
        return
    # One team is known by its graph, wherever its file lies. The pruner checks that.
    same_team = then.graph_id or then.topology == now.topology
    differences = {
        f"the model {then.llm}": then.llm != now.llm,
        "other sampling settings": then.sampling != now.sampling,
        f"the tasks of {then.dataset}": then.dataset != now.dataset,
        "other topology settings": not same_team,
    }
    if changed := " and ".join(name for name, differs in differences.items() if differs):
        _log.warning("The budget was calibrated with %s, so its promise may not hold.", changed)

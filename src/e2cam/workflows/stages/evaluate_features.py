"""`e2cam evaluate` on a pipeline: pruning or repairing its features, for each problem."""

import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from e2cam.errors import E2camError
from e2cam.evaluation.pipeline_trials import RETRY, PipelineTrials, have_learned, pipeline_setting
from e2cam.evaluation.plan import UNPRUNED
from e2cam.evaluation.records import Record
from e2cam.evaluation.results import Setting
from e2cam.graph.team_file import graph_id
from e2cam.hashing import digest
from e2cam.labeling.cam.settings import PipelineSettings, code_tasks, pipeline_budget
from e2cam.tasks.datasets.sources import GivenTasks
from e2cam.tasks.task import Task
from e2cam.workflows.session import Session
from e2cam.workflows.stages.evaluate_settings import EvaluateSettings

if TYPE_CHECKING:
    from e2cam.explainer.trained import TrainedExplainer

_log = logging.getLogger(__name__)


class FeatureEvaluation:
    def __init__(
        self, settings: EvaluateSettings, pipeline: PipelineSettings, tasks: list[Task]
    ) -> None:
        self._settings, self._pipeline = settings, pipeline.load(settings.backends)
        self.tasks = self.tasks_to_run = code_tasks(GivenTasks(tasks), "test", None)
        self.title = f"{settings.dataset.title}-{self._pipeline.name}"
        self.reference = RETRY if settings.repair else UNPRUNED

    def setting(self, session: Session, explainers: Sequence["TrainedExplainer"]) -> Setting:
        settings, pipeline = self._settings, self._pipeline
        budget = "" if settings.repair else str(settings.budget)
        return pipeline_setting(pipeline, session.llm_of(pipeline), settings.dataset.title, budget)

    def measure(
        self, session: Session, explainers: Sequence["TrainedExplainer"], folder: Path
    ) -> list[Record] | None:
        settings, card = self._settings, explainers[0].card
        budget = pipeline_budget(settings.budget)
        session.inputs["pipeline"] = digest(self._pipeline.plain)[:12]
        tasks = settings.own_tasks(self.tasks)
        trials = PipelineTrials(self._pipeline, tasks, settings.repeats, settings.seed)
        sampling = settings.sampling
        needed = "responsibility" if settings.repair else "omission"
        if not have_learned(explainers, needed):
            raise E2camError(
                f"The explainer has learned from no label of {needed}. Train it on the output of "
                "`e2cam label labeler=cam`."
            )
        if budget.edges and not settings.repair and not have_learned(explainers, "hiding"):
            raise E2camError(
                "The explainer's labels hid no reading. Use a budget with E0, or label with "
                "labeler.hide_readings=true."
            )
        if not (means := card.feature_means.get(graph_id(self._pipeline.graph), {})):
            _log.warning("The explainer has not seen this pipeline, so it has no global ranking.")
        if settings.repair:
            calls = trials.most_repair_calls(len(explainers))
            work = partial(
                trials.repairs, settings.repair, means.get("responsibility", {}), explainers
            )
        else:
            calls = trials.most_pruning_calls(len(explainers))
            work = partial(trials.pruning, budget, card.pruning, means, explainers)
        if session.dry_run:
            session.expect("evaluate", calls)
            return None
        return session.run("Evaluating", calls, work, sampling)

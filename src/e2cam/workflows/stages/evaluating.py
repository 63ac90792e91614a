"""The evaluation stage, for every command that has one."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import Field

from e2cam.errors import E2camError
from e2cam.evaluation.plan import Trial
from e2cam.evaluation.records import Record
from e2cam.evaluation.trials import run_trials
from e2cam.explainer.scope import Use
from e2cam.runtime.executor import Case
from e2cam.settings import Names, Section, plain
from e2cam.workflows.session import Session
from e2cam.workflows.stages.workload import WorkloadSettings

if TYPE_CHECKING:
    from e2cam.explainer.trained import TrainedExplainer


class ExplainerSettings(Section):
    keep: Names = ()  # agents and edges that must stay, as in 'keep=[checker,solver->checker]'
    trust_code: bool = False  # true lets an explainer load a model or encoder from outside e2cam
    loaded: Any = Field(None, exclude=True)  # from Python, in place of what its folder holds now

    def explainers(self, folders: Sequence[Path]) -> list["TrainedExplainer"]:
        return [self.loaded] if self.loaded else load_explainers(folders, self.trust_code)


def load_explainers(folders: Sequence[Path], trust_code: bool = False) -> list["TrainedExplainer"]:
    from e2cam.explainer.trained import TrainedExplainer

    explainers = [TrainedExplainer.load(folder, trust_code) for folder in folders]
    if len({explainer.card.weights_sha256 for explainer in explainers}) < len(explainers):
        raise E2camError("One explainer is listed twice. Give one for each training seed.")
    return explainers


def use_of(
    settings: WorkloadSettings,
    session: Session,
    cases: Sequence[Case],
    max_steps: int | None = None,
) -> Use:
    topology = {k: v for k, v in plain(settings.topology).items() if k not in ("graphs", "limit")}
    if designer := session.inputs.get("designer"):
        topology["weights"] = designer["weights"]
    return replace(session.use([team for _, team in cases], max_steps), topology=topology)


def evaluate_trials(session: Session, trials: Sequence[Trial]) -> list[Record] | None:
    """A dry run counts the calls, and gets None."""
    runs = [run for trial in trials for run in trial.known_runs]
    other_calls = sum(trial.most_other_calls for trial in trials)
    if session.dry_run:
        session.forecast("evaluate", runs, session.sampling)
        session.expect("evaluate", other_calls)
        return None
    requests = other_calls + sum(run.team.calls for run in runs)
    return session.run("Evaluating", requests, partial(run_trials, trials))

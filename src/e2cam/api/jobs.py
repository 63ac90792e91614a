"""`e2cam.label`, `e2cam.evaluate` and `e2cam.calibrate`: typed arguments for their workflows."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, cast

from e2cam.api.commands import explainer_settings, workflow_of
from e2cam.api.inputs import CACHE_DIR, StrPath, model_or_none, path_of
from e2cam.errors import E2camError, suggest
from e2cam.evaluation.results import ArmResult
from e2cam.frameworks.needs import require_team
from e2cam.graph.team import Team
from e2cam.labeling.e2.options import FastOptions, LabelerOptions, PaperOptions
from e2cam.labeling.summary import LabelSummary
from e2cam.runtime.blocking import blocking, hosted
from e2cam.runtime.judging import GraderFunction, SameAnswer
from e2cam.tasks.sandbox.sandbox import Isolation
from e2cam.tasks.task import Task
from e2cam.workflows.settings.checking import checked
from e2cam.workflows.settings.datasets import GivenTasks
from e2cam.workflows.settings.models import Model

if TYPE_CHECKING:
    from e2cam.api.explainer import Explainer

_LABELERS: dict[str, type[LabelerOptions]] = {"fast": FastOptions, "paper": PaperOptions}
_log = logging.getLogger(__name__)


async def label_async(
    team: Team,
    tasks: Iterable[Task],
    llm: Model | None = None,
    *,
    out: StrPath,
    grader: GraderFunction | None = None,
    same_answer: SameAnswer | None = None,
    labeler: Literal["fast", "paper"] = "fast",
    options: Mapping[str, object] | None = None,
    max_calls: int | None = None,
    seed: int = 0,
    dataset: str = "tasks",
    cache_dir: StrPath = CACHE_DIR,
    sandbox: Isolation = "bubblewrap",
) -> LabelSummary:
    """Measure what each edge and agent contributes, into `out`. The same call resumes.

    `options` holds the keys under `labeler.` of `e2cam label`, such as `repetitions`.
    """
    if labeler not in _LABELERS:
        raise E2camError(f"There is no labeler {labeler!r}. {suggest(str(labeler), _LABELERS)}")
    if not isinstance(options, Mapping | None):
        raise E2camError("options must be a dict, as in {'repetitions': 3}.")
    own: dict[str, Any] = {
        "labeler": checked(_LABELERS[labeler], dict(options or {})),
        "max_calls": max_calls,
    }
    shared = team, tasks, llm, out, grader, same_answer, seed, dataset, cache_dir, sandbox
    return cast(LabelSummary, await _job("label", *shared, **own))


async def evaluate_async(
    explainer: "Explainer",
    team: Team,
    tasks: Iterable[Task],
    llm: Model | None = None,
    *,
    budget: str,
    out: StrPath,
    grader: GraderFunction | None = None,
    same_answer: SameAnswer | None = None,
    repeats: int = 3,
    seed: int = 0,
    dataset: str = "tasks",
    cache_dir: StrPath = CACHE_DIR,
    sandbox: Isolation = "bubblewrap",
) -> dict[str, ArmResult]:
    """Run the team unpruned, pruned, and pruned by simple rules, on the same tasks and seeds.

    The results are under `none`, `explainer`, `random` and so on, and in `out` as `results.csv`.
    """
    own = {**explainer_settings(explainer), "budget": budget, "repeats": repeats}
    shared = team, tasks, llm, out, grader, same_answer, seed, dataset, cache_dir, sandbox
    return cast(dict[str, ArmResult], await _job("evaluate", *shared, **own))


async def calibrate_async(
    explainer: "Explainer",
    team: Team,
    tasks: Iterable[Task],
    llm: Model | None = None,
    *,
    out: StrPath,
    max_drop: float | None = 1.0,
    confidence: float = 0.95,
    budgets: Sequence[str] | None = None,
    grader: GraderFunction | None = None,
    same_answer: SameAnswer | None = None,
    repeats: int = 1,
    seed: int = 0,
    dataset: str = "tasks",
    cache_dir: StrPath = CACHE_DIR,
    sandbox: Isolation = "bubblewrap",
) -> str:
    """The budget that saves most within `max_drop` points, which `auto` then stands for.

    With None, it only sets the thresholds of adaptive budgets for this team and its prices.
    """
    own = {**explainer_settings(explainer), "max_drop": max_drop, "confidence": confidence}
    own |= {"budgets": budgets, "thresholds": 0 if budgets else 7, "repeats": repeats}
    shared = team, tasks, llm, out, grader, same_answer, seed, dataset, cache_dir, sandbox
    budget = await _job("calibrate", *shared, **own)
    vars(explainer._trained).pop("calibration", None)  # to be read again
    return cast(str, budget)


label, evaluate = blocking(label_async), blocking(evaluate_async)
calibrate = blocking(calibrate_async)


async def _job(
    command: str,
    team: Team,
    tasks: Iterable[Task],
    llm: Model | None,
    out: StrPath,
    grader: GraderFunction | None,
    same_answer: SameAnswer | None,
    seed: int,
    dataset: str,
    cache_dir: StrPath,
    sandbox: Isolation,
    **own: Any,
) -> Any:
    """Results that are missing some tasks still serve. With none left there is no result."""
    require_team(team)
    given, workflow = GivenTasks(tasks=cast(Any, tasks), called=str(dataset)), workflow_of(command)
    own |= {"topology": team, "dataset": given, "llm": model_or_none(llm), "seed": seed}
    own |= {"out": path_of(out), "cache_dir": path_of(cache_dir), "sandbox": sandbox}
    own |= {"grader": grader, "same_answer": same_answer}
    result = await hosted(partial(workflow.run, checked(workflow.Settings, own)))
    if failed := len(result.failures):
        summary = f"{failed} of {len(given.tasks)} tasks failed. {result.problem}"
        if failed == len(given.tasks):
            raise E2camError(summary)
        _log.warning("%s", summary)
    return result.value

"""`e2cam.run`, which reaches any command, and `label`, `evaluate` and `calibrate`, with types."""

import logging
import re
from collections.abc import Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, cast

from e2cam.designers.topology import require_team
from e2cam.errors import E2camError, suggest
from e2cam.evaluation.results import ArmResult
from e2cam.graph.team import Team
from e2cam.io.bundled import CONF
from e2cam.labeling.summary import LabelSummary
from e2cam.llm.backend import Model
from e2cam.plugins import shipped
from e2cam.proxy.program import Program
from e2cam.runtime.threads import blocking, hosted
from e2cam.settings import StrPath, path_of
from e2cam.tasks.datasets.sources import GivenTasks
from e2cam.tasks.task import Task
from e2cam.workflows.command import Result, run_command
from e2cam.workflows.config import run_composed

if TYPE_CHECKING:
    from e2cam.api.explainer import Explainer

_log = logging.getLogger(__name__)


def _explainer_settings(explainer: Any) -> dict[str, Any]:
    if not hasattr(explainer, "_trained"):
        raise E2camError("Give an explainer first, from e2cam.load_explainer or e2cam.train.")
    return {"explainer": explainer.folder, "loaded": explainer._trained}


def run(command: str, *overrides: str, **settings: Any) -> Result:
    """As `e2cam COMMAND overrides…`. A keyword sets a top-level key, or picks a group's option.

    `llm` and `backends` also take models, `dataset` a list of tasks, and `topology` a team or a
    designer. Failed tasks are in the result, and any other fault raises E2camError.
    """
    commands = sorted({path.stem for path in CONF.glob("*.yaml")} - {"wandb_sweep"})
    if command not in commands:
        raise E2camError(f"There is no command {command!r}. {suggest(command, commands)}")
    # These go through Hydra, where a group needs its file and a designer refers to `limit`.
    chosen = {
        key: settings.pop(key)
        for key, value in dict(settings).items()
        if key == "limit" or (isinstance(value, str) and (CONF / key).is_dir())
    }
    words = [f"{key}={'null' if value is None else value}" for key, value in chosen.items()]
    for word in overrides:
        if (key := re.split("[.=]", word.lstrip("+~"))[0]) in settings:
            raise E2camError(f"{word.partition('=')[0]} has no effect beside {key}=. Set it there.")
    if hasattr(settings.get("explainer"), "_trained"):
        settings |= _explainer_settings(settings["explainer"])
    return run_composed(command, [*words, *overrides], **settings)


async def label_async(
    team: Team | Program,
    tasks: Iterable[Task],
    llm: Model | None = None,
    *,
    out: StrPath,
    labeler: Literal["fast", "paper"] = "fast",
    options: Mapping[str, object] | None = None,
    max_calls: int | None = None,
    **keys: Any,
) -> LabelSummary:
    """Measure what each edge and agent contributes, into `out`. The same call resumes.

    `options` holds the keys under `labeler.` of `e2cam label`, such as `repetitions`. Other
    keywords are that command's keys, such as `seed`, but `dataset` only names the tasks.
    """
    if not isinstance(options, Mapping | None):
        raise E2camError("options must be a dict, as in {'repetitions': 3}.")
    own = {
        "labeler": shipped("labeler", str(labeler)) | dict(options or {}),
        "max_calls": max_calls,
    }
    return cast(LabelSummary, await _job("label", team, tasks, llm, out, {**own, **keys}))


async def evaluate_async(
    explainer: "Explainer",
    team: Team | Program,
    tasks: Iterable[Task],
    llm: Model | None = None,
    *,
    budget: str,
    out: StrPath,
    **keys: Any,
) -> dict[str, ArmResult]:
    """Run the team unpruned, pruned, and pruned by simple rules, on the same tasks and seeds.

    The results are under `none`, `explainer`, `random` and so on, and in `out` as `results.csv`.
    """
    own = {**_explainer_settings(explainer), "budget": budget, "wandb": None, **keys}
    return cast(dict[str, ArmResult], await _job("evaluate", team, tasks, llm, out, own))


async def calibrate_async(
    explainer: "Explainer",
    team: Team | Program,
    tasks: Iterable[Task],
    llm: Model | None = None,
    *,
    out: StrPath,
    **keys: Any,
) -> str:
    """The budget that saves most within `max_drop` points, which `auto` then stands for.

    With `max_drop=None`, it only sets the adaptive budgets' thresholds for this team and prices.
    """
    own = _explainer_settings(explainer) | ({"thresholds": 0} if keys.get("budgets") else {})
    return cast(str, await _job("calibrate", team, tasks, llm, out, own | keys))


label, evaluate = blocking(label_async), blocking(evaluate_async)
calibrate = blocking(calibrate_async)


async def _job(
    command: str,
    team: Team | Program,
    tasks: Iterable[Task],
    llm: object,
    out: StrPath,
    own: dict[str, Any],
) -> Any:
    """Results that are missing some tasks still serve. With none left there is no result."""
    if not isinstance(team, Program):
        require_team(team)
    given = GivenTasks(tasks, own.get("dataset", GivenTasks.name))
    own |= {"topology": team, "dataset": given, "llm": llm, "out": path_of(out)}
    result = await hosted(partial(run_command, command, own))
    if failed := len(result.failures):
        summary = f"{failed} of {(count := len([*given.tasks]))} tasks failed. {result.problem}"
        if failed == count:
            raise E2camError(summary)
        _log.warning("%s", summary)
    return result.value

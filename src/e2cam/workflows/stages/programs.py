"""Where a program's team comes from, and how often its tools will run."""

import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from e2cam.designers.designer import FixedTeam
from e2cam.designers.topology import OwnTopology, Topology
from e2cam.errors import E2camError
from e2cam.graph.team import Agent, Team
from e2cam.graph.team_file import team_from_dict
from e2cam.io.console import say
from e2cam.labeling.e2.paired_runs import parts_of
from e2cam.labeling.job import Labeler
from e2cam.labeling.label_file import FILE_NAME, program_in
from e2cam.proxy.program import Program
from e2cam.tasks.task import Task
from e2cam.workflows.session import Session
from e2cam.workflows.stages.workload import WorkloadSettings

if TYPE_CHECKING:
    from e2cam.explainer.trained import TrainedExplainer

_Settings = TypeVar("_Settings", bound=WorkloadSettings)
_SEARCH_RUNS = 6  # for each part, at most: two to find a redundant one, and four to confirm it
_log = logging.getLogger(__name__)


def unsurveyed(settings: WorkloadSettings) -> Topology:
    """Stands in for a program while its tasks are loaded and checked."""
    _refuse_dry_run(settings)
    return OwnTopology(Program.name, {}, FixedTeam(Team([Agent("unseen", "unseen", "-")])))


def survey(
    session: Session, program: Program, tasks: Sequence[Task], labeler: Labeler, folder: Path
) -> tuple[Program, int | None]:
    """With what is left of max_calls, in the turns by which labelers count a team's runs."""
    conditions, surveyed = labeler.conditions, min(program.survey, len(tasks))
    # Its tools may answer otherwise today, and a new team could not resume these labels.
    known = program_in([folder]) if (folder / FILE_NAME).exists() else None
    if known and known["program"]["name"] == program.version:
        team = team_from_dict(known)
    else:
        _log.warning(
            "The program runs %d time(s) to show its agents. Then, on each task, it runs up to %d "
            "time(s) whole and as often without each agent and message. Its tools run every time.",
            *(surveyed, conditions.repetitions),
        )
        work = partial(program.surveyed, tasks, conditions.seed)
        team = session.run(None, 0, work, session.sampling)
    fixed = ", ".join(agent for agent in team.agent_ids if agent in team.pinned)
    say(f"Its agents are {', '.join(team.agent_ids)}. These steer or answer, and stay: {fixed}.")
    parts, searches = len(parts_of(team)), dict(conditions.options).get("joint", False)
    each = conditions.repetitions * (1 + parts) + _SEARCH_RUNS * parts * searches
    announce_runs(team, len(tasks) * (each + tasks[0].lacks_answer))
    if left := session.cap.limit:
        left -= surveyed * team.calls * (session.shard.count if session.shard else 1)
        if left <= 0:
            raise E2camError("max_calls pays only for finding the agents. Lower topology.survey.")
        turns = len(team.agents) * team.rounds  # a loop makes more calls than that
        left = max(1, left * turns // max(turns, team.calls))
    return program.seen_as(team), left


def with_team_of(explainer: "TrainedExplainer", settings: _Settings) -> _Settings:
    """A program has the agents that its explainer knows."""
    if not isinstance(settings.topology, Program):
        return settings
    _refuse_dry_run(settings)
    return settings.model_copy(update={"topology": settings.topology.seen_as(explainer.program)})


def announce_runs(team: Team, most: int) -> None:
    if team.program:
        _log.warning("The program will now run at most %s times, with its tools.", f"{most:,}")


def _refuse_dry_run(settings: WorkloadSettings) -> None:
    if settings.dry_run:
        raise E2camError("Only running a program shows its calls. Try it with limit=2.")

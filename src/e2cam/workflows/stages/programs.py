"""Finding a program's team before it is labelled, and saying how often its tools will run."""

import logging
from functools import partial
from pathlib import Path

from e2cam.errors import E2camError
from e2cam.graph.team import Team
from e2cam.labeling.e2.paired_runs import parts_of
from e2cam.labeling.label_file import FILE_NAME, LabelFile
from e2cam.labeling.labels import LabelProtocol
from e2cam.proxy.program import Program
from e2cam.workflows.session import Session
from e2cam.workflows.stages.workload import Workload

_SEARCH_RUNS = 6  # for each part, at most: two to find a redundant one, and four to confirm it
_log = logging.getLogger(__name__)


def survey(session: Session, workload: Workload, how: LabelProtocol, folder: Path) -> int | None:
    """Returns what is left of max_calls, in the turns by which labelers count a team's runs."""
    from e2cam.proxy.running import surveyed  # aiohttp is slow to import

    program, tasks = workload.topology, workload.tasks
    assert isinstance(program, Program)
    # Its tools may answer otherwise today, and a new team could not resume these labels.
    stored = LabelFile(folder).scan() if (folder / FILE_NAME).exists() else ()
    team, first = next((label.read_team() for label, _ in stored), None), tasks[: program.survey]
    if not (team and team.program and team.program.name == program.version):
        _log.warning(
            f"The program runs {len(first)} time(s) to show its agents, and then again on each "
            "task without each agent and message. Its tools run every time."
        )
        team = session.run(None, 0, partial(surveyed, program, first, how.seed), session.sampling)
    workload.assign(team)
    searches = _SEARCH_RUNS * (parts := len(parts_of(team))) * dict(how.options).get("joint", 0)
    each = how.repetitions * (1 + parts) + searches + tasks[0].lacks_answer
    announce_runs(team, len(tasks) * each)
    if not session.cap.limit:
        return None
    left = session.cap.limit - len(first) * team.calls * (
        session.shard.count if session.shard else 1
    )
    if left <= 0:
        raise E2camError("max_calls pays only for finding the agents. Lower topology.survey.")
    turns = len(team.agents) * team.rounds  # a loop makes more calls than that
    return max(1, left * turns // max(turns, team.calls))


def announce_runs(team: Team, most: int) -> None:
    if team.program:
        _log.warning(f"The program will now run at most {most:,} times, with its tools.")

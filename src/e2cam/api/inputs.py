"""Teams and tasks, from and to files."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import replace
from os import PathLike, fspath
from pathlib import Path

from e2cam.designers.designer import FixedTeam, spelled_out
from e2cam.errors import E2camError
from e2cam.graph import team_file
from e2cam.graph.function import AnyFunction, Function, versioned
from e2cam.graph.team import Team
from e2cam.io.files import write_json
from e2cam.tasks.datasets import task_file
from e2cam.tasks.datasets.columns import Columns
from e2cam.tasks.task import Task

StrPath = str | PathLike[str]
_log = logging.getLogger(__name__)


def path_of(path: StrPath) -> Path:
    if not (isinstance(path, str | PathLike) and fspath(path)):
        raise E2camError(f"Expected the path of a file or folder, and got {path!r:.60}.")
    return Path(path).expanduser()


def read_team(path: StrPath, functions: Iterable[AnyFunction] = ()) -> Team:
    """A team file or `pruned.json`. A file names its functions, and `functions` are their code."""
    if not isinstance(functions, Iterable) or isinstance(functions, str | Mapping):
        raise E2camError("Give functions as a list, as in functions=[calculator].")
    team, given = FixedTeam.from_file(path_of(path)).team, list(map(versioned, functions))
    spare = [function for function in given if function not in team.functions]

    def with_code(stored: Function | None) -> Function | None:
        if stored is None:
            return None
        found = [f for f in given if f == stored] or [f for f in spare if f.name == stored.name]
        if not found:
            return stored  # it can still be pruned, drawn and saved
        first = found[0]
        if any(f != first or (f.call != first.call and not f.is_digest) for f in found):
            raise E2camError(
                f"{path} names {stored}, and {len(found)} of the functions given could be it. Give "
                "each a version of its own with e2cam.versioned, and save the team again."
            )
        if first != stored:
            _log.warning("%s was saved with %s, and now gets %s.", path, stored, first)
        return first

    agents = tuple(replace(agent, function=with_code(agent.function)) for agent in team.agents)
    return spelled_out(
        replace(team, agents=agents, decider_function=with_code(team.decider_function))
    )


def write_team(team: Team, path: StrPath) -> None:
    """As JSON, which `read_team` and `topology=file` read."""
    data = team_file.team_to_dict(spelled_out(team))
    try:
        write_json(path_of(path), data)
    except OSError as error:
        raise E2camError(f"Cannot write {path}: {error.strerror}. Choose another path.") from error


def read_tasks(path: StrPath, columns: Columns | None = None) -> list[Task]:
    """Any file that `dataset=file` reads. `columns` is as in {"question": "stem"}."""
    return task_file.read_tasks(path_of(path), columns)

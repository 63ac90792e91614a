"""Teams and tasks, from and to files."""

from collections.abc import Iterable, Mapping

from e2cam.designers.topology import TeamFile, spelled_out
from e2cam.errors import E2camError
from e2cam.graph import team_file
from e2cam.graph.function import AnyFunction
from e2cam.graph.team import Team
from e2cam.io.files import write_json
from e2cam.settings import StrPath, path_of
from e2cam.tasks.datasets import task_file
from e2cam.tasks.datasets.columns import Columns
from e2cam.tasks.task import Task


def read_team(path: StrPath, functions: Iterable[AnyFunction] = ()) -> Team:
    """A team file or `pruned.json`. A file names its functions, and `functions` are their code."""
    if not isinstance(functions, Iterable) or isinstance(functions, str | Mapping):
        raise E2camError("Give functions as a list, as in functions=[calculator].")
    return spelled_out(team_file.with_code(TeamFile(path_of(path)).read(), functions, path))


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

"""Teams and tasks, from files or from code."""

import logging
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import replace
from numbers import Number
from os import PathLike, fspath
from pathlib import Path
from string import ascii_uppercase

from e2cam.designers.designer import FixedTeam, spelled_out
from e2cam.errors import E2camError
from e2cam.graph import team_file
from e2cam.graph.function import AnyFunction, Function, versioned
from e2cam.graph.team import Team
from e2cam.hashing import question_digest
from e2cam.io.files import write_json
from e2cam.tasks.datasets import task_file
from e2cam.tasks.datasets.columns import Columns
from e2cam.tasks.datasets.documents import read_documents
from e2cam.tasks.grading.choices import exact_choice
from e2cam.tasks.grading.numeric import parse_number
from e2cam.tasks.task import Kind, Task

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


def make_task(
    question: str,
    answer: str | float = "",
    *,
    choices: Sequence[str] = (),
    documents: Sequence[str | Mapping[str, object]] = (),
    id: str | None = None,
    open_ended: bool = False,
) -> Task:
    """Multiple choice, a number or free text. An open-ended one asks for no short answer."""
    if not (isinstance(question, str) and question.strip()):
        raise E2camError(f"A question must be text, not {question!r:.60}.")
    if not isinstance(answer, str | Number) or answer != answer:  # NaN: a table's empty cell
        raise E2camError(f"An answer must be text or a number, not {answer!r:.60}.")
    try:
        held = read_documents(documents)
    except E2camError as error:
        raise E2camError(f"In make_task, {error}") from None
    kind: Kind = "span" if held else "text"
    task = Task("", kind, "knowledge", question.strip(), str(answer).strip(), documents=held)
    is_list = isinstance(choices, Iterable) and not isinstance(choices, str | Mapping | Set)
    if (options := tuple(map(str, choices)) if is_list else ()) or not is_list:
        if not 2 <= len(options) <= len(ascii_uppercase):
            raise E2camError('choices must list 2 to 26 options, as in ["red", "green"].')
        if (letter := task.answer and exact_choice(task.answer, options)) is None:
            raise E2camError(f"The answer {answer!r:.60} is none of the options. Give its letter.")
        task = replace(task, kind="choice", answer=letter, choices=options)
    elif open_ended:
        task = replace(task, kind="open")
    elif (number := parse_number(task.answer)) is not None:
        task = replace(task, kind="number", domain="maths", answer=number)
    return replace(task, id=question_digest(task.statement) if id is None else str(id))

"""Teams, tasks and functions that come from code, checked as a file's would be."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Annotated, Any

from pydantic import PlainSerializer, PlainValidator, TypeAdapter, ValidationError

from e2cam.designers.designer import Designer
from e2cam.errors import E2camError, describe_invalid
from e2cam.frameworks.needs import require_team
from e2cam.graph.function import Function, versioned
from e2cam.graph.team import Team
from e2cam.plugins import TARGET, target_of
from e2cam.runtime.roles import with_role_prompts
from e2cam.tasks.task import Task
from e2cam.workflows.settings.common import IF_SET


def spelled_out(team: Team) -> Team:
    """As it would come back from a file, so that its graph id and its calls are the same."""
    require_team(team)
    for agent in team.agents:
        if not all(name and name == name.strip() for name in (agent.id, agent.role)):
            raise E2camError(
                f"Agent {agent.id!r} needs an id and a role with no space at the ends."
            )
    agents = tuple(replace(agent, prompt=agent.prompt.strip()) for agent in team.agents)
    return with_role_prompts(replace(team, agents=agents))


def listed_tasks(tasks: Iterable[Task]) -> list[Task]:
    found = list(tasks) if isinstance(tasks, Iterable) else []
    if not found or not all(isinstance(task, Task) for task in found):
        raise E2camError("Give a list of tasks, from e2cam.read_tasks or e2cam.make_task.")
    try:
        found = TypeAdapter(list[Task]).validate_python(task.plain for task in found)
    except ValidationError as error:
        raise E2camError(f"Bad task {describe_invalid(error)}. Use e2cam.make_task.") from None
    task_id, count = Counter(task.id for task in found).most_common(1)[0]
    if count > 1:
        raise E2camError(f"{count} tasks have the id {task_id!r}. Give each an id of its own.")
    return found


@dataclass(frozen=True)
class CheckedDesigner:
    designer: Designer

    def propose(self, task: Task, draw: int = 0) -> Team:
        return spelled_out(self.designer.propose(replace(task, answer="", documents=()), draw))


def _function(value: Any) -> Function | None:
    """A command gives its dotted name."""
    is_name = isinstance(value, str) and "." in value
    return None if value is None else versioned(target_of({TARGET: value}) if is_name else value)


OwnFunction = Annotated[
    Function | None,
    PlainValidator(_function),
    PlainSerializer(str, when_used="unless-none"),
    IF_SET,
]

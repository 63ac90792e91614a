"""What the labelers of teams have in common, and how a user's own plugs in."""

from bisect import bisect_right
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Any, Protocol, Self

from e2cam.errors import E2camError
from e2cam.graph.pruning import Scores
from e2cam.graph.team import Team
from e2cam.hashing import digest
from e2cam.labeling.job import Labeler
from e2cam.labeling.labels import (
    EdgeLabel,
    Label,
    LabelProtocol,
    LabelRules,
    MeasuredRun,
    NodeLabel,
)
from e2cam.runtime.executor import Case
from e2cam.runtime.prompts import wording_digest
from e2cam.runtime.runner import Runner
from e2cam.tasks.task import Outcome, Task


@dataclass(frozen=True)
class TeamLabeler(Labeler):
    dataset: str
    conditions: LabelProtocol
    rules: LabelRules = LabelRules()
    judges: Mapping[str, str] = field(default_factory=dict)  # the names of the user's own

    def judged_by(self, judges: Mapping[str, str]) -> Self:
        options = (*self.conditions.options, *judges.items())
        conditions = self.conditions.model_copy(update={"options": options})
        return replace(self, conditions=conditions, judges=judges)

    def _own_fields(self, task: Task, team: Team) -> dict[str, Any]:
        wording = wording_digest(task, team)
        # With the judges, so that a command refuses to add its own labels to theirs.
        inputs = digest(wording, self.judges)[:16] if self.judges else wording
        return {"kind": task.kind, "inputs": inputs}

    def derived_again(self, label: Label) -> Label:
        return self.rules.fill(label, label.read_team())

    def within(self, cases: Sequence[Case], max_calls: int) -> tuple[Self, Sequence[Case]]:
        costs = list(accumulate(self.most_calls(*case) for case in cases))
        if costs[0] > max_calls:
            raise E2camError(
                f"max_calls={max_calls} is too few: the first graph takes {costs[0]}. Raise it, or "
                "lower the cost with labeler.paired=true or labeler.repetitions."
            )
        return self, cases[: bisect_right(costs, max_calls)]


class Method(Protocol):
    def most_calls(self, team: Team) -> int: ...

    async def effects(self, team: Team, run: Callable[[Team, int], Awaitable[Outcome]]) -> Scores:
        """From -1 to 1. `run` takes a part of the team and a repetition, and pairs its seeds."""


@dataclass(frozen=True, kw_only=True)
class OwnLabeler(TeamLabeler):
    """One from outside e2cam, which chooses its own runs and gives each part's effect."""

    method: Method

    def derived_again(self, label: Label) -> Label:
        return label

    def most_calls(self, task: Task, team: Team) -> int:
        return team.calls + self.method.most_calls(team)

    async def _fill(self, label: Label, task: Task, team: Team, runner: Runner) -> Label:
        async def run(part: Team, repetition: int = 0) -> Outcome:
            return (await runner.measure(self._spec(task, part, repetition)))[0]

        intact = await runner.measure(self._spec(task, team, 0))
        found = await self.method.effects(team, run)
        name, parts = type(self.method).__name__, {*team.agent_ids, *team.edges}
        if not (isinstance(found, Scores) and parts >= {*found.agents, *found.edges}):
            raise E2camError(f"{name} must return e2cam.Scores, by the team's own ids and edges.")
        agents = {agent: float(found.agents.get(agent, 0)) for agent in team.agent_ids}
        edges = {edge: float(found.edges.get(edge, 0)) for edge in team.edges}
        if not all(-1 <= effect <= 1 for effect in (*agents.values(), *edges.values())):
            raise E2camError(f"{name} must give effects from -1 to 1.")
        measured = {
            "nodes": tuple(NodeLabel(id=a, effect=v, utility=v) for a, v in agents.items()),
            "edges": tuple(EdgeLabel(**vars(e), effect=v, utility=v) for e, v in edges.items()),
            "runs": (MeasuredRun.of((), 0, *intact),),
            "utility_rule": None,
        }
        return label.model_copy(update=measured)

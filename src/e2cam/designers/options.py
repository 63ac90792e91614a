"""The learned designers' settings. They import no torch, so a bad one is refused at once."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field

from e2cam.designers.shapes import Shape
from e2cam.graph.team import Edge, Team
from e2cam.tasks.task import Task

Count = Annotated[int, Field(ge=1)]
Number = Annotated[int, Field(ge=0)]
Size = Annotated[int, Field(ge=2)]
Rate = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Weight = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Share = Annotated[float, Field(ge=0, le=1)]


@dataclass(frozen=True)
class DesignerOptions(ABC):
    name: ClassVar[str]
    _lengths: ClassVar[tuple[str, ...]]  # the fields that `shortened` cuts

    agents: Size = 5
    rounds: Count = 1
    decider: str | None = None
    seed: int = 0

    @abstractmethod
    def most_calls(self, tasks: Sequence[Task]) -> int:
        """An upper bound on the LLM calls of a fit on these tasks."""

    def largest_team(self, task: Task) -> Team:
        """No proposal has more agents, edges or rounds."""
        return Shape("complete", self.agents, self.rounds, self.decider).propose(task)

    def shortened(self, share: float) -> Self:
        """With `share` of the training. What was not switched off keeps at least one step."""
        if not 0 < share <= 1:
            raise ValueError(f"The share must be above 0 and at most 1, not {share}.")
        lengths = {key: getattr(self, key) for key in self._lengths}
        cut: dict[str, Any] = {key: max(1, round(n * share)) for key, n in lengths.items() if n}
        return replace(self, **cut)

    def _calls(self, runs: int, tasks: Sequence[Task]) -> int:
        return runs * self.largest_team(tasks[0]).calls if tasks else 0


@dataclass(frozen=True)
class QueryOptions(DesignerOptions):
    """For the designers that read the question."""

    encoder: str = "sentence-transformers/all-MiniLM-L6-v2"
    query_axes: Count = 16
    query_noise: Weight = 0.5


@dataclass(frozen=True)
class GDesignerOptions(QueryOptions):
    """None stands for the variant's own value."""

    name = "g_designer"
    _lengths = ("steps",)

    variant: Literal["paper", "released"] = "paper"
    steps: Count = 10
    batch_size: Count = 4
    samples: Count | None = None
    learning_rate: Rate | None = None
    width: Count | None = None
    tau: Rate = 0.01
    rank: Count | None = None
    lambda_anchor: Weight = 0.1
    lambda_sparse: Weight = 0.1
    lambda_kl: Weight = 1e-3
    lambda_logit: Weight = 3e-3

    @property
    def teams_per_task(self) -> int:
        return self.samples or {"paper": 10, "released": 1}[self.variant]

    @property
    def rate(self) -> float:
        return self.learning_rate or {"paper": 3e-4, "released": 0.1}[self.variant]

    @property
    def hidden(self) -> int:
        return self.width or {"paper": 64, "released": 16}[self.variant]

    def most_calls(self, tasks: Sequence[Task]) -> int:
        runs = self.steps * min(self.batch_size, len(tasks)) * self.teams_per_task
        return self._calls(runs, tasks)


@dataclass(frozen=True)
class AgentPruneOptions(DesignerOptions):
    name = "agent_prune"
    _lengths = ("steps",)

    steps: Count = 10
    batch_size: Count = 4
    samples: Count = 10
    learning_rate: Rate = 0.1
    lambda_rank: Weight = 0.01
    delta: Weight = 0.1
    prune_share: Share = 0.5

    def most_calls(self, tasks: Sequence[Task]) -> int:
        return self._calls(self.steps * min(self.batch_size, len(tasks)) * self.samples, tasks)

    def largest_team(self, task: Task) -> Team:
        team = super().largest_team(task)
        if self.rounds == 1:
            return team
        temporal = (Edge(a, b, temporal=True) for a, b in product(team.agent_ids, repeat=2))
        return replace(team, edges=tuple({*team.edges, *temporal}))


@dataclass(frozen=True)
class GeneratorOptions(QueryOptions):
    """For the designers that also choose the roles, and up to `agents` of them."""

    min_agents: Count = 3
    width: Count = 64
    batch_size: Count = 32

    @property
    def sizes(self) -> range:
        return range(min(self.min_agents, self.agents), self.agents + 1)


@dataclass(frozen=True)
class ArgDesignerOptions(GeneratorOptions):
    name = "arg_designer"
    _lengths = ("dense_epochs", "lean_epochs")

    dense_share: Share = 0.4
    dense_teams: Count = 6
    dense_epochs: Count = 100
    dense_learning_rate: Rate = 1e-3
    simple_teams: Number = 3
    pruned_teams: Number = 6
    prune_share: Share = 0.25
    replay_share: Share = 0.3
    lean_epochs: Count = 100
    lean_learning_rate: Rate = 5e-4

    def split(self, tasks: Sequence[Task]) -> tuple[Sequence[Task], Sequence[Task]]:
        """The tasks of each stage. A stage that would get none shares the other's."""
        cut = round(self.dense_share * len(tasks))
        return tasks[:cut] or tasks, tasks[cut:] or tasks

    def most_calls(self, tasks: Sequence[Task]) -> int:
        dense, lean = self.split(tasks)
        runs = len(dense) * self.dense_teams + len(lean) * (self.simple_teams + self.pruned_teams)
        return self._calls(runs, tasks)


@dataclass(frozen=True)
class OfaMasOptions(GeneratorOptions):
    name = "ofa_mas"
    _lengths = ("synthetic_graphs", "written_pairs", "pretrain_epochs", "tune_epochs")

    layers: Count = 4
    experts: Count = 8
    lambda_balance: Weight = 0.2
    lambda_gate: Weight = 0.1
    synthetic_graphs: Number = 800
    written_pairs: Number = 1000
    pretrain_epochs: Count = 20
    pretrain_learning_rate: Rate = 2e-3
    verified_teams: Count = 4
    tune_epochs: Count = 20
    tune_learning_rate: Rate = 2e-3

    def most_calls(self, tasks: Sequence[Task]) -> int:
        return self.written_pairs + self._calls(len(tasks) * self.verified_teams, tasks)


OPTIONS: Mapping[str, type[DesignerOptions]] = {
    kind.name: kind
    for kind in (GDesignerOptions, AgentPruneOptions, ArgDesignerOptions, OfaMasOptions)
}

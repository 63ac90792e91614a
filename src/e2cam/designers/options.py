"""The learned designers' settings. They import no torch, so a bad one is refused at once."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self, get_args

from pydantic import Field

from e2cam.designers.shapes import Shape
from e2cam.designers.topology import Topology, propose_all
from e2cam.errors import E2camError
from e2cam.graph.team import Edge, Team
from e2cam.runtime.run import Case
from e2cam.settings import Count, OneOrMany, Temperature, UserPath, Whole, checked
from e2cam.tasks.datasets.sources import (
    BenchmarkName,
    Dataset,
    DatasetName,
    PublicBenchmark,
    dataset_named,
)
from e2cam.tasks.task import Task

if TYPE_CHECKING:
    from e2cam.designers.network import LearnedDesigner

DesignerName = Literal["g_designer", "agent_prune", "arg_designer", "ofa_mas"]
CARD_FILE, WEIGHTS_FILE = "designer.json", "designer.safetensors"
Size = Annotated[int, Field(ge=2)]
Rate = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Weight = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Share = Annotated[float, Field(ge=0, le=1)]


@checked
class DesignerOptions(Topology, ABC):
    _lengths: ClassVar[tuple[str, ...]]  # the fields that `shortened` cuts

    agents: Size = 5
    rounds: Count = 1
    decider: str | None = None  # null: an LLM judge; `vote`; or the judge's prompt
    seed: int = 0
    path: UserPath | None = None  # a fitted designer's folder; null: fit one, once for a cache_dir
    graphs: Count = 1  # proposed for each task
    limit: Count | None = None  # fit on the first N tasks; below 40, training shortens to match
    temperature: Temperature = 0.7  # while fitting, whatever llm.sampling.temperature is
    # Empty: the command's own data set, or for ofa_mas on one of the paper's benchmarks, all six.
    fit_on: Annotated[tuple[DatasetName, ...], OneOrMany] = ()

    @property
    def hyperparameters(self) -> dict[str, Any]:
        """What a fitted designer keeps. The other settings are a job's."""
        of_a_job = ("path", "graphs", "limit", "temperature", "fit_on")
        return {key: value for key, value in asdict(self).items() if key not in of_a_job}

    def fitting_tasks(self, dataset: Dataset) -> dict[str, list[Task]]:
        """By the title of their data set. `dataset` is the command's own."""
        names = self.fit_on
        if not names and self.name == "ofa_mas" and isinstance(dataset, PublicBenchmark):
            names = get_args(BenchmarkName)  # its point is one model for all domains
        sources = [dataset_named(name) for name in sorted(set(names))] or [dataset]
        found = {source.title: source.load("calibration")[: self.limit] for source in sources}
        if any(task.lacks_answer for tasks in found.values() for task in tasks):
            raise E2camError(
                "A designer is fitted on tasks with answers. Name some in topology.fit_on."
            )
        return found

    def load(self, folder: Path) -> "LearnedDesigner":
        from e2cam.designers.learned import load_designer

        designer = load_designer(folder)
        if (name := designer.card.name) != self.name:
            raise E2camError(f"{folder} holds another designer. Use topology={name}.")
        return designer

    def cases(self, tasks: list[Task]) -> list[Case]:
        """For a job that has no model to fit with."""
        if self.path is None:
            raise E2camError(
                f"topology={self.name} has to be fitted with an LLM. Run `e2cam design "
                f"topology={self.name} out=DIR`, and add topology.path=DIR."
            )
        return propose_all(self.load(self.path).propose, tasks, self.graphs)

    @abstractmethod
    def most_calls(self, tasks: Sequence[Task]) -> int:
        """An upper bound on the LLM calls of a fit on these tasks."""

    def largest_team(self, task: Task) -> Team:
        """No proposal has more agents, edges or rounds."""
        return Shape("complete", self.agents, self.rounds, self.decider).propose(task)

    def shortened(self, share: float) -> Self:
        """With `share` of the training. What was not switched off keeps at least one step."""
        lengths = {key: getattr(self, key) for key in self._lengths}
        cut: dict[str, Any] = {key: max(1, round(n * share)) for key, n in lengths.items() if n}
        return replace(self, **cut)

    def _calls(self, runs: int, tasks: Sequence[Task]) -> int:
        return runs * self.largest_team(tasks[0]).calls if tasks else 0


@checked
class QueryOptions(DesignerOptions):
    """For the designers that read the question."""

    encoder: str = "sentence-transformers/all-MiniLM-L6-v2"
    query_axes: Count = 16  # principal axes of the questions' embeddings that the designer reads
    query_noise: Weight = 0.5  # added to them in training


@checked
class GDesignerOptions(QueryOptions):
    name = "g_designer"
    _lengths = ("steps",)

    # Or `released`, the simpler form in the authors' code.
    variant: Literal["paper", "released"] = "paper"
    steps: Count = 10
    batch_size: Count = 4  # tasks in a step
    samples: Count | None = None  # teams run on each of them; null: 10, or 1 for `released`
    learning_rate: Rate | None = None  # null: 0.0003, or 0.1 for `released`
    width: Count | None = None  # null: 64, or 16 for `released`
    tau: Rate = 0.01  # the sketch's temperature
    rank: Count | None = None  # singular vectors that refinement may use; null: all
    lambda_anchor: Weight = 0.1  # the pull towards a chain, where the sketch's is 1
    lambda_sparse: Weight = 0.1  # on the nuclear norm
    lambda_kl: Weight = 1e-3
    lambda_logit: Weight = 3e-3  # on the squared edge logits, so that it keeps exploring

    @property
    def teams_per_task(self) -> int:
        return self.samples or {"paper": 10, "released": 1}[self.variant]

    def most_calls(self, tasks: Sequence[Task]) -> int:
        runs = self.steps * min(self.batch_size, len(tasks)) * self.teams_per_task
        return self._calls(runs, tasks)


@checked
class AgentPruneOptions(DesignerOptions):
    name = "agent_prune"
    _lengths = ("steps",)

    steps: Count = 10
    batch_size: Count = 4  # tasks in a step
    samples: Count = 10  # teams run on each of them
    learning_rate: Rate = 0.1
    # On the nuclear norm, and on the distance from the full graph beyond delta.
    lambda_rank: Weight = 0.01
    delta: Weight = 0.1
    prune_share: Share = 0.5  # of each mask's edges, removed after training

    def most_calls(self, tasks: Sequence[Task]) -> int:
        return self._calls(self.steps * min(self.batch_size, len(tasks)) * self.samples, tasks)

    def largest_team(self, task: Task) -> Team:
        team = super().largest_team(task)
        if self.rounds == 1:
            return team
        temporal = (Edge(a, b, temporal=True) for a, b in product(team.agent_ids, repeat=2))
        return replace(team, edges=tuple({*team.edges, *temporal}))


@checked
class GeneratorOptions(QueryOptions):
    """For the designers that also choose the roles, and up to `agents` of them."""

    min_agents: Count = 3
    width: Count = 64
    batch_size: Count = 32  # graphs in a step

    @property
    def sizes(self) -> range:
        return range(min(self.min_agents, self.agents), self.agents + 1)


@checked
class ArgDesignerOptions(GeneratorOptions):
    name = "arg_designer"
    _lengths = ("dense_epochs", "lean_epochs")

    dense_share: Share = 0.4  # of the tasks go to stage 1, and the rest to stage 2
    dense_teams: Count = 6  # complete and mesh teams run on each task of stage 1
    dense_epochs: Count = 100
    dense_learning_rate: Rate = 1e-3
    simple_teams: Whole = 3  # chains, stars and layered teams run on each task of stage 2
    pruned_teams: Whole = 6  # and teams of its own, less prune_share of their edges
    prune_share: Share = 0.25
    replay_share: Share = 0.3  # of stage 1's graphs, seen again in stage 2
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


@checked
class OfaMasOptions(GeneratorOptions):
    name = "ofa_mas"
    _lengths = ("synthetic_graphs", "written_pairs", "pretrain_epochs", "tune_epochs")

    layers: Count = 4
    experts: Count = 8
    lambda_balance: Weight = 0.2  # against uneven use of the experts
    lambda_gate: Weight = 0.1  # on the mean message gate
    synthetic_graphs: Whole = 800  # stage 1
    written_pairs: Whole = 1000  # stage 2: one LLM call each
    pretrain_epochs: Count = 20  # in each of those stages
    pretrain_learning_rate: Rate = 2e-3
    verified_teams: Count = 4  # stage 3: teams run on each task
    tune_epochs: Count = 20
    tune_learning_rate: Rate = 2e-3

    def most_calls(self, tasks: Sequence[Task]) -> int:
        return self.written_pairs + self._calls(len(tasks) * self.verified_teams, tasks)


OPTIONS: Mapping[str, type[DesignerOptions]] = {
    kind.name: kind
    for kind in (GDesignerOptions, AgentPruneOptions, ArgDesignerOptions, OfaMasOptions)
}

"""Runs the unpruned team and its pruned versions on the same tasks and seeds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from e2cam.attribution.labels import Failure
from e2cam.graph.budget import Budget
from e2cam.graph.pruning import prune_at_random
from e2cam.graph.team import Team
from e2cam.graph.team_file import graph_id
from e2cam.hashing import derive_seed
from e2cam.llm.backend import CallFailedError
from e2cam.runtime.concurrency import for_each, settle, width_to_fill
from e2cam.runtime.executor import Case, Run
from e2cam.runtime.runner import Outcome, Runner
from e2cam.tasks.task import Task

UNPRUNED, EXPLAINER, RANDOM = "none", "explainer", "random"


class TeamPruner(Protocol):
    def prune(
        self, teams: Sequence[Team], questions: Sequence[str], budget: Budget
    ) -> list[Team]: ...


@dataclass(frozen=True)
class Trial:
    """One task and team: for each arm of the comparison, a run for each repeat."""

    task: Task
    team: Team
    arms: Mapping[str, Sequence[Run]]

    @property
    def runs(self) -> list[Run]:
        return [run for runs in self.arms.values() for run in runs]


@dataclass(frozen=True)
class Record:
    task_id: str
    graph_id: str
    pruner: str
    repeat: int
    team: Team
    outcome: Outcome | None
    failure: Failure | None


def plan_trials(
    cases: Sequence[Case], pruner: TeamPruner, budget: Budget, repeats: int, seed: int
) -> list[Trial]:
    """The random arm draws anew in each repeat, and matches the explainer's numbers of parts."""
    pruned = pruner.prune([team for _, team in cases], [t.statement for t, _ in cases], budget)
    trials = []
    for (task, team), kept in zip(cases, pruned, strict=True):
        arms: dict[str, list[Run]] = {UNPRUNED: [], EXPLAINER: [], RANDOM: []}
        for repeat in range(repeats):
            stream = ("evaluate", seed, repeat)  # labelling's streams begin with "label"
            control = prune_at_random(team, kept, derive_seed(stream, task.id, graph_id(team)))
            for arm, variant in ((UNPRUNED, team), (EXPLAINER, kept), (RANDOM, control)):
                arms[arm].append(Run(variant, task, stream))
        trials.append(Trial(task, team, arms))
    return trials


async def run_trials(trials: Sequence[Trial], runner: Runner) -> list[Record]:
    records: list[list[Record]] = [[] for _ in trials]

    async def record(trial: Trial, arm: str, repeat: int) -> Record:
        run, outcome, failure = trial.arms[arm][repeat], None, None
        try:
            outcome, _ = await runner.run(run)
        except CallFailedError as error:
            failure = Failure(kind=error.kind, reason=str(error))
        return Record(trial.task.id, graph_id(trial.team), arm, repeat, run.team, outcome, failure)

    async def run_trial(index: int) -> None:
        trial = trials[index]
        records[index] = await settle(
            record(trial, arm, repeat)
            for arm, runs in trial.arms.items()
            for repeat in range(len(runs))
        )

    repeats = len(trials[0].arms[UNPRUNED])
    await for_each(range(len(trials)), run_trial, width_to_fill(runner.llm.concurrency, repeats))
    return [record for group in records for record in group]

"""Which team each arm of a comparison runs, on each task and repeat."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Final, Literal

from e2cam.evaluation.controls import degree_scores, random_scores
from e2cam.graph.budget import AnyBudget, Budget
from e2cam.graph.pruning import PruningRule, prune, prune_at_random, prune_like
from e2cam.graph.team import Team
from e2cam.graph.team_file import graph_id
from e2cam.hashing import derive_seed, digest
from e2cam.labeling.labels import Failure
from e2cam.runtime.executor import Case, Run
from e2cam.tasks.task import Task

UNPRUNED: Final = "none"
EXPLAINER: Final = "explainer"
RANDOM: Final = "random"
GLOBAL: Final = "global_"  # begins the arms that prune a pipeline alike for every problem
Control = Literal["random", "random_tokens", "degree", "no_edges"]
# By arm, then training seed, then case. A Failure stands where no team could be chosen.
Pruned = Mapping[str, Sequence[Sequence[Team | Failure]]]


@dataclass(frozen=True)
class TokenMatch:
    """A random team that costs what `like` does. It is drawn once the whole team has run."""

    like: Team
    seed: int


@dataclass(frozen=True)
class Entry:
    pruner: str
    training: int
    repeat: int
    choice: Team | TokenMatch | Failure


@dataclass(frozen=True)
class Trial:
    """One task and team, with every run of every arm."""

    task: Task
    team: Team
    seed: int
    entries: tuple[Entry, ...]

    def run(self, team: Team, repeat: int) -> Run:
        return Run(team, self.task, ("evaluate", self.seed, repeat))  # never a labelling stream

    @property
    def known_runs(self) -> list[Run]:
        chosen = ((e.choice, e.repeat) for e in self.entries if isinstance(e.choice, Team))
        return [self.run(team, repeat) for team, repeat in dict.fromkeys(chosen)]

    @property
    def most_other_calls(self) -> int:
        undrawn = sum(isinstance(entry.choice, TokenMatch) for entry in self.entries)
        return undrawn * self.team.calls


@dataclass(frozen=True)
class Comparison:
    budget: AnyBudget  # unless it is in percentages, the controls follow the explainer's teams
    rule: PruningRule = PruningRule()
    controls: tuple[Control, ...] = ("random",)
    repeats: int = 3
    seed: int = 0

    def plan(self, cases: Sequence[Case], pruned: Pruned) -> list[Trial]:
        return [
            Trial(task, team, self.seed, tuple(self._entries(task, team, pruned, index)))
            for index, (task, team) in enumerate(cases)
        ]

    def most_calls(self, team: Team, pruned_arms: int, trainings: int) -> tuple[int, int]:
        """Bounds for one task: the calls of the unpruned arm, and those of all the others."""
        whole = part = team.calls
        degrees = trainings
        if isinstance(self.budget, Budget):
            part -= (len(team.agents) - self.rule.agents_kept(team, self.budget)) * team.rounds
            degrees = 1
        costs = {
            "random": trainings * part,
            "random_tokens": trainings * whole,
            "degree": degrees * part,
            "no_edges": whole,
        }
        others = pruned_arms * part + sum(costs[control] for control in self.controls)
        return self.repeats * whole, self.repeats * others

    def _entries(self, task: Task, team: Team, pruned: Pruned, index: int) -> Iterator[Entry]:
        chosen = {arm: [teams[index] for teams in trainings] for arm, trainings in pruned.items()}
        leads = [kept for kept in chosen.get(EXPLAINER, ()) if isinstance(kept, Team)]
        for repeat in range(self.repeats):
            seed = derive_seed("control", self.seed, repeat, task.id, graph_id(team))
            arms: dict[str, Sequence[Team | TokenMatch | Failure]] = {UNPRUNED: [team], **chosen}
            arms |= {name: self._control(name, team, leads, seed) for name in self.controls}
            for arm, choices in arms.items():
                for training, choice in enumerate(choices):
                    yield Entry(arm, training, repeat, choice)

    def _control(
        self, name: Control, team: Team, leads: Sequence[Team], seed: int
    ) -> Sequence[Team | TokenMatch]:
        """Random arms match each explainer's team or, with no explainer, follow the budget."""
        if name == "no_edges":
            return [team.keeping(team.agent_ids, (e for e in team.edges if e in team.pinned))]
        if isinstance(self.budget, Budget):
            if name == "degree":
                return [prune(team, degree_scores(team), self.budget, self.rule, salt=str(seed))]
            if not leads:
                return [prune(team, random_scores(team, seed), self.budget, self.rule)]
        if name == "degree":
            scores = degree_scores(team)
            return [prune_like(team, scores, like, self.rule, salt=str(seed)) for like in leads]
        if name == "random_tokens":
            return [TokenMatch(like, seed + training) for training, like in enumerate(leads)]
        return [prune_at_random(team, like, seed + training) for training, like in enumerate(leads)]


def plan_digest(trials: Sequence[Trial]) -> str:
    """Equal where the same tasks would be run with the same teams and seeds."""
    team_id = lru_cache(maxsize=1024)(graph_id)

    def describe(entry: Entry) -> list[object]:
        choice = entry.choice
        if isinstance(choice, TokenMatch):
            return [entry.pruner, entry.repeat, team_id(choice.like), choice.seed]
        return [entry.pruner, entry.repeat, team_id(choice) if isinstance(choice, Team) else None]

    return digest([digest(vars(t.task), t.seed, list(map(describe, t.entries))) for t in trials])

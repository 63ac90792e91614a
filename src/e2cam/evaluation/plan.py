"""What each arm of a comparison runs, on each task and repeat."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Final, NamedTuple

from e2cam.errors import E2camError
from e2cam.explainer.role_averages import RoleAverages
from e2cam.graph.budget import Adaptive, AnyBudget, Budget
from e2cam.graph.pruning import PruningRule
from e2cam.graph.team import Team
from e2cam.graph.team_file import graph_id
from e2cam.hashing import derive_seed
from e2cam.labeling.cam.applications import PipelineArm
from e2cam.labeling.labels import Failure
from e2cam.plugins import Spec
from e2cam.pruners.adaptive import AdaptiveStrategy
from e2cam.pruners.base import PruningCase, Strategy
from e2cam.pruners.rules import RULES, Rule
from e2cam.runtime.run import Case, RunSpec
from e2cam.simulation.marks import Marks
from e2cam.tasks.task import Task

if TYPE_CHECKING:
    from e2cam.explainer.trained import TrainedExplainer

UNPRUNED: Final = "none"
EXPLAINER: Final = "explainer"
STATIC: Final = "static"  # under an adaptive budget, the same explainer with the question alone
OURS: Final = "fast_labels"  # in a paper's table, the explainer with our labels and training
RANDOM: Final = "random"
ROLE_AVERAGES: Final = "role_averages"
SIMILARITY: Final = "similarity"
MARKED: Final = "marked"  # keeps what the marks say is needed, so it is a ceiling and no rival
# The arms that the explainer must beat, as sentences name them.
RIVALS: Final = {
    RANDOM: "random pruning",
    ROLE_AVERAGES: "role averages",
    "best_k": "the most accurate agents",
    SIMILARITY: "text similarity",
    "one_call": "one call with all the documents",
}
GLOBAL: Final = "global_"  # begins the arms that prune a pipeline alike for every problem
Choice = Team | Strategy | PipelineArm | Failure  # the last where nothing could be chosen
Arms = Mapping[str, Sequence[Choice]]  # by name, then training seed
Pruned = Mapping[str, Sequence[Sequence[Choice]]]  # by arm, then training seed, then case


class Entry(NamedTuple):
    pruner: str
    training: int
    repeat: int
    choice: Choice


@dataclass(frozen=True)
class Trial:
    """One task and team, with every run of every arm."""

    task: Task
    team: Team
    seed: int
    entries: tuple[Entry, ...]

    @classmethod
    def of(cls, task: Task, team: Team, seed: int, repeats: Sequence[Arms]) -> "Trial":
        entries = (
            Entry(arm, training, repeat, choice)
            for repeat, arms in enumerate(repeats)
            for arm, choices in arms.items()
            for training, choice in enumerate(choices)
        )
        return cls(task, team, seed, tuple(entries))

    def run(self, team: Team, repeat: int) -> RunSpec:
        return RunSpec(team, self.task, ("evaluate", self.seed, repeat))  # never labelling's

    @property
    def known_runs(self) -> list[RunSpec]:
        chosen = ((e.choice, e.repeat) for e in self.entries if isinstance(e.choice, Team))
        return [self.run(team, repeat) for team, repeat in dict.fromkeys(chosen)]

    @property
    def most_other_calls(self) -> int:
        strategies = sum(not isinstance(e.choice, Team | Failure) for e in self.entries)
        return self.team.calls * (strategies + self.task.lacks_answer)


@dataclass(frozen=True)
class Comparison:
    budget: AnyBudget  # unless it is in percentages, the rules follow the explainer's teams
    rule: PruningRule = PruningRule()
    rivals: Mapping[str, Rule] = field(default_factory=lambda: {RANDOM: RULES[RANDOM]})
    repeats: int = 3
    seed: int = 0
    averages: RoleAverages | None = None
    encoder: Spec | None = None

    def plan(self, cases: Sequence[Case], pruned: Pruned) -> list[Trial]:
        return [
            self.trial(*case, {arm: [own[index] for own in seeds] for arm, seeds in pruned.items()})
            for index, case in enumerate(cases)
        ]

    def most_calls(self, team: Team, pruned_arms: int, trainings: int) -> tuple[int, int]:
        """Bounds for one task: the calls of the unpruned arm, and those of all the others."""
        whole = part = team.calls
        if isinstance(self.budget, Budget):
            kept = max(
                self.rule.agents_kept(team, self.budget), len(team.pinned & {*team.agent_ids})
            )
            part -= (len(team.agents) - kept) * team.rounds
        others = pruned_arms * part + trainings * whole * isinstance(self.budget, Adaptive)
        alone = 1 + max(agent.runs_code for agent in team.agents)
        for rival in self.rivals.values():
            calls = part if rival.keeps_budget else alone if rival.is_alone else whole
            others += calls * (trainings if self._follows_explainer(rival) else 1)
        return self.repeats * whole, self.repeats * others

    def trial(self, task: Task, team: Team, chosen: Arms) -> Trial:
        """The whole team, the arms that have `chosen` already, and the rivals."""
        leads = [t for t in chosen.get(STATIC, chosen.get(EXPLAINER, ())) if isinstance(t, Team)]
        budget = self.budget.static if isinstance(self.budget, Adaptive) else self.budget
        repeats, known = [], (self.averages, self.encoder)
        for repeat in range(self.repeats):
            seed = derive_seed("control", self.seed, repeat, task.id, graph_id(team))
            case = PruningCase(task.statement, team, budget, self.rule, seed, None, *known)
            following = [replace(case, like=like, seed=seed + n) for n, like in enumerate(leads)]
            arms: dict[str, Sequence[Choice]] = {UNPRUNED: [team], **chosen}
            for name, rival in self.rivals.items():
                cases = following[: None if self._follows_explainer(rival) else 1] or [case]
                arms[name] = list(map(rival.prune, cases))
            repeats.append(arms)
        return Trial.of(task, team, self.seed, repeats)

    def _follows_explainer(self, rival: Rule) -> bool:
        is_fixed = isinstance(self.budget, Budget | Adaptive)
        return rival.follows_explainer or (rival.keeps_budget and not is_fixed)


def choices(explainer: Any, cases: Sequence[Case], budget: AnyBudget) -> Sequence[Choice]:
    """An explainer's, for each case. The caller has resolved and `checked` the budget."""
    if isinstance(budget, Adaptive):
        return [AdaptiveStrategy(explainer, budget)] * len(cases)
    teams, questions = [team for _, team in cases], [task.statement for task, _ in cases]
    return list(explainer.prune(teams, questions, budget))


def explainer_arms(
    explainers: Sequence["TrainedExplainer"], cases: Sequence[Case], budget: AnyBudget
) -> dict[str, list[Sequence[Choice]]]:
    """An adaptive budget brings the static arm with it."""
    cuts = [explainer.resolve(budget) for explainer in explainers]
    arms = {EXPLAINER: [choices(e, cases, cut) for e, cut in zip(explainers, cuts, strict=True)]}
    if any(isinstance(cut, Adaptive) for cut in cuts):
        shares = (cut.static if isinstance(cut, Adaptive) else cut for cut in cuts)
        arms[STATIC] = [choices(e, cases, cut) for e, cut in zip(explainers, shares, strict=True)]
    return arms


def marked_arm(cases: Sequence[Case]) -> list[Sequence[Choice]]:
    """It is no pruner, since a pruner never sees the marks."""
    refuse_unmarked(task for task, _ in cases)
    return [[Marks.of(task).needed_part(team) for task, team in cases]]


def refuse_unmarked(tasks: Iterable[Task]) -> None:
    if unmarked := next((task for task in tasks if not task.has_marks), None):
        raise E2camError(f"Task {unmarked.id} has no marks. Leave out the pruner {MARKED}.")

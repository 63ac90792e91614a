"""Which labels become training examples, and under which rule of utility."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any, Literal

from e2cam.errors import E2camError
from e2cam.explainer.options import UtilityChanges
from e2cam.graph.pruning import Scores
from e2cam.graph.team import Part, Team
from e2cam.graph.team_file import team_from_dict
from e2cam.labeling.e2.quota import WITH_SEARCH, first_pass
from e2cam.labeling.labels import Label
from e2cam.labeling.utility import NEUTRAL, SignedRule, UtilityRule
from e2cam.runtime.run import Call
from e2cam.tasks.task import Kind as AnswerKind

Kind = Literal["paper", "signed", "features"]
_Rule = UtilityRule | SignedRule | None  # None for a pipeline's features, and a user's labeler
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Example:
    question: str
    team: Team
    effects: Scores  # 0 for none, and under it for harm. A pipeline's hold only what was measured.
    llm: str
    kind: Kind = "paper"
    dataset: str = ""
    task_id: str = ""
    responsibility: Mapping[str, float] = field(default_factory=dict)
    solo_accuracy: Mapping[str, float] = field(default_factory=dict)  # of agents that heard nobody
    representatives: frozenset[Part] = frozenset()  # each is the one to keep of a redundant set
    searched: bool = True  # it had the calls to find them
    # For the adaptive explainer: by repetition, the calls of each run. The intact one is first.
    calls: tuple[tuple[tuple[Call, ...], ...], ...] = ()
    answer_kind: AnswerKind | None = None

    @classmethod
    def of(cls, label: Label, rule: _Rule) -> "Example":
        about: tuple[str, Kind, str, str] = (
            label.conditions.llm,
            "features" if label.intervention == "omit" else "signed",
            label.dataset,
            label.task_id,
        )
        if rule is None:
            effects = Scores(
                {node.id: node.effect for node in label.nodes if node.effect is not None},
                {edge.edge: edge.effect for edge in label.edges if edge.effect is not None},
            )
            team = team_from_dict(label.team)
            return cls(label.question, team, effects, *about, label.responsibilities)
        team = label.read_team()
        effects, calls = rule.utilities(label, team), label.allowance
        example = cls(label.question, team, effects, *about, solo_accuracy=_solo_accuracy(label))
        if isinstance(rule, UtilityRule):
            return replace(example, kind="paper")
        return replace(
            example,
            kind="signed",
            effects=Scores(_signed(effects.agents), _signed(effects.edges)),
            representatives=frozenset(joint.part for joint in label.joint),
            searched=calls is None or calls >= WITH_SEARCH * first_pass(team),
        )

    @property
    def has_signal(self) -> bool:
        measures = self.effects.agents, self.effects.edges, self.responsibility
        return any(any(values.values()) for values in measures)


def examples_from(
    labels: Iterable[Label], changes: UtilityChanges = UtilityChanges(), with_calls: bool = False
) -> list[Example]:
    """Each label keeps its own rule, but for the changes. Those of the paper's rule select it."""
    best: dict[object, tuple[tuple[int, int], Example]] = {}
    paper_changes = changes.model_dump(exclude_none=True, exclude={"agent_weight"})
    rules, read, edges_only = set[UtilityRule | SignedRule](), 0, 0
    for label in labels:
        read += 1
        if label.failure:
            continue
        if rule := _rule(label, changes.agent_weight, paper_changes):
            rules.add(rule)
        edges_only += isinstance(rule, SignedRule) and _removed_no_agent(label)
        # The same measurement may lie in several folders, and counts once.
        key, merit = (label.inputs, label.task_id, label.graph_id, label.conditions), _merit(label)
        if key not in best or merit >= best[key][0]:
            example = replace(Example.of(label, rule), answer_kind=label.kind)
            best[key] = merit, replace(example, calls=graded_calls(label) if with_calls else ())
    if not (examples := [example for _, example in best.values()]):
        raise E2camError("There is no finished label to train on. Run `e2cam label` first.")
    _refuse_to_mix(rules)
    if left_out := read - len(examples):
        _log.warning("%d failed or repeated label(s) are left out.", left_out)
    if edges_only:
        _log.warning(
            "%d label(s) did not remove agents, so they teach that no agent has an effect. To "
            "prune agents, label again with labeler.nodes=removal; the stored calls are reused.",
            edges_only,
        )
    return examples


def _signed(utilities: Mapping[Any, float]) -> dict[Any, float]:
    return {part: 2 * (utility - NEUTRAL) for part, utility in utilities.items()}


def graded_calls(label: Label) -> tuple[tuple[tuple[Call, ...], ...], ...]:
    repetitions = range(len(label.baseline) if label.grades_agents else 0)
    return tuple(tuple(run.calls for run in label.runs if run.repetition == n) for n in repetitions)


def _solo_accuracy(label: Label) -> dict[str, float]:
    alone: dict[str, list[bool]] = {}
    for runs in graded_calls(label):
        openings = {c.agent: c for calls in runs for c in calls if not c.read and not c.nth}
        for agent, call in openings.items():
            alone.setdefault(agent, []).append(bool(call.correct))
    return {agent: fmean(grades) for agent, grades in alone.items()}


def _merit(label: Label) -> tuple[int, int]:
    """Newer grades come first, and then more runs, as a larger max_calls buys them."""
    return label.grader, len(label.runs)


def _removed_no_agent(label: Label) -> bool:
    return len(label.nodes) > 1 and not any(isinstance(part, str) for part in label.without)


def _rule(
    label: Label, agent_weight: float | None, paper_changes: dict[str, Any]
) -> UtilityRule | SignedRule | None:
    if label.utility_rule is None and label.signed_rule is None:
        return None
    if agent_weight is None:
        if paper_changes:
            return replace(label.utility_rule or UtilityRule(), **paper_changes)
        return label.signed_rule or label.utility_rule
    if paper_changes:
        raise E2camError(
            f"labeler.{next(iter(paper_changes))} belongs to the paper's utility, and "
            "labeler.agent_weight to the fast one. Give only one of them."
        )
    if agent_weight and not label.grades_agents and label.baseline[0].support is None:
        raise E2camError(
            "These labels did not grade the agents' own answers. Use labeler.agent_weight=0, or "
            "label again with labeler=fast; the calls already stored are reused."
        )
    return SignedRule(agent_weight)


def _refuse_to_mix(rules: set[UtilityRule | SignedRule]) -> None:
    if len({type(rule) for rule in rules}) > 1:
        raise E2camError(
            "These labels come from both labeler=paper and labeler=fast, whose utilities differ. "
            "Derive one kind from all: labeler.agent_weight=0 gives signed ones, and "
            "labeler.nodes=incident the paper's."
        )
    for key in {key for rule in rules for key in vars(rule)}:
        if len({getattr(rule, key) for rule in rules}) > 1:
            raise E2camError(f"The labels differ in labeler.{key}. Choose one with that key.")

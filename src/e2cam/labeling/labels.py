"""The label format: one record for each task and graph. docs/formats.md describes it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from e2cam.graph.budget import BUDGET_GRID, Budget
from e2cam.graph.pruning import PruningRule, prune
from e2cam.graph.team import Edge, Part
from e2cam.graph.team_file import team_from_dict
from e2cam.labeling.calls import Call
from e2cam.labeling.effects import task_effect
from e2cam.labeling.signed import NEUTRAL, SignedRule
from e2cam.labeling.utility import JointRuns, Measurements, UtilityRule
from e2cam.llm.backend import CallFailedError
from e2cam.llm.calls import Sampling
from e2cam.runtime.runner import Outcome
from e2cam.tasks.task import Kind

FORMAT = "e2cam-labels/3"
# Version 2 has no `kind`. Version 1 also has no `calls`, and `support` in place of `grades`.
OLDER_FORMATS = ("e2cam-labels/1", "e2cam-labels/2")
_Outcomes = tuple[Outcome, ...]


def _is_absent(value: object) -> bool:
    return value is None or value == ()


class _Stored(BaseModel):
    model_config = ConfigDict(frozen=True)


class LabelProtocol(_Stored):
    """How the outcomes were sampled. Labels under different conditions never share a folder."""

    labeler: str = "paper"
    llm: str
    sampling: Sampling
    seed: int
    repetitions: int
    paired: bool
    options: tuple[tuple[str, Any], ...] = Field((), exclude_if=_is_absent)  # the labeler's own


class Failure(_Stored):
    kind: str
    reason: str

    @classmethod
    def of(cls, error: CallFailedError) -> "Failure":
        return cls(kind=error.kind, reason=str(error))


class Joint(_Stored):
    """A part's effect once the parts in `removed`, which could stand in for it, are gone."""

    removed: tuple[str, ...]
    effect: float
    baseline: _Outcomes
    outcomes: _Outcomes


class _Removal(_Stored):
    effect: float | None = None  # None where it was not measured
    effect_low: float | None = None
    effect_high: float | None = None
    entropy_change: float | None = None
    utility: float | None  # None only on a feature graph, where it was not measured
    outcomes: _Outcomes = ()  # paired with the first ones of the baseline
    joint: Joint | None = Field(None, exclude_if=_is_absent)


class EdgeLabel(_Removal):
    source: str
    target: str
    temporal: bool

    @property
    def edge(self) -> Edge:
        return Edge(self.source, self.target, self.temporal)


class NodeLabel(_Removal):
    id: str
    responsibility: float | None = Field(None, exclude_if=_is_absent)


class Subgraph(_Stored):
    nodes: tuple[str, ...]
    edges: tuple[int, ...]  # positions in the label's `edges`


class Label(_Stored):
    model_config = ConfigDict(extra="allow")  # resuming rewrites the file, and must drop nothing

    format: str = FORMAT
    task_id: str
    graph_id: str
    status: Literal["ok", "failed"]
    failure: Failure | None = None
    intervention: Literal["remove", "omit"] = "remove"  # from a team, or from a pipeline
    dataset: str
    question: str
    kind: Kind | None = Field(None, exclude_if=_is_absent)  # of answer that a team was asked for
    team: dict[str, Any]
    inputs: str  # a digest of the task, its gold answer and the prompts
    conditions: LabelProtocol
    grader: int
    utility_rule: UtilityRule | None = UtilityRule()
    signed_rule: SignedRule | None = Field(None, exclude_if=_is_absent)  # in its place
    pruning_rule: PruningRule | None = PruningRule()
    allowance: int | None = Field(None, exclude_if=_is_absent)  # this graph's share of max_calls
    calls_taken: int | None = Field(None, exclude_if=_is_absent)  # from an empty call store
    edges: tuple[EdgeLabel, ...] = ()
    nodes: tuple[NodeLabel, ...] = ()
    reference: str | None = Field(None, exclude_if=_is_absent)  # the answer that counts as right
    baseline: _Outcomes = ()
    replies: dict[str, tuple[str, ...]] = {}  # of the first intact run, by agent, then round
    calls: tuple[dict[str, Call], ...] = Field((), exclude_if=_is_absent)  # by repetition and name
    subgraphs: dict[str, Subgraph] = {}
    analysis: dict[str, Any] | None = Field(None, exclude_if=_is_absent)  # CAM's raw findings

    @property
    def key(self) -> tuple[str, str, str]:
        return self.dataset, self.task_id, self.graph_id

    @property
    def responsibilities(self) -> dict[str, float]:
        """Of the nodes for which it was measured."""
        return {n.id: n.responsibility for n in self.nodes if n.responsibility is not None}

    @property
    def neutral_utility(self) -> float:
        """That of a part whose removal changed nothing."""
        return NEUTRAL if self.signed_rule else 0.0

    def measurements(self) -> Measurements:
        parts: dict[Part, _Removal] = {node.id: node for node in self.nodes}
        parts.update({edge.edge: edge for edge in self.edges})
        return Measurements(
            team_from_dict(self.team),
            self.baseline,
            {label.edge: label.outcomes for label in self.edges},
            {label.id: label.outcomes for label in self.nodes if label.outcomes},
            {
                part: JointRuns(joint.removed, joint.baseline, joint.outcomes)
                for part, removal in parts.items()
                if (joint := removal.joint)
            },
            self.calls,
        )


def effect_fields(
    baseline: Sequence[Outcome], without: Sequence[Outcome], paired: bool
) -> dict[str, Any]:
    """What an edge's or a node's label stores of the runs without it."""
    effect = task_effect([o.value for o in baseline], [o.value for o in without], paired)
    return {
        "effect": effect.value,
        "effect_low": round(effect.low, 6),
        "effect_high": round(effect.high, 6),
        "outcomes": without,
    }


@dataclass(frozen=True)
class LabelRules:
    """All that turns raw outcomes into the rest of a label. It can change at no cost."""

    utility: UtilityRule | SignedRule = UtilityRule()
    pruning: PruningRule = PruningRule()
    budgets: tuple[Budget, ...] = BUDGET_GRID

    def fill(self, label: Label, measured: Measurements) -> Label:
        team, rule, scores = measured.team, self.utility, self.utility.utilities(measured)

        def removal(part: Part, outcomes: Sequence[Outcome]) -> dict[str, Any]:
            if not outcomes:
                return {}
            baseline = measured.baseline[: len(outcomes)]
            fields = effect_fields(baseline, outcomes, label.conditions.paired)
            if isinstance(rule, UtilityRule):
                fields["entropy_change"] = rule.entropy_change(baseline, outcomes)
            if runs := measured.joint.get(part):
                effect = effect_fields(runs.baseline, runs.outcomes, paired=True)["effect"]
                fields["joint"] = Joint(**vars(runs), effect=effect)
            return fields

        def subgraph(budget: Budget) -> Subgraph:
            kept = prune(team, scores, budget, self.pruning, salt=label.task_id)
            return Subgraph(nodes=kept.agent_ids, edges=tuple(map(team.edges.index, kept.edges)))

        edges = [
            EdgeLabel(**vars(edge), utility=scores.edges[edge], **removal(edge, outcomes))
            for edge, outcomes in measured.without_edge.items()
        ]
        nodes = [
            NodeLabel(id=a, utility=utility, **removal(a, measured.without_agent.get(a, ())))
            for a, utility in scores.agents.items()
        ]
        return label.model_copy(
            update={
                "utility_rule": rule if isinstance(rule, UtilityRule) else None,
                "signed_rule": rule if isinstance(rule, SignedRule) else None,
                "pruning_rule": self.pruning,
                "edges": tuple(edges),
                "nodes": tuple(nodes),
                "baseline": tuple(measured.baseline),
                "calls": measured.calls,
                "subgraphs": {str(budget): subgraph(budget) for budget in self.budgets},
            }
        )

"""The label format: one record for each task and graph. docs/formats.md describes it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from e2cam.graph.budget import Budget
from e2cam.graph.pruning import PruningRule, prune
from e2cam.graph.team import Edge, Mask, Part, Team
from e2cam.graph.team_file import team_from_dict
from e2cam.labeling.utility import NEUTRAL, SignedRule, UtilityRule, task_effect
from e2cam.llm.backend import CallFailedError
from e2cam.llm.calls import Sampling
from e2cam.runtime.run import Call, Run
from e2cam.tasks.task import Kind, Outcome

FORMAT = "e2cam-labels/3"


def _is_absent(value: object) -> bool:
    return value is None or value is False or value == ()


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


class MeasuredRun(_Stored):
    """A run under one mask. Runs of one repetition are paired, if the label's conditions are."""

    removed: Mask = ()
    repetition: int = 0
    outcome: Outcome
    calls: tuple[Call, ...] = ()  # older labels lack some or all
    answer: str = Field("", exclude_if=lambda text: not text)  # the reply that was graded
    # Only the search for redundant sets asked for it, because of how other runs had gone.
    searched: bool = Field(False, exclude_if=_is_absent)

    @classmethod
    def of(cls, removed: Mask, repetition: int, outcome: Outcome, run: Run, **more: bool) -> Self:
        return cls(
            removed=removed,
            repetition=repetition,
            outcome=outcome,
            calls=tuple(map(_as_stored, run.calls)),
            answer=run.answer,
            **more,
        )


def _as_stored(call: Call) -> Call:
    """Without the model's thinking, and what depends on timing. The call store has both."""
    if not (call.reply.reasoning or call.reply.cached_tokens or call.reply.adapted):
        return call
    return replace(call, reply=replace(call.reply, reasoning="", cached_tokens=0, adapted=()))


class Joint(_Stored):
    """A part that is needed once those in `removed`, which could stand in for it, are gone."""

    part: Part
    removed: Mask
    repetitions: tuple[int, ...]  # of the runs that showed it


class _Removal(_Stored):
    effect: float | None = None  # None where it was not measured
    effect_low: float | None = None
    effect_high: float | None = None
    entropy_change: float | None = None
    utility: float | None  # None only on a feature graph, where it was not measured


class EdgeLabel(_Removal):
    source: str
    target: str
    temporal: bool

    @property
    def edge(self) -> Edge:
        return Edge(self.source, self.target, self.temporal)

    @property
    def part(self) -> Edge:
        return self.edge


class NodeLabel(_Removal):
    id: str
    responsibility: float | None = Field(None, exclude_if=_is_absent)

    @property
    def part(self) -> str:
        return self.id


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
    runs: tuple[MeasuredRun, ...] = ()  # each mask's in the order of their repetitions
    joint: tuple[Joint, ...] = Field((), exclude_if=_is_absent)
    # From version 2, which kept 160 characters of each reply outside the first intact run.
    only_endings: bool = Field(False, exclude_if=_is_absent)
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

    @property
    def baseline(self) -> list[Outcome]:
        """The intact team's, by repetition."""
        return [run.outcome for run in self.runs if not (run.removed or run.searched)]

    @property
    def without(self) -> dict[Part, list[Outcome]]:
        """For each part that was removed alone. They pair with the first ones of the baseline."""
        outcomes: dict[Part, list[Outcome]] = {}
        for run in self.runs:
            if len(run.removed) == 1 and not run.searched:
                outcomes.setdefault(run.removed[0], []).append(run.outcome)
        return outcomes

    @property
    def grades_agents(self) -> bool:
        """Whether its calls say if each agent's own answer was right."""
        return any(call.correct is not None for run in self.runs[:1] for call in run.calls)

    @property
    def removed_no_agent(self) -> bool:
        """Although its team could have lost one."""
        return len(self.nodes) > 1 and not any(isinstance(part, str) for part in self.without)

    def read_team(self) -> Team:
        return team_from_dict(self.team)

    def joint_outcomes(self, joint: Joint) -> tuple[list[Outcome], list[Outcome]]:
        """With its part and without it."""
        runs = {(frozenset(run.removed), run.repetition): run.outcome for run in self.runs}
        before, after = (
            [runs[frozenset(mask), repetition] for repetition in joint.repetitions]
            for mask in (joint.removed, (*joint.removed, joint.part))
        )
        return before, after

    def having(self, **fields: Any) -> Self:
        return self.model_copy(update=fields)

    def with_parts(self, parts: Mapping[Part, Mapping[str, Any]], **fields: Any) -> Self:
        """`parts` has the fields of each edge's and each node's label."""
        edges = (EdgeLabel(**vars(p), **own) for p, own in parts.items() if isinstance(p, Edge))
        nodes = (NodeLabel(id=p, **own) for p, own in parts.items() if isinstance(p, str))
        return self.having(edges=tuple(edges), nodes=tuple(nodes), **fields)

    def derived(
        self,
        team: Team,
        rule: UtilityRule | SignedRule,
        pruning: PruningRule = PruningRule(),
        budgets: Sequence[Budget] = (),
    ) -> Self:
        """With all that follows from its outcomes, at no call. `team` is its own."""
        scores, intact, without = rule.utilities(self, team), self.baseline, self.without
        parts = {part: {"utility": utility} for part, utility in scores.by_part.items()}
        for part, outcomes in without.items():
            baseline = intact[: len(outcomes)]
            parts[part] |= effect_fields(baseline, outcomes, self.conditions.paired)
            if isinstance(rule, UtilityRule):
                parts[part]["entropy_change"] = rule.entropy_change(baseline, outcomes)
        places = {edge: place for place, edge in enumerate(team.edges)}

        def subgraph(budget: Budget) -> Subgraph:
            kept = prune(team, scores, budget, pruning, salt=self.task_id)
            return Subgraph(nodes=kept.agent_ids, edges=tuple(places[edge] for edge in kept.edges))

        return self.with_parts(
            parts,
            utility_rule=rule if isinstance(rule, UtilityRule) else None,
            signed_rule=rule if isinstance(rule, SignedRule) else None,
            pruning_rule=pruning,
            subgraphs={str(budget): subgraph(budget) for budget in budgets},
        )


def effect_fields(
    baseline: Sequence[Outcome], without: Sequence[Outcome], paired: bool
) -> dict[str, Any]:
    """What an edge's or a node's label stores of the runs without it."""
    effect, low, high = task_effect([o.value for o in baseline], [o.value for o in without], paired)
    return {"effect": effect, "effect_low": round(low, 6), "effect_high": round(high, 6)}

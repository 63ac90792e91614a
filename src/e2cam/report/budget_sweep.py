"""The explainer's choice at every position of a page's sliders. The page itself prunes nothing."""

from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from itertools import product
from typing import TYPE_CHECKING

from e2cam.explainer.shown_scores import shown_scores
from e2cam.graph.budget import Adaptive, Budget, Cut, Threshold
from e2cam.graph.pruning import Scores
from e2cam.graph.team import Team
from e2cam.labeling.cam.applications import prune_pipeline
from e2cam.labeling.cam.pipeline import Pipeline

if TYPE_CHECKING:
    from e2cam.explainer.trained import TrainedExplainer

_MOST_SINGLE_STEPS = 12  # with more parts than this, a slider moves by tenths
_THRESHOLD_STEPS = 20


@dataclass(frozen=True)
class Slider:
    name: str
    values: list[Decimal]
    start: Decimal
    unit: str = "%"


@dataclass(frozen=True)
class Stop:
    budget: Cut
    scores: Scores
    kept: Team | Pipeline
    caveat: str  # empty if there is none


@dataclass(frozen=True)
class Sweep:
    sliders: list[Slider]
    stops: list[Stop]  # for each combination of values, the last slider's changing fastest
    budget: Cut  # the one that was asked for

    @property
    def chosen(self) -> Stop:
        return next(stop for stop in self.stops if stop.budget == self.budget)


def sweep_team(pruner: "TrainedExplainer", team: Team, question: str, budget: Cut) -> Sweep:
    budget = budget.static if isinstance(budget, Adaptive) else budget

    def stop(cut: Cut) -> Stop:
        (scores,) = shown_scores(pruner, [team], [question], cut)
        (kept,) = pruner.prune([team], [question], cut)
        return Stop(cut, scores, kept, _untrained(pruner, cut))

    if isinstance(budget, Threshold):
        steps = {Decimal(step) / _THRESHOLD_STEPS for step in range(_THRESHOLD_STEPS + 1)}
        slider = Slider("Lowest score kept", sorted({*steps, budget.score}), budget.score, "")
        return Sweep([slider], [stop(Threshold(value)) for value in slider.values], budget)
    rule, edges = pruner.card.pruning, len(team.edges)
    return _sweep(
        _slider("Edges removed", edges, budget.edges, lambda share: rule.kept(edges, share)),
        _slider(
            "Agents removed",
            len(team.agents),
            budget.agents,
            lambda share: rule.agents_kept(team, Budget(budget.edges, share)),
        ),
        stop,
    )


def sweep_pipeline(
    pruner: "TrainedExplainer",
    pipeline: Pipeline,
    question: str,
    budget: Budget,
    salt: str,
    may_hide: bool,
) -> Sweep:
    """Unless `may_hide`, readings stay at the budget's share."""
    rule, features, readings = pruner.card.pruning, len(pipeline.features), len(pipeline.readings)

    def stop(cut: Budget) -> Stop:
        (scores,) = pruner.score([pipeline.graph], [question], cut)
        kept = prune_pipeline(pipeline, scores, cut, rule, salt)
        caveat = _untrained(pruner, cut)
        if blind := [stage.id for stage in kept.stages if not stage.reads]:
            caveat = (
                f"Stage {blind[0]} has nothing left to read, so this is no valid pipeline file."
            )
        return Stop(cut, scores, kept, caveat)

    hidden = _slider("Readings hidden", readings, budget.edges, lambda s: rule.kept(readings, s))
    return _sweep(
        hidden if may_hide else Slider(hidden.name, [budget.edges], budget.edges),
        _slider(
            "Features omitted", features, budget.agents, lambda s: max(1, rule.kept(features, s))
        ),
        stop,
    )


def _untrained(pruner: "TrainedExplainer", cut: Cut) -> str:
    trained = [Budget.parse(text) for text in pruner.card.budgets]
    edges, agents = [budget.edges for budget in trained], [budget.agents for budget in trained]
    if not isinstance(cut, Budget) or (
        min(edges) <= cut.edges <= max(edges) and min(agents) <= cut.agents <= max(agents)
    ):
        return ""
    return "The explainer was not trained on such a budget."


def _slider(name: str, total: int, start: Decimal, kept: Callable[[Decimal], int]) -> Slider:
    """No two of its positions keep the same number."""
    steps = max(1, total if total <= _MOST_SINGLE_STEPS else 10)
    shares = [Decimal(round(100 * step / steps)) for step in range(steps + 1)]
    by_count = {kept(share): share for share in [*reversed(shares), start]}
    return Slider(name, sorted(by_count.values()), start)


def _sweep(edges: Slider, nodes: Slider, stop: Callable[[Budget], Stop]) -> Sweep:
    stops = [stop(Budget(*shares)) for shares in product(edges.values, nodes.values)]
    return Sweep([edges, nodes], stops, Budget(edges.start, nodes.start))

"""The explainer's choice at every position of a page's sliders. The page itself prunes nothing."""

from dataclasses import dataclass
from decimal import Decimal
from itertools import product
from typing import TYPE_CHECKING

from e2cam.errors import E2camError
from e2cam.evaluation.pipeline_trials import have_learned
from e2cam.graph.budget import Adaptive, AnyBudget, Budget, Cut, Threshold
from e2cam.graph.pruning import PruningRule, Scores
from e2cam.graph.team import Team
from e2cam.labeling.cam.applications import prune_pipeline
from e2cam.labeling.cam.pipeline import Pipeline
from e2cam.labeling.cam.settings import pipeline_budget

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


def sweep_budgets(
    pruner: "TrainedExplainer", whole: Team | Pipeline, question: str, budget: AnyBudget, salt: str
) -> Sweep:
    """`salt` breaks a pipeline's ties."""
    rule = pruner.card.pruning

    def stop(cut: Budget | Threshold) -> Stop:
        if isinstance(whole, Team):
            (scores,) = pruner.score([whole], [question], cut)
            (team,) = pruner.prune([whole], [question], cut)
            return Stop(cut, scores, team, _untrained(pruner, cut))
        (scores,) = pruner.score([whole.graph], [question], cut)
        kept = prune_pipeline(whole, scores, pipeline_budget(cut), rule, salt)
        blind = [stage.id for stage in kept.stages if not stage.reads]
        caveat = "Stage {} has nothing left to read, so this is no valid pipeline file."
        return Stop(cut, scores, kept, caveat.format(*blind) if blind else _untrained(pruner, cut))

    cut = pruner.resolve(budget) if isinstance(whole, Team) else pipeline_budget(budget)
    if isinstance(cut, Threshold):
        steps = {Decimal(step) / _THRESHOLD_STEPS for step in range(_THRESHOLD_STEPS + 1)}
        slider = Slider("Lowest score kept", sorted({*steps, cut.score}), cut.score, "")
        return Sweep([slider], [stop(Threshold(value)) for value in slider.values], cut)
    cut = cut.static if isinstance(cut, Adaptive) else cut
    if isinstance(whole, Team):
        edges = _slider("Edges removed", len(whole.edges), cut.edges, rule, 0)
        nodes = _slider("Agents removed", len(whole.agents), cut.agents, rule, rule.min_agents)
    else:
        readings = len(whole.readings) if have_learned([pruner], "hiding") else 0
        if cut.edges and not have_learned([pruner], "hiding"):
            raise E2camError("The explainer has never seen a reading hidden. Use E0, as in E0+N33.")
        edges = _slider("Readings hidden", readings, cut.edges, rule, 0)
        nodes = _slider("Features omitted", len(whole.features), cut.agents, rule, 1)
    stops = [stop(Budget(*shares)) for shares in product(edges.values, nodes.values)]
    return Sweep([edges, nodes], stops, cut)


def _untrained(pruner: "TrainedExplainer", cut: Cut) -> str:
    trained = [Budget.parse(text) for text in pruner.card.budgets]
    edges, agents = [budget.edges for budget in trained], [budget.agents for budget in trained]
    if not isinstance(cut, Budget) or (
        min(edges) <= cut.edges <= max(edges) and min(agents) <= cut.agents <= max(agents)
    ):
        return ""
    return "The explainer was not trained on such a budget."


def _slider(name: str, total: int, start: Decimal, rule: PruningRule, fewest: int) -> Slider:
    """No two of its positions keep the same number."""
    steps = max(1, total if total <= _MOST_SINGLE_STEPS else 10)
    shares = [Decimal(round(100 * step / steps)) for step in range(steps + 1)]
    by_count = {max(fewest, rule.kept(total, share)): share for share in [*reversed(shares), start]}
    return Slider(name, sorted(by_count.values()), start)

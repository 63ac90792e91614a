"""What an explainer keeps at every position of a page's sliders. The page prunes nothing."""

import textwrap
from dataclasses import dataclass
from decimal import Decimal
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING

from e2cam.errors import E2camError
from e2cam.evaluation.pipeline_trials import have_learned
from e2cam.graph.budget import AUTO, Adaptive, AnyBudget, Budget, Cut, Threshold
from e2cam.graph.pruning import PruningRule
from e2cam.graph.team import Team
from e2cam.graph.team_file import team_to_dict
from e2cam.io.console import say
from e2cam.labeling.cam.applications import prune_pipeline
from e2cam.labeling.cam.pipeline import pipeline_to_dict
from e2cam.labeling.cam.settings import pipeline_budget
from e2cam.report.choosing import Subject, graph_of
from e2cam.report.tables import rows_table

if TYPE_CHECKING:
    from e2cam.explainer.trained import TrainedExplainer

_MOST_SINGLE_STEPS = 12  # with more parts than this, a slider moves by tenths
_THRESHOLD_STEPS = 20
_MOST_PRINTED = 10  # agents; the table of a larger team is too wide for a terminal
_NOTHING_TO_READ = "Stage {} has nothing left to read, so this is no valid pipeline file."


@dataclass(frozen=True)
class Slider:
    name: str
    values: list[Decimal]
    start: Decimal
    unit: str = "%"


class Stop:
    """The explainer's choice at one budget."""

    def __init__(self, pruner: "TrainedExplainer", subject: Subject, budget: Cut) -> None:
        whole, question, label = subject.whole, subject.question, subject.label
        self.budget, self.caveat = budget, _untrained(pruner, budget)
        (self.scores,) = pruner.score([graph_of(whole)], [question], budget)
        if isinstance(whole, Team):
            (self.kept,) = pruner.prune([whole], [question], budget)
            self.file = team_to_dict(self.kept)  # for pruned.json
            agents = f"{len(self.kept.agents)} of {len(whole.agents)} agents"
            self.summary = f"keeps {agents} and {len(self.kept.edges)} of {len(whole.edges)} edges"
        else:
            # Evaluation breaks a pipeline's ties by the task's id.
            salt = label.task_id if label and subject.is_labelled else question
            cut, rule = pipeline_budget(budget), pruner.card.pruning
            part = prune_pipeline(whole, self.scores, cut, rule, salt)
            self.kept, self.file = part.graph, pipeline_to_dict(part)
            features = f"{len(part.features)} of {len(whole.features)} features"
            self.summary = f"keeps {features} and {len(part.stages)} of {len(whole.stages)} stages"
            if blind := [stage.id for stage in part.stages if not stage.reads]:
                self.caveat = _NOTHING_TO_READ.format(blind[0])
        self.marked = _marked(subject, self.kept)


@dataclass(frozen=True)
class Sweep:
    sliders: list[Slider]
    stops: list[Stop]  # for each combination of values, the last slider's changing fastest
    chosen: Stop  # at the budget that was asked for


def sweep_budgets(pruner: "TrainedExplainer", subject: Subject, budget: AnyBudget) -> Sweep:
    whole, rule = subject.whole, pruner.card.pruning
    cut = pruner.resolve(budget) if isinstance(whole, Team) else pipeline_budget(budget)
    cut = cut.static if isinstance(cut, Adaptive) else cut
    if isinstance(cut, Threshold):
        steps = {Decimal(step) / _THRESHOLD_STEPS for step in range(_THRESHOLD_STEPS + 1)}
        sliders = [Slider("Lowest score kept", sorted({*steps, cut.score}), cut.score, "")]
    elif isinstance(whole, Team):
        edges = _slider("Edges removed", len(whole.edges), cut.edges, rule, 0)
        agents = _slider("Agents removed", len(whole.agents), cut.agents, rule, rule.min_agents)
        sliders = [edges, agents]
    else:
        if cut.edges and not have_learned([pruner], "hiding"):
            raise E2camError("The explainer has never seen a reading hidden. Use E0, as in E0+N33.")
        readings = len(whole.readings) if have_learned([pruner], "hiding") else 0
        edges = _slider("Readings hidden", readings, cut.edges, rule, 0)
        sliders = [edges, _slider("Features omitted", len(whole.features), cut.agents, rule, 1)]
    positions = product(*(slider.values for slider in sliders))
    stops = [Stop(pruner, subject, type(cut)(*values)) for values in positions]
    return Sweep(sliders, stops, next(stop for stop in stops if stop.budget == cut))


def remarks(
    pruner: "TrainedExplainer", subject: Subject, budget: AnyBudget, stop: Stop
) -> list[str]:
    notes = []
    if pruner.count_seen([subject.question]):
        notes.append("The explainer was trained on this question, which flatters its scores.")
    if budget == AUTO and (found := pruner.calibration):
        notes.append(
            f"auto stands for {found.budget}, calibrated to lose at most {found.max_drop:g} "
            f"point(s) on {found.scope.dataset} with {found.scope.llm}. That holds for no other "
            "position of the sliders."
        )
    # What the question decides: the labelled one for which most other agents stay.
    if isinstance(team := subject.whole, Team) and (questions := subject.other_questions):
        kept = pruner.prune([team] * len(questions), questions, stop.budget)
        here, others = stop.kept.agent_ids, dict(zip(questions, kept, strict=True))
        question = max(others, key=lambda question: len({*others[question].agent_ids} - {*here}))
        there = others[question].agent_ids
        if new := ", ".join(agent for agent in there if agent not in here):
            gone = ", ".join(agent for agent in here if agent not in there)
            instead = f"in place of {gone}" if gone else "too"
            notes.append(f"For “{textwrap.shorten(question, 120)}” it keeps {new} {instead}.")
    return notes


def say_kept(subject: Subject, stop: Stop, file: Path) -> None:
    def arrows(team: Team, agent: str) -> str:
        if agent not in team.agent_ids:
            return "(removed)"
        hearers = dict.fromkeys(edge.target for edge in team.edges if edge.source == agent)
        ending = [team.decided_by] if team.output in (None, agent) else []
        return f"{agent} ──► {', '.join([*hearers, *ending]) or '(nobody)'}"

    whole, kept = subject.whole, stop.kept
    if isinstance(whole, Team) and len(whole.agents) <= _MOST_PRINTED:
        rows = [{"before": arrows(whole, a), "after": arrows(kept, a)} for a in whole.agent_ids]
        say(rows_table("", rows))
    for line in filter(None, (f"{stop.budget} {stop.summary}: {file}", stop.marked, stop.caveat)):
        say(line)


def _marked(subject: Subject, part: Team) -> str:
    """Empty where there are no marks."""
    team, marks = graph_of(subject.whole), subject.marks
    if marks is None:
        return ""
    if marks.all_kept(team, part):
        return "All that is needed by the marks is kept."
    lost = [agent for agent in marks.needed_agents(team) if agent not in part.agent_ids]
    lost = lost or [str(edge) for edge in marks.needed_edges(team) if edge not in part.edges]
    return f"Needed by the marks, and removed: {', '.join(lost)}."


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

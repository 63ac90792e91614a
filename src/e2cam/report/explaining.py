"""What an explainer makes of one team or pipeline, and the remarks that go with it."""

import textwrap
from pathlib import Path
from typing import TYPE_CHECKING

from e2cam.graph.budget import AUTO, AnyBudget
from e2cam.graph.team import Team
from e2cam.io.console import say
from e2cam.report.budget_sweep import Stop
from e2cam.report.explanation_page import Subject, describe_kept, describe_marks, graph_of
from e2cam.report.tables import pruning_table

if TYPE_CHECKING:
    from e2cam.explainer.trained import TrainedExplainer

_MOST_PRINTED = 10  # agents; the table of a larger team is too wide for a terminal


def say_kept(subject: Subject, stop: Stop, file: Path) -> None:
    whole, kept = subject.whole, stop.kept
    if isinstance(whole, Team) and isinstance(kept, Team) and len(whole.agents) <= _MOST_PRINTED:
        say(pruning_table(whole, kept))
    say(f"{stop.budget} keeps {describe_kept(whole, kept)}: {file}")
    for line in filter(None, (describe_marks(subject, kept), stop.caveat)):
        say(line)


def contrast_notes(explainer: "TrainedExplainer", subject: Subject, stop: Stop) -> list[str]:
    """What the question decides: the labelled one for which most other agents stay."""
    team, questions = subject.whole, subject.other_questions
    if not (isinstance(team, Team) and questions):
        return []
    here = graph_of(stop.kept).agent_ids
    kept = explainer.prune([team] * len(questions), questions, stop.budget)
    new = [[agent for agent in other.agent_ids if agent not in here] for other in kept]
    if not new[best := max(range(len(kept)), key=lambda index: len(new[index]))]:
        return []
    gone = [agent for agent in here if agent not in kept[best].agent_ids]
    instead = f" in place of {', '.join(gone)}" if gone else " too"
    return [
        f"For “{textwrap.shorten(questions[best], 120)}” it keeps {', '.join(new[best])}{instead}."
    ]


def caveat_notes(pruner: "TrainedExplainer", subject: Subject, budget: AnyBudget) -> list[str]:
    notes = []
    if pruner.count_seen([subject.question]):
        notes.append("The explainer was trained on this question, which flatters its scores.")
    if budget == AUTO and (found := pruner.calibration):
        notes.append(
            f"auto stands for {found.budget}, calibrated to lose at most {found.max_drop:g} "
            f"point(s) on {found.scope.dataset} with {found.scope.llm}. That holds for no other "
            "position of the sliders."
        )
    return notes

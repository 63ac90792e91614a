"""What each agent and message is worth over all the tasks of some labels: a table and a page."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from e2cam.evaluation.statistics import Estimate, mean_of_strata
from e2cam.graph.team import Edge, Part, Team
from e2cam.io.console import say
from e2cam.labeling.labels import Label, MeasuredRun
from e2cam.report.page import write_page
from e2cam.report.tables import rows_table

_EXAMPLES, _MOST_PRINTED, _MOST_WITH_EXAMPLES = 3, 25, 100
_HEADERS = "agent or message", "points lost without it [95%]", "tasks", "share of tokens"


class RunPair(NamedTuple):
    loss: float
    question: str
    said: str  # by the agent, or by the message's sender
    whole: MeasuredRun
    without: MeasuredRun


@dataclass
class PartEffect:
    losses: dict[str, list[float]] = field(default_factory=dict)  # by task
    tokens: int = 0  # of an agent's calls, or of a message each time that it was read
    stand_ins: int = 0  # graphs that needed it once others, which could stand in, were gone
    examples: list[RunPair] = field(default_factory=list)

    @property
    def effect(self) -> Estimate | None:
        """The points lost without it. The task is the unit, since its runs are alike."""
        points = [100 * fmean(losses) for losses in self.losses.values()]
        return mean_of_strata([points], -100, 100) if points else None


def part_effects(labels: Iterable[Label]) -> tuple[dict[str, PartEffect], int]:
    """By name, with the tokens of the whole runs."""
    parts, total = defaultdict[str, PartEffect](PartEffect), 0
    for label in (label for label in labels if label.runs):
        # The fast labeler repeats a removal only where it had an effect, which would bias a mean.
        is_fair, team = label.conditions.labeler != "fast", label.read_team()
        runs = [run for run in label.runs if not run.searched and (is_fair or not run.repetition)]
        wholes = {run.repetition: run for run in runs if not run.removed}
        if (first := wholes[0]).calls and first.outcome.tokens:
            total += first.outcome.tokens
            written = {call.turn: call.reply.completion_tokens for call in first.calls}
            for call in (call for call in first.calls if call.agent in team.agent_ids):
                parts[_name(team, call.agent)].tokens += call.reply.tokens
                senders = {edge.source for edge in team.edges_into(call.agent)}
                for turn in (turn for turn in call.read if turn[0] in senders):
                    edge = Edge(turn[0], call.agent, turn[1] < call.nth)
                    parts[_name(team, edge)].tokens += written[turn]
        for joint in label.joint:
            parts[_name(team, joint.part)].stand_ins += 1
        for run in (run for run in runs if len(run.removed) == 1):
            whole, effect = wholes[run.repetition], parts[_name(team, part := run.removed[0])]
            loss, sender = whole.outcome.value - run.outcome.value, getattr(part, "source", part)
            effect.losses.setdefault(label.task_id, []).append(loss)
            if not run.repetition:
                said = next((c.reply.text for c in whole.calls[::-1] if c.agent == sender), "")
                pairs = [*effect.examples, RunPair(loss, label.question, said, whole, run)]
                effect.examples = sorted(pairs, key=lambda pair: -abs(pair.loss))[:_EXAMPLES]
    return dict(sorted(parts.items(), key=lambda item: -item[1].tokens)), total


def show_effects(labels: Sequence[Label], folder: Path) -> None:
    parts, total = part_effects(labels)
    rows = []
    for name, part in parts.items():
        lost = (e := part.effect) and f"{e.mean:+.1f} [{e.low:+.1f}, {e.high:+.1f}]"
        share = f"{part.tokens / total:.0%}" if total else "-"
        line = name, lost or "never removed", len(part.losses), share
        rows.append(dict(zip(_HEADERS, line, strict=True)))
    if rows:
        shown, page = [*parts.items()][:_MOST_WITH_EXAMPLES], folder / "effects.html"
        write_page(page, "effects", label=labels[0], rows=rows, parts=shown)
        say(rows_table("What each part is worth", rows[:_MOST_PRINTED]))
        say(f"For all {len(rows):,} parts, with example runs, open {page} in a browser.")


def _name(team: Team, part: Part) -> str:
    """With the role, since a designer gives one id to other roles on other tasks."""
    if isinstance(part, Edge):
        late = ", a round later" if part.temporal and not team.program else ""
        return f"{_name(team, part.source)} → {_name(team, part.target)}{late}"
    role = team.agent(part).role
    return part if role.casefold() == part.casefold() else f"{part} ({role})"

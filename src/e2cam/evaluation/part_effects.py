"""What each agent and message is worth over all the tasks of a set of labels."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from statistics import fmean

from e2cam.evaluation.statistics import Estimate, mean_of_strata
from e2cam.graph.team import Edge, Part, Team
from e2cam.labeling.labels import Label, MeasuredRun

_EXAMPLES = 3


@dataclass(frozen=True)
class RunPair:
    question: str
    said: str  # by the agent, or by the message's sender
    whole: MeasuredRun
    without: MeasuredRun

    @property
    def loss(self) -> float:
        return self.whole.outcome.value - self.without.outcome.value


@dataclass
class PartEffect:
    name: str
    kind: str  # "agent" or "message"
    losses: defaultdict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    share: float | None = None  # of the whole runs' tokens, in percent
    saved: float | None = None  # of those tokens by its removal, in percent
    stand_ins: int = 0  # graphs that needed it once others, which could stand in, were gone
    examples: list[RunPair] = field(default_factory=list)

    @property
    def effect(self) -> Estimate | None:
        """The points lost without it. The task is the unit, since its runs are alike."""
        points = [100 * fmean(losses) for losses in self.losses.values()]
        return mean_of_strata([points], -100, 100) if points else None


def part_effects(labels: Iterable[Label]) -> list[PartEffect]:
    """Agents first, and then the dearest first."""
    parts: dict[str, PartEffect] = {}
    own, before, after, total = Counter[str](), Counter[str](), Counter[str](), 0
    for label in labels:
        # The fast labeler repeats a removal only where it had an effect, which would bias a mean.
        is_fair = label.conditions.labeler != "fast"
        runs = [run for run in label.runs if not run.searched and (is_fair or not run.repetition)]
        if label.failure or not (wholes := {r.repetition: r for r in runs if not r.removed}):
            continue
        team = label.read_team()
        every: list[Part] = [*team.agent_ids, *team.edges]
        names = {part: _name(team, part) for part in every}
        for part, name in names.items():
            parts.setdefault(
                name, PartEffect(name, "agent" if isinstance(part, str) else "message")
            )
        if (first := next(iter(wholes.values()))).calls and first.outcome.tokens:
            total += first.outcome.tokens
            own.update({names[p]: n for p, n in _tokens(first, team).items() if p in names})
        for joint in label.joint:
            parts[names[joint.part]].stand_ins += 1
        for run in (run for run in runs if len(run.removed) == 1):
            part, whole = run.removed[0], wholes[run.repetition]
            sender, effect = getattr(part, "source", part), parts[names[part]]
            said = next((c.reply.text for c in reversed(whole.calls) if c.agent == sender), "")
            pair = RunPair(label.question, said, whole, run)
            effect.losses[label.task_id].append(pair.loss)
            if whole.outcome.tokens and run.outcome.tokens is not None:
                before[effect.name] += whole.outcome.tokens
                after[effect.name] += run.outcome.tokens
            if all(pair.question != other.question for other in effect.examples):
                ranked = sorted([*effect.examples, pair], key=lambda pair: -abs(pair.loss))
                effect.examples = ranked[:_EXAMPLES]
    for name, effect in parts.items():
        effect.share = 100 * own[name] / total if total else None
        effect.saved = 100 * (1 - after[name] / before[name]) if before[name] else None
    return sorted(parts.values(), key=lambda effect: (effect.kind, -(effect.share or 0)))


def _tokens(run: MeasuredRun, team: Team) -> Counter[Part]:
    """An agent costs its calls, and a message its length each time that it is read."""
    tokens, written = Counter[Part](), {c.turn: c.reply.completion_tokens for c in run.calls}
    edges = set(team.edges)
    for call in run.calls:
        tokens[call.agent] += call.reply.tokens
        for sender, nth in call.read:
            edge = Edge(sender, call.agent, nth < call.nth)
            other = Edge(sender, call.agent, not edge.temporal)  # a program has no rounds
            tokens[edge if edge in edges else other] += written[sender, nth]
    return tokens


def _name(team: Team, part: Part) -> str:
    """With the role, since a designer gives one id to other roles on other tasks."""
    if isinstance(part, Edge):
        late = ", a round later" if part.temporal and not team.program else ""
        return f"{_name(team, part.source)} → {_name(team, part.target)}{late}"
    role = team.agent(part).role
    return part if role.casefold() == part.casefold() else f"{part} ({role})"

"""What a label tells of any run of its team: each part's effect, and what each turn would say."""

import random
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from e2cam.explainer.state import State
from e2cam.graph.team import Part
from e2cam.labeling.labels import EdgeLabel, Label, NodeLabel
from e2cam.labeling.utility import NEUTRAL
from e2cam.runtime.prompts import HEADER_TOKENS
from e2cam.runtime.run import Call, Run, Turn

_Inbox = frozenset[tuple[Turn, str]]  # the senders and their texts


class Hindsight:
    """Of one repetition. Targets may read it, and features never do."""

    def __init__(self, label: Label, repetition: int = 0) -> None:
        self.label, self.team = label, label.read_team()
        runs = [run for run in label.runs if run.repetition == repetition]
        self._runs = [run.calls for run in sorted(runs, key=lambda run: bool(run.removed))]
        if self.team.program:  # it gives its own answer, so none of its agents' counts
            self._runs = [
                tuple(replace(c, answer=None, correct=None) for c in of) for of in self._runs
            ]
        self.whole = {call.turn: call for calls in self._runs[:1] for call in calls}

    @cached_property
    def effects(self) -> dict[Part, float]:
        """0 for none, and under it for harm. A pipeline's hold only what was measured."""
        label = self.label
        parts: list[NodeLabel | EdgeLabel] = [*label.nodes, *label.edges]
        if label.signed_rule:
            return {p.part: 2 * ((p.utility or 0) - NEUTRAL) for p in parts}
        known = ((p.part, p.utility if label.utility_rule else p.effect) for p in parts)
        return {part: value for part, value in known if value is not None}

    @property
    def has_signal(self) -> bool:
        return any(self.effects.values()) or any(self.label.responsibilities.values())

    @cached_property
    def right_answers(self) -> set[str | None]:
        return {call.answer for calls in self._runs for call in calls if call.correct}

    def ask(self, turn: Turn, heard: Sequence[Turn], said: Mapping[Turn, Call]) -> Call:
        """It is exact where labelling made that very call, as always in a team with no edges.

        Otherwise it takes the nearest calls that heard more, and the worst of them: a message that
        mattered to any of them may be the one that is missing.
        """
        if not (whole := self.whole[turn]).read:
            return whole
        calls, wanted = self._variants[turn], {(t, said[t].reply.text) for t in heard}
        lacking = {own: len(wanted - own) for own, c in calls.items() if {*heard} <= {*c.read}}
        more = [inbox for inbox in lacking if lacking[inbox] == min(lacking.values())]
        nearest = (a for a in more if not any(b < a for b in more))
        call = min(
            map(calls.__getitem__, nearest),
            key=lambda c: (bool(c.correct), c.reply.text == whole.reply.text, len(c.read)),
        )
        return self.reading(call, heard)

    def reading(self, call: Call, heard: Sequence[Turn]) -> Call:
        """The same reply, for the price of fewer messages."""
        unread = (self.whole[t].reply for t in call.read if t not in heard and t in self.whole)
        saved = sum(reply.completion_tokens + HEADER_TOKENS for reply in unread)
        prompt = max(0, call.reply.prompt_tokens - saved)
        return replace(call, read=tuple(heard), reply=replace(call.reply, prompt_tokens=prompt))

    def partial_runs(self, count: int, rng: random.Random) -> Iterator[State]:
        """Turns are drawn with no look at their replies, which would give away who is right."""
        turns = list(self.whole)
        drawn = (rng.sample(turns, rng.randint(1, len(turns))) for _ in range(count))
        for chosen in dict.fromkeys(map(frozenset, drawn)):
            said: dict[Turn, Call] = {}
            for turn in filter(chosen.__contains__, turns):
                said[turn] = self.ask(turn, [t for t in self.whole[turn].read if t in said], said)
            ungraded = tuple(replace(call, correct=None) for call in said.values())
            yield State(self.label.question, Run(self.team, ungraded))

    @cached_property
    def _variants(self) -> Mapping[Turn, Mapping[_Inbox, Call]]:
        variants = defaultdict[Turn, dict[_Inbox, Call]](dict)
        for calls in self._runs:
            texts = {call.turn: call.reply.text for call in calls}
            for call in calls:
                variants[call.turn].setdefault(frozenset((t, texts[t]) for t in call.read), call)
        return variants

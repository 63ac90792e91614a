"""What a turn would have said with fewer messages, from the calls that a label holds."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from e2cam.runtime.prompts import HEADER_TOKENS
from e2cam.runtime.run import Call, Turn, call_names

Taken = dict[Turn, tuple[str, Call]]  # with each call's name


class Replay:
    """It is exact where labelling made that very call, as always in a team with no edges.

    Otherwise it takes the nearest calls that heard more, and the worst of them: a message that
    mattered to any of them may be the one that is missing.
    """

    def __init__(self, runs: Sequence[Sequence[Call]]) -> None:
        """The calls of each run of one repetition, the intact one first."""
        self.calls, self.whole = dict[str, Call](), Taken()
        self._inboxes = defaultdict[Turn, dict[str, set[str]]](dict)
        for calls in runs:
            names = call_names({call.turn: call.read for call in calls})
            for call in calls:
                self.calls.setdefault(name := names[call.turn], call)
                self._inboxes[call.turn][name] = {names[sender] for sender in call.read}
            self.whole = self.whole or {call.turn: (names[call.turn], call) for call in calls}

    def ask(self, turn: Turn, heard: Sequence[Turn], taken: Taken) -> tuple[str, Call]:
        if not (whole := self.whole[turn])[1].read:  # a turn that has nobody to hear
            return whole
        wanted, inboxes = {taken[sender][0] for sender in heard}, self._inboxes[turn]
        more = [name for name, inbox in inboxes.items() if wanted <= inbox]
        more = more or [name for name in inboxes if set(heard) <= set(self.calls[name].read)]
        nearest = [a for a in more if not any(inboxes[b] < inboxes[a] for b in more)]
        name = min(nearest, key=lambda name: (self.calls[name].correct, len(inboxes[name]), name))
        call, inbox = self.calls[name], (self.calls[other] for other in inboxes[name])
        saved = sum(c.reply.completion_tokens + HEADER_TOKENS for c in inbox if c.turn not in heard)
        reply = replace(call.reply, prompt_tokens=max(0, call.reply.prompt_tokens - saved))
        return name, replace(call, read=tuple(heard), reply=reply)

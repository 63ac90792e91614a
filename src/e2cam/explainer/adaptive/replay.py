"""What a turn would have said with fewer messages, from the calls that a label holds."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from e2cam.graph.team import Team
from e2cam.labeling.calls import Call, call_names
from e2cam.runtime.executor import Turn
from e2cam.runtime.prompts import HEADER_TOKENS

Taken = dict[Turn, tuple[str, Call]]  # with each call's name


class Replay:
    """It is exact where labelling made that very call, as always in a team with no edges.

    Otherwise it takes the nearest calls that heard more, and the worst of them: a message that
    mattered to any of them may be the one that is missing.
    """

    def __init__(self, team: Team, calls: Mapping[str, Call]) -> None:
        self._calls, self._of_turn = calls, defaultdict[Turn, list[str]](list)
        for name, call in calls.items():
            self._of_turn[call.agent, call.round].append(name)
        self.whole: Taken = {
            turn: (name, calls[name]) for turn, (name, _) in call_names(team).items()
        }

    def ask(self, turn: Turn, heard: Sequence[Turn], taken: Taken) -> tuple[str, Call]:
        if not (whole := self.whole[turn])[1].heard:  # a turn that has nobody to hear
            return whole
        wanted = {taken[sender][0] for sender in heard}
        inboxes = {name: set(self._calls[name].heard) for name in self._of_turn[turn]}
        more = [name for name, inbox in inboxes.items() if wanted <= inbox]
        more = more or [
            name for name in inboxes if set(heard) <= set(map(self._turn, inboxes[name]))
        ]
        nearest = [a for a in more if not any(inboxes[b] < inboxes[a] for b in more)]
        name = min(nearest, key=lambda name: (self._calls[name].correct, len(inboxes[name])))
        call = self._calls[name]
        unread = [self._calls[other] for other in call.heard if self._turn(other) not in heard]
        saved = sum(other.said.output + HEADER_TOKENS for other in unread)
        return name, replace(call, said=replace(call.said, input=max(0, call.said.input - saved)))

    def _turn(self, name: str) -> Turn:
        return self._calls[name].agent, self._calls[name].round

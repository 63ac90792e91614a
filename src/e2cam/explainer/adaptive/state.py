"""A run so far as a graph: a node for each turn, with what was said on those that were taken."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from itertools import permutations
from math import log1p
from statistics import fmean

import numpy as np
import torch
from torch import Tensor

from e2cam.encoder import Encoder
from e2cam.explainer.features import team_tensors
from e2cam.explainer.role_averages import role_of
from e2cam.graph.team import Agent, Team
from e2cam.hashing import digest
from e2cam.runtime.executor import senders_by_turn
from e2cam.runtime.run import DECIDER, Call, Turn

State = Mapping[Turn, Call]
Habit = tuple[float, float]  # of a role: the log-odds that it is right, and its mean log length
RARE = ""  # stands for every form of answer that was seldom seen
_REPLY_DIM = 8  # of a reply's embedding, which whole would be learned by heart
MORE_FEATURES = 14 + _REPLY_DIM, 2  # of a node, and of an edge
_DECIDER_AGENT = Agent("decider", "Decider", "Makes the team's final decision.")
_ANY_AGENT = Agent("any", "Solver", "Solves the task.")


class RunGraph:
    """Of one team and question. Nothing in it depends on a gold answer, or on an untaken turn.

    Given `habits`, it reads them in place of the question and the replies' texts. `forms` says how
    much more often than usual an answer of each form is right.
    """

    def __init__(
        self,
        team: Team,
        question: str,
        encoder: Encoder,
        habits: Mapping[str, Habit] | None = None,
        forms: Mapping[str, float] | None = None,
    ) -> None:
        self.team, self.senders, self._encoder = team, senders_by_turn(team), encoder
        self.question, self.turns, self._forms = question, list(self.senders), forms
        self._place = {turn: place for place, turn in enumerate(self.turns)}
        self.agents = [agent_of(team, name) for name, _ in self.turns]
        shown, self._habits = self.agents, dict[Turn, Habit]()
        if habits:
            skill, length = map(fmean, zip(*habits.values(), strict=True))
            for turn, agent in zip(self.turns, self.agents, strict=True):
                own = habits.get(role_of(agent), (skill, length))
                self._habits[turn] = own[0] - skill, own[1]
            if not any(self.senders.values()):  # only messages need to know more of a role
                shown = [_ANY_AGENT] * len(shown)
        unrolled = Team(
            [replace(agent, id=str(place)) for place, agent in enumerate(shown)],
            [
                (str(self._place[s]), str(self._place[t]))
                for t, of in self.senders.items()
                for s in of
            ],
        )
        self.base = team_tensors([unrolled], ["" if habits else question], encoder)
        self.messages = [(self.turns[s], self.turns[t]) for s, t in self.base["edge_ends"].tolist()]
        self._replies: dict[str, list[float]] = {}

    def tensors(self, state: State) -> dict[str, Tensor]:
        """The messages come first among its edges. The others join turns that gave an answer."""
        state = {turn: state[turn] for turn in self.turns if turn in state}  # however they came
        answers = {turn: said.answer for turn, said in state.items() if said.answer is not None}
        votes = Counter(answers.values())
        first, second, *_ = *sorted(votes.values(), reverse=True), 0, 0
        whole = [len(state) / len(self.turns), min(first - second, 3), min(len(votes), 4) / 2]
        more = self._against_habits(state) if self._habits else self._embedded(state)
        nodes = []
        for turn, senders in self.senders.items():
            is_last = turn[0] in (DECIDER, self.team.output)
            ready = sum(sender in state for sender in senders) / max(1, len(senders))
            own = [0.0] * 7
            if said := state.get(turn):
                agreeing = votes[answers[turn]] if turn in answers else 0
                own = [
                    2,
                    min(agreeing, 4),
                    2 * agreeing / max(1, len(answers)),
                    agreeing == first > 0,
                ]
                length, logprob = log1p(said.reply.completion_tokens), said.reply.logprob
                own += [length - 5, logprob is not None, 5 * (logprob or 0)]
            row = [*whole, is_last, turn[1] / self.team.rounds, ready, *own, *more.get(turn, ())]
            nodes.append(row + [0.0] * (MORE_FEATURES[0] - len(row)))
        pairs = list(permutations(answers, 2))
        ends = [[self._place[a], self._place[b]] for a, b in [*self.messages, *pairs]]
        kinds = [[sender in state, 0, 0] for sender, _ in self.messages]
        kinds += [[0, answers[a] == answers[b], answers[a] != answers[b]] for a, b in pairs]
        return self.base | {
            "node_features": torch.cat([self.base["node_features"], torch.tensor(nodes)], dim=1),
            "edge_count": torch.tensor([len(ends)]),
            "edge_ends": torch.tensor(ends, dtype=torch.long).view(-1, 2),
            "edge_attr": torch.tensor(kinds, dtype=torch.float).view(-1, 3),
        }

    def _against_habits(self, state: State) -> dict[Turn, list[float]]:
        """Its role's skill, how long its reply is for that role, and the skill for and against.

        Then its answer's form, and whether the reply's last words lead up to that answer.
        """
        rows, support = {}, defaultdict[str | None, float](float)
        for turn, said in state.items():
            support[said.answer] += 0 if said.answer is None else 3 * self._habits[turn][0]
        for turn, (skill, length) in self._habits.items():
            rows[turn] = [3 * skill]
            if turn in state:
                rows[turn].append(log1p(state[turn].reply.completion_tokens) - length)
                if (answer := state[turn].answer) is not None:
                    rows[turn] += support[answer], sum(support.values()) - support[answer]
                    if forms := self._forms:
                        is_repeated = ending_of(state[turn]).count(_shortened(answer)) > 1
                        rows[turn] += 8 * forms.get(form_of(answer), forms[RARE]), 2 * is_repeated
        return rows

    def _embedded(self, state: State) -> dict[Turn, list[float]]:
        endings = dict.fromkeys(ending_of(said) for said in state.values())
        if new := [text for text in endings if text not in self._replies]:
            vectors = self._encoder.embed(new)
            both = torch.cat([3 * self.base["query"].T, _projection(vectors.size(1))], dim=1)
            self._replies.update(zip(new, (vectors @ both).tolist(), strict=True))
        return {turn: self._replies[ending_of(said)] for turn, said in state.items()}


def ending_of(call: Call) -> str:
    """A reply's conclusion, which is all that is embedded."""
    return call.reply.text.strip()[-160:]


def _shortened(answer: str) -> str:
    """As labels of version 2 hold it, on which stored explainers were trained."""
    return answer if len(answer) <= 40 else digest(answer)[:16]


def form_of(answer: str) -> str:
    """A slip often shows in the form, as where whole numbers are usual and it gives a fraction."""
    return re.sub(r"[1-9]\d*", "9", re.sub(r"[^\W\d]+", "a", _shortened(answer)))


def agent_of(team: Team, name: str) -> Agent:
    return _DECIDER_AGENT if name == DECIDER else team.agent(name)


@cache
def _projection(width: int) -> Tensor:
    """RandomState's stream is frozen, and stored explainers depend on it."""
    return torch.from_numpy(np.random.RandomState(0).normal(0, 0.3, (width, _REPLY_DIM))).float()

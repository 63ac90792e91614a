"""The default features: how agents' texts relate to the question and to each other."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain

import numpy as np

from e2cam.encoder import Encoder
from e2cam.explainer.features import texts_of
from e2cam.explainer.ranks import Floats
from e2cam.explainer.state import State

_Texts = tuple[str, ...]
_MESSAGE = 600  # characters at a message's end, where its conclusion is
_HEADING = re.compile(r"([^:(\n]{,120})[:(\n]")  # a title or a role, less a remark in brackets
_LOWER_CASE = 0.1  # what such a word counts for, beside a name


@dataclass(frozen=True)
class Relations:
    """Each relation is given twice: for what agents hold, and with messages where they spoke."""

    between_agents: bool = True

    def __call__(self, state: State, encoder: Encoder) -> tuple[Floats, Floats]:
        held = [agent.documents or texts_of(agent) for agent in state.agents]
        sent = {sender for sender, _ in state.reads} & state.said.keys()  # others go unread
        now = [
            (state.said[turn].reply.text[-_MESSAGE:],) if turn in sent else own
            for turn, own in zip(state.turns, held, strict=True)
        ]
        groups = {own: place for place, own in enumerate(dict.fromkeys([*held, *now]))}
        to_question, between = _relate(state.question, tuple(groups), len(set(held)), encoder)
        views = [np.array([groups[own] for own in view]) for view in (held, now)]
        nodes = np.hstack([to_question[view] for view in views])
        edges = np.hstack([between[tuple(view[state.ends.T])] for view in views])
        return nodes, edges * self.between_agents


def _relate(
    question: str, groups: Sequence[_Texts], held: int, encoder: Encoder
) -> tuple[Floats, Floats]:
    """For each group of texts, and for each pair of groups. The nearest of a group's texts counts.

    Texts relate by meaning, by words that few texts of the first `held` groups have, and by one
    naming the other's heading.
    """
    texts, starts = [question, *chain(*groups)], np.cumsum([0, *map(len, groups)])
    words, headings = zip(*map(_words, texts), strict=True)
    columns = {word: column for column, word in enumerate(dict.fromkeys(chain(*words)))}
    has, heads = np.zeros((2, len(texts), len(columns)), dtype=np.float32)
    for table, lists in ((has, words), (heads, headings)):
        for row, own in zip(table, lists, strict=True):
            row[list(map(columns.__getitem__, own))] = 1
    rarity = np.array([1 if word[0].isupper() else _LOWER_CASE for word in columns], np.float32)
    rarity /= np.maximum(1, has[1 : 1 + starts[held]].sum(0)) ** 2
    vectors = encoder.embed(texts).numpy()
    cosine, names = vectors @ vectors.T, has @ heads.T / np.maximum(1, heads.sum(1))

    asked = np.log1p(has @ (rarity * has[0]))
    near = np.column_stack([cosine[0], asked, names[0], names[0] == 1])[1:]
    behind = near - near[: starts[held]].max(0)
    shared = np.log1p(has * rarity * (1 - has[0]) @ has.T)  # what the question does not give away
    links = np.dstack([cosine, shared, names, names.T, names == 1, names.T == 1])[1:, 1:]
    # A link counts for more where one end is the text nearest to the question, or named by it.
    lead = (np.exp(10 * behind[:, 0].clip(max=0)) + near[:, 3]) / 2
    links = np.dstack([links, links * lead[:, None, None], links * lead[None, :, None]])
    best, first = np.maximum.reduceat, starts[:-1]
    return best(np.c_[near, behind], first), best(best(links, first), first, axis=1)


@lru_cache(maxsize=256)
def _words(text: str) -> tuple[_Texts, _Texts]:
    """All its words, and those of its heading."""
    heading = match[1] if (match := _HEADING.match(text)) else ""
    return tuple(dict.fromkeys(re.findall(r"\w+", text))), tuple(re.findall(r"\w+", heading))

"""A planted world: how likely each agent is to be right, given the topic and what it hears.

The constants were set before any explainer was trained, and follow no paper's figures. Changing
one changes every simulated reply, so it needs a new VERSION.
"""

import math
import random
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from e2cam.hashing import derive_seed
from e2cam.runtime.roles import POOLS

VERSION = 1
WRONG_ANSWERS = 3  # an agent that errs gives one of these, evenly

_LINK_ODDS = {"helpful": 0.3, "useless": 0.25, "redundant": 0.2, "harmful": 0.25}
# In log-odds of a right answer.
_SPECIALIST_SKILL = (2.0, 3.0)
_ORDINARY_SKILL = (-1.5, -0.5)
_LINK_STRENGTH = (1.5, 2.5)
_SHARED_HINT = 2.0
_MISLEADING_SHARE = 0.25  # of a helpful link's strength, lost when its message is wrong
# The decider follows one agent, and a right one is this many times as convincing.
_DISCERNMENT = 2.0

# The kinds of task that a world tells apart, by the question's words.
GENERAL = "general"
_VOCABULARY = {
    "money": "dollar cent coin price cost pay paid earn profit spend spent bank market tax wage",
    "time": "hour minute second day week month year clock schedule century age date",
    "space": "metre meter mile km kilometre feet inch area length distance circle angle speed",
    "nature": "animal bird fish tree plant flower seed apple egg cell blood patient species",
    "language": "word letter page book string sentence character poem chapter vowel law text",
}
TOPICS = tuple(_VOCABULARY)
_TOPIC_OF_WORD = {word: topic for topic, words in _VOCABULARY.items() for word in words.split()}
_POOL_POSITION = {role: index for pool in POOLS.values() for index, role in enumerate(pool)}


class Link(NamedTuple):
    kind: str  # of _LINK_ODDS
    strength: float


class Heard(NamedTuple):
    role: str
    right: bool


@dataclass(frozen=True)
class World:
    """Every property is a function of the seed and of names, so any role and team size works."""

    seed: int

    def speciality(self, role: str) -> str:
        """Any five roles that follow each other in a pool cover the five topics."""
        position = _POOL_POSITION.get(role, derive_seed(role))
        return self._draws("topics").sample(TOPICS, len(TOPICS))[position % len(TOPICS)]

    @lru_cache(maxsize=4096)  # noqa: B019
    def skill(self, role: str, topic: str) -> float:
        span = _SPECIALIST_SKILL if self.speciality(role) == topic else _ORDINARY_SKILL
        return self._draws("skill", role, topic).uniform(*span)

    @lru_cache(maxsize=4096)  # noqa: B019
    def link(self, sender_role: str, receiver_role: str) -> Link:
        draws = self._draws("link", sender_role, receiver_role)
        (kind,) = draws.choices(list(_LINK_ODDS), list(_LINK_ODDS.values()))
        return Link(kind, draws.uniform(*_LINK_STRENGTH))

    def agent_chance(self, role: str, topic: str, inbox: Sequence[Heard]) -> float:
        log_odds, has_hint = self.skill(role, topic), False
        for heard in inbox:
            link = self.link(heard.role, role)
            if link.kind == "helpful":
                log_odds += link.strength * (1 if heard.right else -_MISLEADING_SHARE)
            elif link.kind == "harmful":
                log_odds -= link.strength
            elif link.kind == "redundant":
                has_hint |= heard.right  # all redundant links carry the same hint
        return 0.5 + 0.5 * math.tanh((log_odds + _SHARED_HINT * has_hint) / 2)

    def decider_chance(self, right: int, wrong: int) -> float:
        return _DISCERNMENT * right / (_DISCERNMENT * right + wrong)

    def _draws(self, *names: str) -> random.Random:
        return random.Random(derive_seed("world", VERSION, self.seed, *names))


@lru_cache(maxsize=4096)
def topic_of(statement: str) -> str:
    """The topic with the most words in the statement, or GENERAL where none has any."""
    words = re.findall(r"[a-z]+", statement.lower())
    hits = [_TOPIC_OF_WORD.get(word.removesuffix("s")) for word in words]
    best = max(TOPICS, key=hits.count)
    return best if best in hits else GENERAL

"""The kinds of task that a simulated world tells apart, read from the question's words."""

import re
from functools import lru_cache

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


@lru_cache(maxsize=4096)
def topic_of(statement: str) -> str:
    """The topic with the most words in the statement, or GENERAL where none has any."""
    words = re.findall(r"[a-z]+", statement.lower())
    hits = [_TOPIC_OF_WORD.get(word.removesuffix("s")) for word in words]
    best = max(TOPICS, key=hits.count)
    return best if best in hits else GENERAL

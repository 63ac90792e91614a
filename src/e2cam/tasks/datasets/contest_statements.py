"""What a contest statement says about how it is judged. Only its wording tells."""

import re

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n\n")
_INTERACTIVE = re.compile(
    r"\binteractive (?:problem|task)|\b(?:problem|task) is interactive|^Interaction$|\bfflush\b",
    re.IGNORECASE | re.MULTILINE,
)
_WRITE = r"\b(?:print|output)(?:s|ed|ing)?\b"
_SEVERAL = re.compile(
    rf"{_WRITE}(?: out)?\W+(?:\w+\W+){{0,3}}?(?:any|arbitrary)\b(?! (?:case|register|extra))"
    rf"|{_WRITE}.*\b(?:any|arbitrary) order|\b(?:any|arbitrary) order.*{_WRITE}"
    r"|\bif\b.*\b(?:multiple|several|many|more than one)\b.*\b(?:answer|solution)s?\b.*"
    r"\bany(?: one)?(?: of|\W*$| (?:will|is)\b)"
    r"|\bany (?:\w+ ){1,3}(?:will be|is) accepted",
    re.IGNORECASE,
)
_ACCURACY = re.compile(r"\b(?:error|(?:in)?accura\w+|precision|differs?)\b", re.IGNORECASE)
# 10^{-6}, 10^-6, 1e-6, and "10 - 6", which is what became of a superscript.
_SMALL_POWER = re.compile(r"\b(?:10 ?\^? ?[{(]? ?|1e)[-−] ?(\d{1,2})\b", re.IGNORECASE)


def is_interactive(statement: str) -> bool:
    return bool(_INTERACTIVE.search(statement))


def allows_several_outputs(statement: str) -> bool:
    return any(map(_SEVERAL.search, _SENTENCE_END.split(statement)))


def stated_tolerance(statement: str) -> float | None:
    for sentence in _SENTENCE_END.split(statement):
        if _ACCURACY.search(sentence) and (power := _SMALL_POWER.search(sentence)):
            return 10.0 ** -int(power[1])
    return None

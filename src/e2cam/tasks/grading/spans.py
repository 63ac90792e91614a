"""Exact match and token F1, as HotpotQA and 2WikiMultihopQA define them."""

import re
from collections import Counter
from string import punctuation

_NO_PUNCTUATION = str.maketrans("", "", punctuation)
_VERDICTS = {"yes", "no", "noanswer"}


def normalise_span(text: str) -> str | None:
    """Without case, punctuation or articles. A name that is all articles keeps them."""
    text = text.lower().translate(_NO_PUNCTUATION)
    return " ".join(re.sub(r"\b(?:a|an|the)\b", " ", text).split() or text.split()) or None


def token_f1(answer: str, gold: str) -> float:
    """Of two normalised spans. A yes or a no gets no credit in part."""
    if answer != gold and _VERDICTS & {answer, gold}:
        return 0.0
    said, wanted = Counter(answer.split()), Counter(gold.split())
    return 2 * (said & wanted).total() / (said.total() + wanted.total())

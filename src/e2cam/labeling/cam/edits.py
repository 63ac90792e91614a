"""The corruptions that need no LLM. Each lists every one-place edit of its kind to a text."""

import re
from collections.abc import Callable, Iterator, Mapping

_PAIRS = (
    "< >, <= >=, == !=, max min, maximum minimum, largest smallest, larger smaller, greater less, "
    "longest shortest, longer shorter, highest lowest, least most, more fewer, above below, "
    "first last, before after, left right, even odd, true false, positive negative, sum product, "
    "ascending descending, increasing decreasing, uppercase lowercase, equal unequal, "
    "same different, empty non-empty, include exclude, add subtract, multiply divide, remove keep"
)
_OPPOSITES = {a: b for pair in _PAIRS.split(", ") for a, b in (pair.split(), pair.split()[::-1])}
_WORD = re.compile(r"[A-Za-z][\w-]*|[-<>=!]+")
NUMBER = re.compile(r"(?<![\w.])\d{1,18}(?!\w)(?!\. [A-Z])")  # not the number of a list's item
_SENTENCE_END = re.compile(r"(?<=[a-z)][.;])\s+|\s*\n\s*")
SIGNATURE = re.compile(r"(?:\bdef |^`?)(\w+) ?\(((?:[^()]|\([^()]*\))*)\)", re.MULTILINE)
SAME_SIGNATURE = "signature_in_words"  # no corruption, but the paraphrase of a bare signature


def sentences(text: str) -> list[str]:
    return list(filter(None, _SENTENCE_END.split(text)))


def parameters(listed: str) -> list[str]:
    return [part.strip() for part in re.split(r",(?![^\[(]*[\])])", listed) if part.strip()]


def _comparison(text: str) -> Iterator[str]:
    for word in _WORD.finditer(text):
        if opposite := _OPPOSITES.get(word[0].lower()):
            yield _put(text, word.span(), opposite.title() if word[0].istitle() else opposite)


def _number(text: str) -> Iterator[str]:
    for number in NUMBER.finditer(text):
        yield from (_put(text, number.span(), str(int(number[0]) + step)) for step in (1, 2))


def _name(text: str) -> Iterator[str]:
    for function in SIGNATURE.finditer(text):
        for prefix in ("compute_", "get_"):
            yield re.sub(rf"\b{function[1]}\b", prefix + function[1], text)


def _signature(text: str) -> Iterator[str]:
    for function in SIGNATURE.finditer(text):
        listed = parameters(function[2])
        for changed in (["limit", *listed], *([listed[:-1]] if len(listed) > 1 else [])):
            yield _put(text, function.span(2), ", ".join(changed))


def _same_signature(text: str) -> Iterator[str]:
    """Every name stays, since other notes use them."""
    if function := SIGNATURE.fullmatch(text.strip().rstrip(":")):
        takes = " and then ".join(parameters(function[2])) or "nothing"
        yield f"The function is named {function[1]}, and it takes {takes}."


def _drop(text: str) -> Iterator[str]:
    if len(parts := sentences(text)) > 1:
        yield from (re.sub(rf"{re.escape(part)}\s*", "", text, count=1).rstrip() for part in parts)


def _put(text: str, span: tuple[int, int], new: str) -> str:
    return text[: span[0]] + new + text[span[1] :]


EDITS: Mapping[str, Callable[[str], Iterator[str]]] = {
    "comparison": _comparison,
    "number": _number,
    "signature": _signature,
    "name": _name,
    "drop": _drop,
    SAME_SIGNATURE: _same_signature,
}

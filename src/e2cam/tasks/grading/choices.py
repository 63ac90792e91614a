"""Reading which option of a multiple-choice task a text picks."""

import re
from collections.abc import Sequence
from string import ascii_uppercase

from e2cam.tasks.grading.markup import undress
from e2cam.tasks.grading.numeric import opening_number

_LEAD_IN = re.compile(r"(?:option|choice|letter) (?=\W?[a-z]\b)", re.IGNORECASE)
_ALONE = re.compile(r"[(\[<\"']?([A-Za-z])[)\]>\"']?\.?")
_LABEL = re.compile(r"[(\[]?([A-Za-z])[)\]]|([A-Z])(?:[:;]|[.,](?!\S)| ?[-—(] ?(?!\w*-))")
# "A" and "I" are also words: "A tax on imports" picks no letter.
_BEFORE_REMARK = re.compile(r"([B-HJ-Z]) |([AI]) (?:[^a-z]|(?:is|because|since|as)\b)")
_SEVERAL = re.compile(r"\(?[A-Z]\)?(?:, | or | and |/)\(?[A-Z]\)?(?:[.,]|$| or | and )")
_MENTION = re.compile(
    r"(?<!\w)\(([A-Z])\)|\b(?:[Oo]ption|[Cc]hoice|is|choose|pick) ([A-Z])\b"
    r"|\b([A-Z]) is (?:the )?(?:correct|right|best|answer)\b"
)
_MAX_LABELS = 5  # on one option: AQuA has "A)A)59"
_DENIAL = re.compile(r"\b(?:not|incorrect|wrong|false)\b|n't\b", re.IGNORECASE)


def canonical_letter(letter: str, choices: Sequence[str]) -> str | None:
    """The letter of the first option with the same text: options sometimes repeat."""
    index = ord(letter.upper()) - ord("A")
    return ascii_uppercase[choices.index(choices[index])] if 0 <= index < len(choices) else None


def exact_choice(text: str, choices: Sequence[str]) -> str | None:
    """The option picked by a text that is only its letter or only its wording."""
    text = undress(text)
    if (alone := _ALONE.fullmatch(text)) and (letter := canonical_letter(alone[1], choices)):
        return letter
    options = [undress(choice).rstrip(".") for choice in choices]
    for fold in (str, str.casefold):  # case can be all that differs: genotypes Aa and AA
        matches = [fold(option) == fold(text.rstrip(".")) for option in options]
        if letter := _only(matches, choices):
            return letter
    return None


def opening_choice(text: str, choices: Sequence[str]) -> str | None:
    """The option that a stated answer opens with."""
    text = undress(text)
    if letter := exact_choice(text, choices):
        return letter
    if lead_in := _LEAD_IN.match(text):
        text = text[lead_in.end() :]
    if _SEVERAL.match(text):
        return None
    if label := _ALONE.fullmatch(text) or _LABEL.match(text):
        return canonical_letter(label[label.lastindex or 1], choices)
    options = [undress(choice).rstrip(".") for choice in choices]
    lengths = [len(option) if _opens_with(text, option) else 0 for option in options]
    if any(lengths):
        return _only([length == max(lengths) for length in lengths], choices)
    if label := _BEFORE_REMARK.match(text):
        return canonical_letter(label[1] or label[2], choices)
    if len(re.findall(r"\d[\d.,/]*", text)) == 1 and (number := opening_number(text)):
        return _only([_quantity(option) == number for option in options], choices)
    return None


def choice_in_prose(text: str, choices: Sequence[str]) -> str | None:
    """The one option that a text names by letter, in a sentence that does not reject it."""
    letters = {
        canonical_letter("".join(groups), choices)
        for sentence in undress(text).split(". ")
        if not _DENIAL.search(sentence)
        for groups in _MENTION.findall(sentence)
    } - {None}
    return letters.pop() if len(letters) == 1 else None


def strip_labels(options: Sequence[str]) -> tuple[str, ...]:
    """Drop "A)", "B)", … for as long as every option opens with its own."""
    options = tuple(option.strip() for option in options)
    for _ in range(_MAX_LABELS):
        labels = [
            re.match(rf"\(?{letter}(?:\)|[.:] )\s*(?=\S)", option, re.IGNORECASE)
            for letter, option in zip(ascii_uppercase, options, strict=False)
        ]
        rest = tuple(label.string[label.end() :] for label in labels if label)
        if len(rest) < len(options):
            break
        options = rest
    return options


def _opens_with(text: str, option: str) -> bool:
    head, tail = text[: len(option)], text[len(option) :]
    return head.casefold() == option.casefold() and bool(
        re.match(r"[.,;] | \(| ?—| (?:because|since|is)\b", tail)
    )


def _quantity(option: str) -> str | None:
    """The 6 of "6 kmph". A ratio or a range has no single value."""
    return opening_number(option) if len(re.findall(r"\d[\d.,/]*", option)) == 1 else None


def _only(matches: Sequence[bool], choices: Sequence[str]) -> str | None:
    picked = {choice for choice, match in zip(choices, matches, strict=True) if match}
    return ascii_uppercase[choices.index(picked.pop())] if len(picked) == 1 else None

"""Reading which option of a multiple-choice task a text picks."""

import re
from collections.abc import Sequence
from string import ascii_uppercase

from e2cam.tasks.grading.markup import undress
from e2cam.tasks.grading.maths import parse_number, read_number

_ALONE = re.compile(r"(?:(?:option|choice|letter) )?[\W_]*([a-z])[\W_]*", re.IGNORECASE | re.ASCII)
_LABEL = re.compile(r"(?i:option |choice )?(?:[(\[]*([A-Za-z])[)\]]|([A-Z])(?:[:;.,] | ?[-—(] ))")
_LETTER = re.compile(r"(?<![\w'°/^+-])(?<!\w\()[A-Z](?![\w'/^+-]|\.\w|\()", re.ASCII)
# "A" and "I" are also words: "A tax on imports" picks no letter.
_WORD = re.compile(r"(?:^A|I) (?!(?:is|it|because|since|as|or|and|seems)\b)[a-zà-ÿ]")
_FORMULA = re.compile(r"[=\\|]|\d [A-Z]\b")
_SEVERAL = re.compile(r"\b[A-Z]\)?(?:,? and |, | ?[/&] ?)\(?[A-Z]\b(?![ ']\w)")
_OR = re.compile(r",? \(?(?:or|ou|oder|или) |或")
_JOINED = re.compile(r" or | and |, |/")
_AGAINST = r"not|rather than|instead of"
_DENIAL = re.compile(
    rf"(?i)\b(?:{_AGAINST}|cannot|neither|incorrect|wrong|false|nicht|unlike|rul\w+ out"
    r"|(?:exclud|eliminat|reject)(?:es?|s|ed|ing)?)\b|n't\b|不"
)
_CLAUSE_END = re.compile(
    rf"[.;!?] |,(?! \(?[A-Z]\b)|(?= (?:because|since|but|while|and not|{_AGAINST}|leav\w+) )"
)


def canonical_letter(letter: str, choices: Sequence[str]) -> str | None:
    """The letter of the first option with the same text: options sometimes repeat."""
    index = ord(letter.upper()) - ord("A")
    return ascii_uppercase[choices.index(choices[index])] if 0 <= index < len(choices) else None


def exact_choice(text: str, choices: Sequence[str]) -> str | None:
    """The option picked by a text that is only its letter or only its wording."""
    text = undress(text)
    is_bare = text.strip("()[].").isalpha() or text not in choices  # "-x" may be an option
    alone = _ALONE.fullmatch(text) if is_bare else None
    if alone and (letter := canonical_letter(alone[1], choices)):
        return letter
    options, text = _wordings(choices), text.rstrip(".")
    # Case can be all that differs: genotypes Aa and AA.
    return _only([option == text for option in options], choices) or _only(
        [option.casefold() == text.casefold() for option in options], choices
    )


def read_choice(text: str, question: str, choices: Sequence[str], anywhere: bool) -> str | None:
    """The option that a text opens with or names. Empty if it hedges between several."""
    if letter := exact_choice(text, choices):
        return letter
    text, options = undress(text).lstrip(">- "), _wordings(choices)
    clauses = [clause.strip() for clause in _CLAUSE_END.split(text)]
    if _hedges(text, question, choices):
        return ""
    if label := _LABEL.match(text):
        return canonical_letter(label[1] or label[2], choices)
    opening = re.split(r" \(| ?—| is (?!not|wrong|incorrect|false)", clauses[0])[0]
    if letter := exact_choice(opening, choices):
        return letter
    if number := _quantity(text):
        return _only([_quantity(option) == number for option in options], choices)
    if not (anywhere or _LETTER.match(text)):
        return None
    clauses = [clause for clause in clauses if not _DENIAL.search(clause)]
    # In a formula, or as in "vitamin C", a letter needs its brackets to be an option's.
    symbols = set(_LETTER.findall(" ".join([question, *options]))) - {"A", "I"}
    for clause in clauses:
        named = {
            canonical_letter(match[0], choices)
            for match in _LETTER.finditer(clause)
            if re.search(r"(?:\(|[Oo]ption |[Cc]hoice )$", clause[: match.start()])
            or not (
                match[0] in symbols or _FORMULA.search(text) or _WORD.match(clause, match.start())
            )
        } - {None}
        if named:
            return named.pop() if len(named) == 1 else None
    said = " ".join(clauses).casefold().rstrip(".")
    return _only([said.endswith(f" {o.casefold()}") and len(o) > 2 for o in options], choices)


def _hedges(text: str, question: str, choices: Sequence[str]) -> bool:
    """Whether its first sentence offers several options."""
    text = re.split(r"\. (?=[A-Z])| (?:because|since|as) ", text)[0]
    if any(option in text for option in _wordings(choices) if _JOINED.search(option)):
        return False
    parts = _OR.split(text, maxsplit=3)
    picks = {read_choice(part, question, choices, True) for part in parts if parts[1:]}
    return len(picks - {None}) > 1 or bool(_SEVERAL.search(text))


def _wordings(choices: Sequence[str]) -> list[str]:
    return [undress(choice).rstrip(".") for choice in choices]


def _quantity(text: str) -> str | None:
    """The 6 of "6 kmph". A ratio or a range has no single value."""
    is_single = len(re.findall(r"\d[\d.,/]*", text)) == 1
    return read_number(text, "", False) if is_single else parse_number(text)


def _only(matches: Sequence[bool], choices: Sequence[str]) -> str | None:
    picked = {choice for choice, match in zip(choices, matches, strict=True) if match}
    return ascii_uppercase[choices.index(picked.pop())] if len(picked) == 1 else None

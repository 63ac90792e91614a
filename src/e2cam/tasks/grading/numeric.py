"""Reading numbers as people and models write them, into one spelling for each value."""

import re
from fractions import Fraction

from e2cam.tasks.grading import latex
from e2cam.tasks.grading.markup import undress

_WORDS = "zero one two three four five six seven eight nine ten eleven twelve"
_SMALL = {word: str(value) for value, word in enumerate(_WORDS.split())}
_SCALES = {"thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_MULTIPLES = "|".join(["half", "third", "quarter", "dozen", "hundred", *_SCALES])
_VULGAR = str.maketrans({"½": " 1/2", "⅓": " 1/3", "⅔": " 2/3", "¼": " 1/4", "¾": " 3/4"})

_NUMBER = re.compile(
    rf"""(?:(?<![\w)])(?P<sign>[-+])|(?<![A-Za-z\d_^])(?<!\d\.))
    (?: (?:(?P<whole>\d{{1,30}})(?:\ and\ |\ |(?=\\)))?
        (?: (?P<top>\d{{1,30}})\ ?/\ ?(?P<bottom>\d{{1,30}})(?![.,]?\d)
          | \\[dt]?frac\{{(?P<tex_top>-?\d{{1,30}})\}}\{{(?P<tex_bottom>\d{{1,30}})\}} )
      | (?P<grouped>[1-9]\d{{0,2}}(?:,\d\d){{0,3}}  # 1,00,000 in India
            (?P<gap>[,\ '])\d{{3}}(?:(?P=gap)\d{{3}}){{0,20}}(?:\.\d{{1,60}})?)
      | (?P<decimal>(?:\d{{1,100}}(?:\.\d{{1,120}}|,\d{{1,2}}(?!,\d))?|(?<![\w.])\.\d{{1,60}})
            (?:[eE][-+]?\d{{1,2}})?)
    )(?!\d)
    (?:\ (?P<scale>{"|".join(_SCALES)})\b)?""",
    re.VERBOSE,
)
_HEDGE = re.compile(r"(?:[=≈~] ?|\\approx ?|(?:about|approximately|exactly|Rs\.?|USD) ?)+", re.I)
_REMARK = re.compile(
    r"(?<=[\w%}.]) \(|[,;!] |(?<!Rs)\. | (?:because|since|as|which|if|when|where)\b| ?—"
)
_WORD = re.compile(rf"({'|'.join(_SMALL)})(?: (?!{_MULTIPLES})\w+)?\.?", re.IGNORECASE)
_OPERATORS = {"times": "*", "multiplied by": "*", "x": "*", "divided by": "/"}
_OPERATORS |= {"plus": "+", "minus": "-"}
_OPERATOR = re.compile(rf"(?<=\d) ({'|'.join(_OPERATORS)}) (?=\d)")
_WORKED_SUM = re.compile(  # "3 times 6, which is 18"
    rf"\d[\d.,]*+(?: [a-z]+)? (?:{'|'.join(_OPERATORS)}|[*×+÷]) \d(?:(?![,;.] )[^(=])*?"
    r",? (?:which |that )?(?:is|equals|gives|makes) (?=-?\d)"
)
_CONDITION = re.compile(r"[-\d.,/]+[^\d=]*? (?=(?:for|with|at|given|using|assuming) \w+ ?=)")
_LATER_BOLD = re.compile(r"(?:\*\* )?[^*]*\d[^*]* \$?\*\*([^*]+)\*\*")
_BOLD = re.compile(r"\*\*([^*]+)\*\*")
_MAX_BOLD = 5  # tried in a sentence, from its end: each may need math-verify
_STATEMENT = re.compile(  # "3 bags hold 18 apples"
    r"\d[\d,.]*+(?: [a-z]+){1,3}? (?:(?:will|would|can) )?"
    r"(?:is|are|has|have|had|held|made|took|(?:hold|contain|cost|weigh|make|need|take|give|equal"
    r"|earn|yield|produce|require|total)s?)(?: a total of)? "
    r"(?P<result>\d[\d,.]*+(?: [a-z]+){0,3})\.?"
)


def parse_number(text: str) -> str | None:
    """The value of a text that is one number and nothing else, as a gold answer is."""
    text = _clean(text).removesuffix("%").strip()
    if plain := _NUMBER.fullmatch(text):
        return _spell(_value(plain))
    # Without these signs, "1914-1918" and "1/2/2024" are text, not sums.
    return _spell(latex.evaluate(text)) if re.search(r"[\\^√π]", text) else None


def opening_number(text: str) -> str | None:
    """The number that a stated answer opens with, or the result of the sum that it opens with."""
    text = text.removeprefix("- ")  # a bullet
    sentence = _clean(text)
    if worked := _WORKED_SUM.match(sentence):
        sentence = sentence[worked.end() :]
    clause = _REMARK.split(sentence, maxsplit=1)[0]
    # "3 bags hold **18**", unless the bold part is in a remark.
    bold = _LATER_BOLD.match(text)
    if bold and clause[:1].isdigit() and clause.startswith(_clean(bold[0])):
        clause = _clean(bold[1]) if _NUMBER.match(_clean(bold[1])) else clause
    if stated := _CONDITION.match(clause):  # "18 apples for x = 3"
        clause = stated[0].strip()
    clause = _OPERATOR.sub(lambda word: f" {_OPERATORS[word[1]]} ", clause)
    if word := _WORD.fullmatch(clause):
        return _SMALL.get(word[1].lower())
    if re.match(r"[-+(\\\d.]|\w+ ?=", clause):
        clause = clause.rpartition("=")[2].strip()
    if hedge := _HEDGE.match(clause):
        clause = clause[hedge.end() :]
    plain, maths = _NUMBER.match(clause), latex.EXPRESSION.match(clause)
    expression = maths[0].rstrip("-+*/(. ") if maths else ""
    goes_on = expression[plain.end() if plain else 0 :].strip(")]}")
    if goes_on and _is_sum(expression, rest=clause[len(expression) :]):
        if (value := latex.evaluate(expression)) is not None:
            return _spell(value)
        if re.search(r"[\\^√]", expression):
            return None  # its first digits are not its value
    return _spell(_value(plain)) if plain else None


def stated_number(text: str, question: str) -> str | None:
    """The opening number, unless it only repeats the question's on the way to a new one."""
    number = opening_number(text)
    if statement := _STATEMENT.fullmatch(_clean(text)):
        words = (_SMALL.get(word) for word in re.findall(r"[a-z]+", question.lower()))
        given, result = {*_all_numbers(question), *words}, opening_number(statement["result"])
        if number in given and result is not None and result not in given:
            return result
    return number


def number_in_prose(sentence: str, question: str) -> str | None:
    """The likeliest result in a sentence: the bold one, the sum's, or the last new one."""
    for bold in reversed(_BOLD.findall(sentence)[-_MAX_BOLD:]):
        if (number := opening_number(bold)) is not None:
            return number
    _, equals, result = sentence.rpartition("=")
    if equals and ". " not in result and (number := opening_number(result)) is not None:
        return number
    expressions = latex.EXPRESSION.findall(_clean(sentence))
    expressions = [part for part in expressions if re.search(r"\d", part)]
    if expressions and re.search(r"\\sqrt|\\pi|[√π]|\d\^", expressions[-1]):
        return opening_number(expressions[-1].lstrip(". "))
    found = _all_numbers(sentence)
    if len(found) > 1:
        given = set(_all_numbers(question))
        found = [number for number in found if number not in given] or found
    return found[-1] if found else None


def is_close(answer: str, gold: str) -> bool:
    """Equal to six decimals and five digits, so that 0.333333 counts as 1/3."""
    if answer.lstrip("-").isdigit() and gold.lstrip("-").isdigit():  # Fraction is slow
        return answer == gold
    exact = Fraction(gold)
    return abs(Fraction(answer) - exact) <= min(Fraction(1, 10**6), abs(exact) / 10**5)


def _is_sum(expression: str, rest: str) -> bool:
    """Not so "12 3-packs", "18 [1]" or "18 - 9 eggs at 2 each". A unit may follow a sum."""
    if re.search(r"[\\^√π]", expression):
        return True
    return len(rest.split("≈")[0].split()) <= 1 and not re.search(r"\d +[\d\[]", expression)


def _clean(text: str) -> str:
    return undress(text.translate(_VULGAR))


def _all_numbers(text: str) -> list[str]:
    spelt = (_spell(_value(match)) for match in _NUMBER.finditer(_clean(text)))
    return [number for number in spelt if number is not None]


def _value(match: re.Match[str]) -> Fraction | None:
    if match["grouped"]:
        value = Fraction(re.sub("[, ']", "", match["grouped"]))
    elif match["decimal"]:
        value = Fraction(match["decimal"].replace(",", "."))
    elif bottom := int(match["bottom"] or match["tex_bottom"]):
        value = int(match["whole"] or 0) + Fraction(int(match["top"] or match["tex_top"]), bottom)
    else:
        return None
    return value * _SCALES.get(match["scale"], 1) * (-1 if match["sign"] == "-" else 1)


def _spell(value: Fraction | None) -> str | None:
    """A decimal where a finite one exists, else a fraction in lowest terms."""
    if value is None:
        return None
    places = value.denominator.bit_length()
    if value.denominator == 1 or 10**places % value.denominator:
        return str(value)
    whole, decimals = divmod(int(abs(value) * 10**places), 10**places)
    return f"{'-' if value < 0 else ''}{whole}.{decimals:0{places}}".rstrip("0")

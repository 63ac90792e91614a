"""Reading numbers and formulas as people and models write them, into one spelling for each."""

import logging
import re
from collections.abc import Callable
from decimal import Context
from fractions import Fraction
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

from e2cam.tasks.grading.markup import undress

_SMALL = "zero|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|thirteen|fourteen"
_SMALL += "|fifteen|sixteen|seventeen|eighteen|nineteen"
_NAMES = f"{_SMALL}|twenty|thirty|forty|fifty|sixty|seventy|eighty|ninety"
_WORDS = dict(zip(_NAMES.split("|"), [*range(20), *range(20, 100, 10)], strict=True))
_IN_WORDS = re.compile(
    rf"({_NAMES})(?:[- ]({_NAMES}))?(?: (?!hundred|thousand|dozen|third|half|\w*illion)\w+)?\.?"
)
_SCALES = {"thousand": 3, "k": 3, "million": 6, "billion": 9, "trillion": 12, "万": 4, "亿": 8}
_SIGNS = {"times": "*", "x": "*", "multiplied by": "*", "divided by": "/", "plus": "+"}
_SIGNS |= {"minus": "-"}
_THOUSANDS = r"(?<![\d.])[1-9]\d{0,2}(?:,\d\d){0,3}([, '])\d{3}(?:\1\d{3})*(?!\d)"  # or 1,00,000
# Each rewrites a way to spell a number as a decimal, a fraction or LaTeX.
_SPELLINGS: dict[str, str | Callable[[re.Match[str]], str]] = {
    r"(?<=[A-Za-z])(?<!pi)\^\{?-?\d\}?|(?<=\w)(?<!log)_\{?\d+\}?|^- ": "",  # cm^2, a base, a bullet
    r"(?<![\d.,])\d{1,3}(?:\.\d{3})+(?=,\d)": lambda m: m[0].replace(".", ""),
    _THOUSANDS: lambda m: re.sub(r"\D", "", m[0]),
    r"(?<![\d,(\[])(\d+),(\d{1,2})(?!,?\d)": r"\1.\2",
    r"(?<=\d) and (?:a|one)[ -]half\b": " 1/2",
    r"(?<![\d./^])(\d+)(?: and)? +(\d+)/(\d+)(?![.,]?\d)": r"\1\\frac{\2}{\3}",
    r"\b(\d{1,30}\.(\d{0,30}))\\(?:overline|bar)\{(\d{1,30})\}": (
        lambda m: str(Fraction(m[1]) + Fraction(f"{m[3]}/{'9' * len(m[3])}{'0' * len(m[2])}"))
    ),
    rf"(?<=\d) ?({'|'.join(_SCALES)})(?![a-z])": lambda m: f"e{_SCALES[m[1]]}",
    rf"(?<=\d) ({'|'.join(_SIGNS)}) (?=\d)": lambda m: f" {_SIGNS[m[1]]} ",
    r"(?<![\\a-z])(?:(pi)\b|sqrt(?=\())": lambda m: "π" if m[1] else "√",
    r"(?<=\d) (?=\\[dt]?frac)|(?<=^-) |(?<=[({]) +| +(?=[)}{π√]|\\(?:pi|sqrt))|(?<=\\sqrt) ": "",
}
_PLAIN = re.compile(r"[-+]?(?:\d{1,100}/0*[1-9]\d{0,99}|\d{0,100}\.?\d{1,120}(?:[eE][-+]?\d\d?)?)")
_PART = r"(?:\d*\.?\d+(?:[eE][-+]?\d+)?|[(){}π√]|\\(?:[dt]?frac|sqrt(?:\[[^ ]*\])?|pi)(?![a-z]))"
_SIGN = r"(?: ?(?:\*\*|[-+*/^×÷·]|\\(?:cdot|times|div)) ?-?)"
_TERM = re.compile(rf"(?<![A-Za-z\d_^.])(?![)}}])[-+]?{_PART}(?:{_SIGN}?{_PART})*+")
_VARIABLE_AFTER = re.compile(
    r" ?\\(?:sin|cos|tan|log|ln)|[abd-fijnq-rt-z]\b|[a-z]? ?[-+*^] ?[a-z]\b|\^"
)
_VARIABLE_BEFORE = re.compile(r"(?:\b[a-z] ?[-+*/^]|\b(?:sin|cos|tan|log|ln))[ ({]*$")

_REMARK = re.compile(r" \(|[,;!] |(?<!Rs)\. | (?:because|since|which|if|when|where)\b|—| - ")
_REASON = re.compile(r" (?:because|since|if|when|(?:by|from) \w+ing)\b(?!.*=)")
_OPENING = re.compile(r"(?i)\W*(?:(?:about|approx\w*|exactly|between|Rs|USD|\w+ ?=)\W*)*")
_DENIED = re.compile(
    r"(?:\bnot|n't|\bnever|\bthan|\bnicht|[≠≤≥±]|\\(?:[lgn]eq?|pm)|\+/|\b[a-z] ?[<>]=?)"
    r"(?: be| equal to)? ?$"
)
_RESULT = re.compile(r"(?!.*\b(?:for|with|at|given|using|assuming) \w ?=).*= ?$")
_CIRCUMSTANCE = re.compile(  # "in 3 days"
    r"(?i)\b(?:in|en|over|for|after|at|per|on|with|during|from|across|within|among|and|out of|step)"
    r"(?: (?:the|all|each|every|of|those|these|a|his|her|their|first|last|next))* $"
)
_COMPARISON = re.compile(r" (?:more|less|fewer) than")
_VERB = re.compile(  # "3 bags hold 18"
    r".* (?:is|are|has|have|(?:hold|contain|cost|weigh|make|need|take|give|earn|total)s?) $"
)
_OR = re.compile(r"(?: ?[^\W\d]+| ?%)?,? ?\(?(?:or|ou|oder|или|或者?)(?: [a-z]+){0,2} ?")

# math-verify's timeout is a signal: it works in the main thread only, and would make a grade
# depend on the machine's load. So the input is bounded in place of the time.
_UNBOUNDED = re.compile(
    r".{151}|(?:[({\[][^({\[]*+){13}|(?<!\(\d\))(?<!\(\d\d\))!|![)}]*[!^]"
    r"|\\(?:sum|prod|i*int|lim|exp|[Gg]amma|[dt]?binom(?!(?:\{\w\w?\}){2}))"
    r"|\^(?! ?(?:[a-z]|\{-?\d{1,3}(?:/\d{1,3})?\}|\{-?\d?[a-z][-+ \d]{0,4}\})(?! ?\^))"
    r"|\\sqrt *\[(?! *\d{1,3} *\])"  # the 0.001th root is a power
    r"|^(?=.*\\(?![dt]?frac|sqrt|pi|cdot|times)).*\^.*[)}]\^"  # a function of a power of a power
    r"|(?<![\\a-z{])(?:[a-z]{4}|[A-Z][a-z])"  # a word is no product
)
_UNIT = re.compile(
    r"(?:(?:(?<=[\d})π])|(?<=pi))(?: square| cubic)? (?![abxyz]+\b|pi\b)([a-z/]{2,})"
    r"|(?<![\^ ]\d)(?<=\d) ([ghms]))(?:\^\S+)?$"
)
# Not a date, a range or a time, nor a name such as CO2.
_FORMULA = re.compile(r"[\\^=<>+√π≤≥±∞]|\d.*[,(\[]|[,(\[].*\d|^(?=.*\d).*\b\d*[a-z]\b")
logging.getLogger("math_verify").setLevel(logging.ERROR)  # it warns of no timeout


class Formula(str):
    """A canonical text, which keeps what it was parsed to."""

    parsed: Any
    unit: str


class _Term(NamedTuple):
    before: str  # the words since the term before it
    text: str
    after: str

    @property
    def value(self) -> str:
        """Empty for algebra, and for what is no real number."""
        if _VARIABLE_AFTER.match(self.after) or _VARIABLE_BEFORE.search(self.before):
            return ""
        return _value(self.text) or ""

    @property
    def unit(self) -> str:
        return "".join(re.findall(r"^ ?(%|(?!or\b)[a-z]+)", self.after))


def parse_number(text: str) -> str | None:
    """The value of a text that is one number and nothing else, as a gold answer is."""
    text = _respell(text).removesuffix("%").strip().replace(" / ", "/")
    # Without these signs, "1914-1918" and "1/2/2024" are text, not sums.
    is_number = _PLAIN.fullmatch(text) or (_TERM.fullmatch(text) and re.search(r"[\\^√π]", text))
    return _value(text) if is_number else None


def read_formula(text: str, like: str) -> Formula | None:
    """None unless the task's answers are `like` a formula, or a number with a unit."""
    usual, unit = ("".join(*_UNIT.findall(part) or [""]) for part in (like, text))
    if not (usual or _FORMULA.search(like)) or _parse(_UNIT.sub("", like)) is None:
        return None
    if (parsed := _parse(re.sub(rf"(?i)(?<=\d) ?{usual}$", "", _UNIT.sub("", text)))) is None:
        return None
    formula = Formula(f"{parsed} {unit}".strip())
    formula.parsed, formula.unit = parsed, unit
    return formula


def read_number(sentence: str, question: str, anywhere: bool) -> str | None:
    """The result that a sentence gives. None if it has none, and empty if it hedges or denies."""
    if words := _IN_WORDS.fullmatch(undress(sentence).lower()):
        return str(_WORDS[words[1]] + _WORDS.get(words[2], 0))
    # What math-verify reads whole is settled: a relation is no number. A letter may be a unit.
    last = re.sub(r"^(?:(?! or | and )[^,<>!])*=", "", _respell(sentence)).strip(" .")
    parsed = _parse(last) if re.search(r"[<>≤≥±|]|\)!|\\[a-z]", last) else None
    if parsed is not None and not (getattr(parsed, "is_scalar", False) and parsed.free_symbols):
        return _value(last) or ""
    terms = _terms(sentence)
    opens = bool(terms and _OPENING.fullmatch(terms[0].before))
    found = [term for term in terms if not _DENIED.search(term.before)]
    if not (found and (opens or anywhere)):
        return "" if terms and anywhere else None
    picked = _result(found, sentence, question, opens) if found[1:] else found[0]
    for left, right in pairwise(terms):
        follows = opens and left is terms[0] and re.fullmatch(r", ?| and | to ", left.after)
        is_list = follows and not _COMPARISON.match(right.after)
        is_other_unit = left.unit != right.unit and (left.unit or right.unit == "%") and right.unit
        is_hedge = (_OR.fullmatch(left.after) and not is_other_unit) or is_list
        if is_hedge and picked in (left, right) and left.value != right.value:
            return ""
    return picked.value


def _result(terms: list[_Term], sentence: str, question: str, opens: bool) -> _Term:
    """Which of several numbers a sentence is about."""
    terms = [t for t in terms if "(" not in t.before.rpartition(")")[2]] or terms
    end = _REMARK if opens else _REASON
    terms = terms[: next((i for i, t in enumerate(terms) if i and end.search(t.before)), None)]
    bold = {term.text for part in sentence.split("**")[1:-1:2] for term in _terms(part)}
    given = {term.text for term in _terms(question)}
    given |= {str(_WORDS[word]) for word in question.lower().split() if word in _WORDS}
    terms = [t for t in terms if t.text in bold] or terms
    terms = [t for t in terms if _RESULT.match(t.before)][-1:] or terms
    if opens and not (terms[1:] and terms[0].text in given and _VERB.match(terms[1].before)):
        return terms[0]
    terms = [t for t in terms if t.text not in given] or terms[: 1 if opens else None]
    main = [t for t in terms if not (_CIRCUMSTANCE.search(t.before) or _COMPARISON.match(t.after))]
    # "After 3 days it takes in 46", and "It takes in 46 over 3 days".
    is_fronted = terms[1:] and re.fullmatch(r"(?i)\W*(?:\w+, )?\w+ (?:the )?", terms[0].before)
    return main[-1] if main else terms[bool(is_fronted)]


def _terms(sentence: str) -> list[_Term]:
    """Its numbers, with a sum as one."""
    text, spans = _respell(sentence), []
    for match in _TERM.finditer(text):
        start, end = match.span()
        plain = _PLAIN.search(text, start, end)
        # A unit may follow a sum. With more words, "18 - 2 more than Bob" is 18 and a remark.
        is_remark = plain and re.match(r" - [\d.]+ [a-z]+ \w", text[plain.end() :])
        if plain and (is_remark or plain[0] == match[0].strip("(){}")):
            spans.append(plain.span())
        elif plain or re.search("π|pi", match[0]):
            spans.append((start, end))
    edges = [0, *(edge for span in spans for edge in span), len(text)]
    pieces = [text[start:end] for start, end in pairwise(edges)]
    return [_Term(*pieces[i : i + 3]) for i in range(0, 2 * len(spans), 2)]


def _respell(text: str) -> str:
    text = undress(text)
    for spelling, plain in _SPELLINGS.items():
        text = re.sub(spelling, plain, text)
    return text.strip()


def _value(term: str) -> str | None:
    """A decimal where a finite one exists, else a fraction. None unless real and of sane size."""
    if _PLAIN.fullmatch(term):
        value = Fraction(term)
    else:
        try:
            number = _parse(term).evalf(60, chop=1e-120)
            near = Fraction(str(number) if number == 0 or 1e-100 < abs(number) < 1e100 else "")
        except (ArithmeticError, AttributeError, TypeError, ValueError):
            return None
        value = near.limit_denominator(10**12)
        if abs(value - near) > abs(near) / 10**50:  # an irrational number keeps 15 digits
            value = Fraction(f"{float(near):.15g}")
    decimal = Context(prec=999).divide(value.numerator, value.denominator)
    return f"{decimal:f}" if decimal == value else str(value)


@lru_cache(maxsize=4096)
def _parse(text: str) -> Any:
    """By math-verify, and not evaluated. None if it is no expression, or could take long."""
    text = text.replace("·", "×").replace("∞", r"\infty ").replace("π", r"\pi ")
    text = re.sub(r"(?:√|(?<!\\)sqrt) ?([\d.]+|\([^()]*\))", r"\\sqrt{\1}", text.replace("**", "^"))
    text = re.sub(r"(?<![\\a-z])(?:pi|log|ln|sin|cos|tan)(?![a-z])", r"\\\g<0>", text)
    text = re.sub(r"([\d.]+)[eE]([-+]?\d+)", r"{\1 \\cdot 10^{\2}}", text)
    text = re.sub(r"\^(?:(-?[\d.]+)|\(([-\d/]+)\))", r"^{\1\2}", text)
    text = re.sub(r"(?<=\d)(?<!_\d)\(", "*(", text)  # or 2(3) is read as a mixed number
    if _UNBOUNDED.search(text):
        return None
    import math_verify  # takes a second or two

    mending = math_verify.LatexNormalizationConfig(malformed_operators=True)  # c is no unit
    config = math_verify.LatexExtractionConfig(normalization_config=mending)
    found = math_verify.parse(f"${text}$", [config], "no_fallback", "first_match", None)
    return found[0] if found else None

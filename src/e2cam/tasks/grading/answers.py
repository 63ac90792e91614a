"""Finding a reply's final answer, with no look at the tests or the gold answer's value."""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from string import punctuation
from typing import NamedTuple

from e2cam.io import limits
from e2cam.tasks.grading.choices import exact_choice, read_choice
from e2cam.tasks.grading.markup import braced, undress, without_thinking
from e2cam.tasks.grading.maths import parse_number, read_formula, read_number
from e2cam.tasks.grading.programs import extract_program
from e2cam.tasks.task import Reading, Task

_MAX_SPAN = 1000  # characters read after a marker
_MAX_PLACES = 20  # markers or sentences tried, from the end
_MAX_REMEMBERED = 10_000  # characters of a reply

_ANSWER = (
    "(?:answer|antwort|antwoord|réponse|respuesta|resposta|risposta|odpowiedź|jawaban|cevap|đáp án"
    "|ответ|відповідь|答案|答え?|正解|정답|답|उत्तर|الإجابة|الجواب|คำตอบ)"
)
# The agreed form and its likes. They outrank a passing "answer is", which may quote a peer.
_DECLARED = re.compile(
    rf"(?:^|(?<=[.!?;] )|(?<=[.!?][*\"”$)] )|(?<=\*\* ))[ \t>#*_-]{{0,12}}(?:(?:the|my) )?{_ANSWER}"
    r"(?: finale?)?[*_ ]{0,4}(?:[:：]|is\b:?|$)|(?<=[,\d}] )\**(?-i:Answer|ANSWER)\**:"
    r"|\b(?:final|correct|right) answer[*_ ]{0,4}(?:[:：=]|is\b(?! not\b):?|$)"
    r"|\b(?:(?:correct|right) (?:choice|option)|(?:actually|wait),? the answer) is\b(?! not\b):?"
    r"|(?P<box>\\(?:boxed|fbox) ?\{)|<answer>|^####(?= ?-?[\d,.]+\s*$)"
    r"""|["'](?:final[_ ]?)?answer["'] ?:\s*(?P<json>["'\[]*)""",
    re.IGNORECASE | re.MULTILINE,
)
_PASSING = re.compile(
    rf"(?:{_ANSWER}|\bans|(?:correct|best|right) (?:option|choice))[*_ ]{{0,4}}"
    r"(?:[:：=是为は]|(?:is|ist|est|es|(?:will|would|should|must|to) be)\b:?|(?-i:(?=[A-Z]\.?$)))",
    re.IGNORECASE | re.MULTILINE,
)
_JSON_VALUE_END = re.compile(r"""["'\]]*\s*(?:,\s*["']\w+["'] ?:|\}\s*(?:`|$)|,?\n|\Z)""", re.M)
_FENCED = re.compile(r"(?<!`)`{3,}+(?!json)[^`\n]*+\n.*?(?:```|\Z)", re.DOTALL)
# The start of a line whose next words are someone else's.
_QUOTING = re.compile(
    r"^\s*>|^[^\"]*+(?:\"[^\"]*+\"[^\"]*+)*+(?<!\d)\"[^\"]*+$|“[^”]*+$"
    r"|^\W*+(?:a|agent ?)\d+[*_]*+:|\b(?:said|says|wrote|writes|replied):"
    r"|(?:\w['’]s|\btheir)(?: final)?[ *_]*+$"
    r"|(?<!\bI)(?<!\bwe)(?<!\bhe)(?<!\bshe) (?:said|says|wrote|writes|got|gave|chose|thinks"
    r"|claim(?:s|ed)|answered|concluded)(?: that)?(?: the)?[ *_$'`\\(]*+$",
    re.IGNORECASE,
)
# A model that is not stopped goes on to questions of its own making, or sums up its examples.
_RUN_ON = re.compile(r"\n(?:Q|Question):|\nNow, [^\n]{0,40}(?:all the answers|总结)")
_CONFIDENCE = re.compile(
    r"(?im)(?:confidence|certainty|^\W{0,9}probability(?=\W*:))"
    r"(?: level| score)?[\W_]*(?:is |of )?[\d./]+"
    r"|[\d.]{1,9} ?% (?:confid|sure|certain)"
)
_STEP = re.compile(r"(?im)^[ *#]*(?:step \d+[.):]|\d+[.)](?=[ *]+\w))|\bagent \d+")
_VERDICT = r"(?:yes|no|true|false)\b"
# Not "No. 5", nor a list such as "true, false".
_EXPLAINED_VERDICT = re.compile(rf"(?!no\. \d)({_VERDICT})(?:[,.;:!]| -) (?!{_VERDICT}(?! \w))")
_TITLE = re.compile(r"(?:Yes|No|True|False)[,:!](?: (?!(?:Yes|No|True|False)\b)[A-Z][a-z]+){1,3}")
_TEXT_REMARK = re.compile(r" \(|,? (?:because|since) | — |(?<=\w{4})\. ")
_JOINT = r"\}[$\\() ]*+(,|and|or)(?: and)?[$\\() ]*?(?:\w ?= ?)?\\boxed\{"
_BOXES = re.compile(rf"\\boxed\{{(?:[^{{}}]|\{{(?:[^{{}}]|\{{[^{{}}]*+\}})*+\}}|{_JOINT})*+")
_IN_ORDER = re.compile(r"(?i)(?<!any )\border|\b(?:sort|rank|arrang|sequence|respective|digits)")
_OPENS_REMARK = re.compile(r"(?i)(?<!final )answer is$")  # "… based on 3 days"


class _Statement(NamedTuple):
    quoted: bool
    fenced: bool
    labelled: bool
    text: str


def extract_answer(task: Task, reply: str) -> str | None:
    """The answer in a canonical form: equal answers give equal strings."""
    forgets = len(reply) > _MAX_REMEMBERED or limits.is_serving.get()
    return (read_answer if forgets else _remembered)(task, reply)[0]


def read_answer(task: Task, reply: str) -> tuple[str | None, Reading]:
    reply = without_thinking(reply).strip("\n")
    if task.kind == "open":
        answer, is_strict = reply.strip() or None, True
    elif task.kind == "code":
        answer = extract_program(reply, task)
        is_strict = "```" in reply
    else:
        reply = reply[-limits.REPLY.most :].rstrip()
        first = _RUN_ON.search(reply) and _PASSING.search(reply)
        if run_on := first and _RUN_ON.search(reply, first.end()):
            reply = reply[: run_on.start()].rstrip()
        is_strict = bool(answer := _strictly(task, reply))
        answer = answer or next((a for a in _fallbacks(task, reply) if a is not None), None)
    return (answer, "strict" if is_strict else "fallback") if answer else (None, "unreadable")


_remembered = lru_cache(maxsize=1 << 16)(read_answer)  # a vote reads a reply for each removal


def normalise_span(text: str) -> str | None:
    """As in HotpotQA: no case, punctuation or articles. A name that is all articles keeps them."""
    text = text.lower().translate(str.maketrans("", "", punctuation))
    return " ".join(re.sub(r"\b(?:a|an|the)\b", " ", text).split() or text.split()) or None


def normalise_text(text: str, like: str | None = None, question: str = "") -> str | None:
    """Without case, accents, quotes, a leading article, closing punctuation or a remark.

    Where the task's answers are `like` a formula, it is read as one. What follows a yes or
    no is a remark, unless they are `like` "Yes, Minister".
    """
    text, like = undress(text), undress(text if like is None else like)
    is_ordered = _IN_ORDER.search(question) or len({*re.split(", ?", like)}) <= like.count(",")
    for part in (text, re.split(r"\b(?:is|are):? ", _TEXT_REMARK.split(text)[0])[-1]):
        listed = re.sub(r"^[^(\[]+,.*", r"(\g<0>)" if is_ordered else r"\g<0>", part.strip('."'))
        if formula := read_formula(listed, like.strip('."')):
            return formula
    text = unicodedata.normalize("NFKD", _TEXT_REMARK.split(text, maxsplit=1)[0]).casefold()
    text = re.sub(r"(?<=[a-z])[\u0300-\u036f]+", "", text).strip(" .,;:!?\"'“”‘*_>")
    if not _TITLE.fullmatch(like.strip('"“”!')) and (verdict := _EXPLAINED_VERDICT.match(text)):
        return verdict[1]
    return re.sub(r"^(?:(?:the|an?) )+(?=\w\w)", "", text) or None


def _strictly(task: Task, reply: str) -> str | None:
    """What agents are asked for: a last line of "Answer:" and the answer alone."""
    label, _, text = undress(reply.rpartition("\n")[2][-_MAX_SPAN:]).partition(":")
    if label.casefold() != "answer":
        return None
    if task.kind in ("text", "span"):
        return _value(task, text)
    text = text.strip().removesuffix(".")
    return parse_number(text) if task.kind == "number" else exact_choice(text, task.choices)


def _fallbacks(task: Task, reply: str) -> Iterator[str | None]:
    """Readings, the most trustworthy first. An empty one is a hedge, and ends the search."""
    reply = _BOXES.sub(lambda boxes: re.sub(_JOINT, r" \1 ", boxes[0]).replace(" ,", ","), reply)
    statements = _statements(reply)
    closing = [s for s in statements if reply.rstrip('"}`\n ').endswith(s.text) and s.labelled]
    yield from (_value(task, s.text, s in closing) for s in statements)  # "Answer: she has 18"
    for statement in statements:
        # With a sum after it, it only opens the working.
        if not statement.fenced and "=" not in reply.rpartition(statement.text)[2]:
            yield _value(task, statement.text)
    if closing:
        return  # it ends on "Answer: unknown": nothing in the working stands in for that
    lines = [line for line in _CONFIDENCE.sub("", reply).split("\n") if undress(line[:_MAX_SPAN])]
    if task.kind == "number":
        sentences = re.split(r"\n|(?<=\w\.) (?=[A-Z])", _STEP.sub("", "\n".join(lines)))
        yield from (_value(task, text[-_MAX_SPAN:]) for text in reversed(sentences[-_MAX_PLACES:]))
    elif task.kind in ("text", "span") and lines:
        yield _value(task, lines[-1][-_MAX_SPAN:])
    elif lines:
        # A reply that goes through the options one by one has picked none by doing so.
        labelled = list(filter(re.compile(r"\W*[A-Z](?:[).:]|\W*$)").match, lines[-_MAX_PLACES:]))
        picks = {_value(task, line[:_MAX_SPAN], anywhere=False) for line in labelled}
        if len(picks) == 1 and {lines[0], lines[-1]} & {*labelled}:
            yield picks.pop()
        if lines[-1] not in labelled:
            for sentence in reversed(re.split(r"\. |\n", "\n".join(lines)[-_MAX_SPAN:])[-2:]):
                yield _value(task, sentence)


def _statements(reply: str) -> list[_Statement]:
    """The reply's own words first, then its fenced blocks, then what it quotes; each last first."""
    fences = [range(*fence.span()) for fence in _FENCED.finditer(reply)]
    found = []
    for marker in (_DECLARED, _PASSING):
        for match in reversed(list(marker.finditer(reply))[-_MAX_PLACES:]):
            start = match.end() - len(match[0].lstrip(" \t>"))
            before = reply[max(0, start - _MAX_SPAN) : start].rpartition("\n")[2]
            quoted = match.lastgroup != "json" and bool(_QUOTING.search(before))
            fenced = match.lastgroup != "json" and any(start in fence for fence in fences)
            # The words after a program outrank its `answer = 0`.
            is_variable = marker is _PASSING and fenced and not reply.endswith("```")
            if (text := _stated(match)) and not is_variable:
                labelled = marker is _DECLARED and not _OPENS_REMARK.search(match[0])
                found.append(_Statement(quoted, fenced, labelled, text))
    return sorted(found, key=lambda statement: statement[:2])


def _stated(marker: re.Match[str]) -> str:
    """What follows a marker: a box's content, a JSON value, or the next line with anything."""
    rest = marker.string[marker.end() : marker.end() + _MAX_SPAN].partition("</answer>")[0]
    if marker.lastgroup == "box":
        return re.sub(r"(\d+)!$", r"(\1)!", braced(rest))
    if marker.lastgroup == "json":  # by hand, since models' JSON is often invalid
        value = _JSON_VALUE_END.split(rest, maxsplit=1)[0].replace("\\\\", "\\")
        return re.sub(r"\\u(?![dD])([0-9a-fA-F]{4})", lambda code: chr(int(code[1], 16)), value)
    lines = [line.strip() for line in rest.split("\n") if undress(line).strip(":")]
    opens_steps = len(lines) > 1 and not undress(rest.partition("\n")[0]) and _STEP.match(lines[0])
    return lines[0] if lines and not opens_steps else ""


def _value(task: Task, text: str, anywhere: bool = True) -> str | None:
    if task.kind == "number":
        return read_number(text, task.question, anywhere)
    if task.kind == "choice":
        return read_choice(text, task.question, task.choices, anywhere)
    if task.kind == "span":
        return normalise_span(undress(text))
    if task.answer:
        return normalise_text(text, task.answers[0], task.question)
    # With no gold answer to show the form, numbers are still equal however they are written.
    return parse_number(undress(text).removesuffix(".")) or normalise_text(text)

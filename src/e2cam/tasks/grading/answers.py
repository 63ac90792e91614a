"""Finding a reply's final answer, with no look at the tests or the gold answer's value."""

import logging
import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

from e2cam.io import limits
from e2cam.tasks.grading.choices import canonical_letter, choice_in_prose, opening_choice
from e2cam.tasks.grading.markup import braced, undress
from e2cam.tasks.grading.numeric import number_in_prose, opening_number, stated_number
from e2cam.tasks.grading.programs import (
    extract_program,
    extract_script,
    longest_block,
    out_of_class,
)
from e2cam.tasks.task import Task

_MAX_SPAN = 1000  # characters read after a marker
_MAX_PLACES = 20  # markers or lines tried, from the end

_PLAIN_ENDING = re.compile(r"Answer: (?:(0|-?[1-9][0-9]{0,30})|([A-Z]))")
_THINKING_END = re.compile(r"</think(?:ing)?>")
_THINKING_START = re.compile(r"<think(?:ing)?>")
# The agreed form and its likes. They outrank a passing "answer is", which may quote a peer.
_DECLARED = re.compile(
    r"(?:(?:^|(?<=[.!?;] )|(?<=[.!?][*\"”$)] )|(?<=\*\* ))[ \t>#*_-]{0,12}"
    r"(?:(?:the|my|correct) ){0,2}answer|\b(?:final|(?:the|my) (?:correct|right)) answer)"
    r"[*_ ]{0,4}(?:[:：]|is\b(?! not\b):?|(?=\r?$))|\bfinal answer[*_ ]{0,4}="
    r"|(?<=[,\d}] )[*_]{0,4}(?-i:Answer|ANSWER)[*_]{0,4}[:：]"
    r"|(?P<box>\\(?:boxed|fbox) ?\{)|<answer>|^####(?= ?-?[\d,.]+\s*$)",
    re.IGNORECASE | re.MULTILINE,
)
_PASSING = re.compile(
    r"\b(?:answer|(?:correct|best|right) (?:option|choice))[*_\" ]{0,4}"
    r"(?:[:：=]|(?:is|(?:will|would|should|must) be)\b:?)"
    r"|\bans(?::|(?:wer)? (?:- )?(?=(?-i:[A-Z])\.?\r?$))",
    re.IGNORECASE | re.MULTILINE,
)
_FENCED = re.compile(r"(?<!`)`{3,}+[^`\n]*+\n.*?(?:```|\Z)", re.DOTALL)
# The start of a line whose next words are someone else's.
_QUOTING = re.compile(
    r"^\s*>|^[^\"]*+(?:\"[^\"]*+\"[^\"]*+)*+(?<!\d)\"[^\"]*+$|“[^”]*+$"
    r"|^\W*+(?:a|agent ?)\d+[*_]*+:|\b(?:said|says|wrote|writes|replied):"
    r"|(?:\w['’]s|\btheir)(?: final)?[ *_]*+$"
    r"|(?<!\bI)(?<!\bwe)(?<!\bhe)(?<!\bshe) (?:said|says|wrote|writes|got|gave|chose|thinks"
    r"|claim(?:s|ed)|answered|concluded)(?: that)?(?: the)?[ *_$'`\\(]*+$",
    re.IGNORECASE,
)
_STEP = re.compile(r"[ *#]*(?:step (\d+)[.):]|(\d+)[.)](?=[ *]))[ *]*(?=\S)", re.IGNORECASE)
_VERDICT = r"(?:yes|no|true|false)\b"
# Not "No. 5", nor a list such as "true, false".
_EXPLAINED_VERDICT = re.compile(rf"(?!no\. \d)({_VERDICT})(?:[,.;:!]| -) (?!{_VERDICT}(?! \w))")
_TITLE = re.compile(r"(?:Yes|No|True|False)[,:!](?: (?!(?:Yes|No|True|False)\b)[A-Z][a-z]+){1,3}")
_TEXT_REMARK = re.compile(r" \(|,? (?:because|since) | — |(?<=\w{4})\. ")
_log = logging.getLogger(__name__)


class _Span(NamedTuple):
    text: str
    fenced: bool
    quoted: bool
    labelled: bool  # "The answer is" may only open a remark: "… based on 3 days"


def extract_answer(task: Task, reply: str) -> str | None:
    """The answer in a canonical form: equal answers give equal strings."""
    reply = _without_thinking(reply)
    if task.kind == "code" and len(reply) > limits.ANALYSED_CODE:
        return longest_block(reply, task.entry_point)
    if task.harness == "stdio":
        return extract_script(reply)
    if task.kind == "code":
        program = extract_program(reply, task.question, task.entry_point)
        if program and task.harness == "external":
            return out_of_class(program, task.entry_point)
        return program
    if len(reply) > limits.REPLY.most:
        _log.warning("Only the last %s of a reply to task %s are read.", limits.REPLY, task.id)
        reply = reply[-limits.REPLY.most :]
    # Simulations grade millions of replies that end just as agents are told to.
    if plain := _PLAIN_ENDING.fullmatch(reply.rstrip().rpartition("\n")[2]):
        if task.kind == "number" and plain[1]:
            return plain[1]
        if task.kind == "choice" and plain[2]:
            return canonical_letter(plain[2], task.choices)
    return next((answer for answer in _readings(task, reply) if answer is not None), None)


def normalise_text(text: str, like: str | None = None) -> str | None:
    """Without case, accents, quotes, a leading article, closing punctuation or a remark.

    What follows a yes or no is a remark, unless the task's answers are `like` "Yes, Minister".
    """
    is_title = _TITLE.fullmatch(undress(text if like is None else like).strip('"“”!'))
    text = _TEXT_REMARK.split(undress(text), maxsplit=1)[0]
    text = unicodedata.normalize("NFKD", text).casefold().replace("’", "'")
    text = re.sub(r"(?<=[a-z])[\u0300-\u036f]+", "", text).strip(" .,;:!?\"'“”‘*_。")
    if not is_title and (verdict := _EXPLAINED_VERDICT.match(text)):
        return verdict[1]
    return re.sub(r"^(?:(?:the|an?) )+(?=\w\w)", "", text) or None


def _without_thinking(reply: str) -> str:
    if "think" not in reply:
        return reply
    # Some templates put the opening tag in the prompt, and a cut-off reply has no closing one.
    return _THINKING_START.split(_THINKING_END.split(reply)[-1], maxsplit=1)[0]


def _readings(task: Task, reply: str) -> Iterator[str | None]:
    """Attempts to read the answer, the most trustworthy first."""
    declared, passing = _spans(task, _DECLARED, reply), _spans(task, _PASSING, reply)
    ending = reply.rstrip()
    if not ending.endswith("```"):  # the words after a program outrank its `answer = 0`
        passing = [span for span in passing if not span.fenced]
    # The reply's own words come first, then its fenced blocks, then what it quotes.
    for place in sorted({(span.quoted, span.fenced) for span in declared + passing}):
        for span in declared:
            if (span.quoted, span.fenced) == place:
                yield _opening(task, span.text)
                if span.labelled and ending.endswith(span.text):  # "Answer: she has 18"
                    yield _in_prose(task, span.text)
        for span in passing:
            if (span.quoted, span.fenced) == place:
                yield _opening(task, span.text)
    lines = [line.strip()[-_MAX_SPAN:] for line in reply.split("\n") if line.strip()]
    if task.kind == "text":
        yield _opening(task, lines[-1]) if lines and not declared else None
        return
    for span in declared + passing:
        # With a sum after it, it only opens the working.
        if not span.fenced and "=" not in reply.rpartition(span.text)[2]:
            yield _in_prose(task, span.text)
    if declared and ending.endswith(declared[0].text):
        return  # it ends on "Answer: unknown": no figure from the working stands in for that
    if task.kind == "number":
        for line in reversed(lines[-_MAX_PLACES:]):
            yield opening_number(line) if len(line.split()) == 1 else _in_prose(task, line)
    elif lines:
        # A reply that goes through the options one by one has picked none by doing so.
        picked = {_opening(task, line) for line in lines[-_MAX_PLACES:]} - {None}
        if len(picked) == 1:
            yield _opening(task, lines[-1]) or _opening(task, lines[0])
        if _opening(task, lines[-1]) is None:
            yield _in_prose(task, lines[-1])


def _spans(task: Task, marker: re.Pattern[str], reply: str) -> list[_Span]:
    """What follows each marker, last first: the box's content, or the next line with any."""
    fences = [range(*fence.span()) for fence in _FENCED.finditer(reply)]
    spans = []
    for match in reversed(list(marker.finditer(reply))[-_MAX_PLACES:]):
        rest = reply[match.end() : match.end() + _MAX_SPAN].partition("</answer>")[0]
        text = braced(rest, 0) if match.lastgroup == "box" else _stated_line(task, rest)
        start = match.end() - len(match[0].lstrip(" \t>"))
        before = reply[max(0, start - _MAX_SPAN) : start].rpartition("\n")[2]
        fenced = any(start in fence for fence in fences)
        labelled = "final" in match[0].lower() or not match[0].lower().endswith("is")
        if text:
            spans.append(_Span(text, fenced, bool(_QUOTING.search(before)), labelled))
    return spans


def _stated_line(task: Task, rest: str) -> str:
    """The first line with anything on it or, where that opens numbered steps, the last step."""
    lines = [line.strip() for line in rest.split("\n") if undress(line)]
    if task.kind == "number" and lines and not rest.partition("\n")[0].strip(" *_\r"):
        steps = [step for line in lines if (step := _STEP.match(line))]
        if _STEP.match(lines[0]) and [step[1] or step[2] for step in steps[:2]] == ["1", "2"]:
            return steps[-1].string[steps[-1].end() :]
    return lines[0] if lines else ""


def _opening(task: Task, span: str) -> str | None:
    if task.kind == "number":
        return stated_number(span, task.question)
    if task.kind == "choice":
        return opening_choice(span, task.choices)
    return normalise_text(span, like=task.answer)


def _in_prose(task: Task, span: str) -> str | None:
    if task.kind == "number":
        return number_in_prose(span, task.question)
    return choice_in_prose(span, task.choices)

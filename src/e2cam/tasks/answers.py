"""Finding a reply's final answer, with no look at the gold answer or the tests."""

import re
import unicodedata
from collections.abc import Iterator

from e2cam.tasks.choices import canonical_letter, choice_in_prose, opening_choice
from e2cam.tasks.markup import braced, undress
from e2cam.tasks.numeric import number_in_prose, opening_number
from e2cam.tasks.programs import extract_program
from e2cam.tasks.task import Task

_MAX_SPAN = 1000  # characters read after a marker
_MAX_PLACES = 20  # markers or lines tried, from the end

_PLAIN_ENDING = re.compile(r"Answer: (?:(0|-?[1-9][0-9]{0,30})|([A-Z]))")
_THINKING_END = re.compile(r"</think(?:ing)?>")
_THINKING_START = re.compile(r"<think(?:ing)?>")
# The agreed form and its likes. They outrank a passing "answer is", which may quote a peer.
_DECLARED = re.compile(
    r"(?:^[ \t>#*_-]{0,12}(?:(?:the|my|correct) ){0,2}answer|\bfinal answer)"
    r"[*_ ]{0,4}(?:[:：=]|is\b:?|(?=\r?$))"
    r"|(?P<box>\\(?:boxed|fbox) ?\{)|<answer>|^####(?= ?-?[\d,.]+\s*$)",
    re.IGNORECASE | re.MULTILINE,
)
_PASSING = re.compile(
    r"\b(?:answer|(?:correct|best|right) (?:option|choice))[*_\" ]{0,4}"
    r"(?:[:：=]|(?:is|(?:will|would|should|must) be)\b:?)"
    r"|\bans(?::|(?:wer)? (?:- )?(?=(?-i:[A-Z])\.?\r?$))",
    re.IGNORECASE | re.MULTILINE,
)
_TEXT_REMARK = re.compile(r" \(|,? (?:because|since) | — |(?<=\w{4})\. ")


def extract_answer(task: Task, reply: str) -> str | None:
    """The answer in a canonical form: equal answers give equal strings."""
    reply = _without_thinking(reply)
    if task.kind == "code":
        return extract_program(reply, task.question, task.entry_point)
    # Simulations grade millions of replies that end just as agents are told to.
    if plain := _PLAIN_ENDING.fullmatch(reply.rstrip().rpartition("\n")[2]):
        if task.kind == "number" and plain[1]:
            return plain[1]
        if task.kind == "choice" and plain[2]:
            return canonical_letter(plain[2], task.choices)
    return next((answer for answer in _readings(task, reply) if answer is not None), None)


def normalise_text(text: str) -> str | None:
    """Without case, accents, quotes, a leading article, closing punctuation or a remark."""
    text = _TEXT_REMARK.split(undress(text), maxsplit=1)[0]
    text = unicodedata.normalize("NFKD", text).casefold().replace("’", "'")
    text = re.sub(r"(?<=[a-z])[\u0300-\u036f]+", "", text).strip(" .,;:!?\"'“”‘*_。")
    return re.sub(r"^(?:(?:the|an?) )+(?=\w\w)", "", text) or None


def _without_thinking(reply: str) -> str:
    if "think" not in reply:
        return reply
    # Some templates put the opening tag in the prompt, and a cut-off reply has no closing one.
    return _THINKING_START.split(_THINKING_END.split(reply)[-1], maxsplit=1)[0]


def _readings(task: Task, reply: str) -> Iterator[str | None]:
    """Attempts to read the answer, the most trustworthy first."""
    declared, passing = _spans(_DECLARED, reply), _spans(_PASSING, reply)
    for span in declared:
        yield _opening(task, span)
        if reply.rstrip().endswith(span):  # a closing "Answer: she has 18" is the last word
            yield _in_prose(task, span)
    for span in passing:
        yield _opening(task, span)
    lines = [line.strip()[-_MAX_SPAN:] for line in reply.split("\n") if line.strip()]
    if task.kind == "text":
        yield normalise_text(lines[-1]) if lines and not declared else None
        return
    for span in declared + passing:
        if "=" not in reply.rpartition(span)[2]:  # else it only opens the working
            yield _in_prose(task, span)
    if declared and reply.rstrip().endswith(declared[0]):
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


def _spans(marker: re.Pattern[str], reply: str) -> list[str]:
    """What follows each marker, last first: the box's content, or the next line with any."""
    spans = []
    for match in reversed(list(marker.finditer(reply))[-_MAX_PLACES:]):
        rest = reply[match.end() : match.end() + _MAX_SPAN].partition("</answer>")[0]
        if match.lastgroup == "box":
            spans.append(braced(rest, 0))
        elif line := next(filter(undress, rest.split("\n")), None):
            spans.append(line.strip())
    return [span for span in spans if span]


def _opening(task: Task, span: str) -> str | None:
    if task.kind == "number":
        return opening_number(span)
    return opening_choice(span, task.choices) if task.kind == "choice" else normalise_text(span)


def _in_prose(task: Task, span: str) -> str | None:
    if task.kind == "number":
        return number_in_prose(span, task.question)
    return choice_in_prose(span, task.choices)

"""Ties a live request to its question by what it holds, in bounded memory."""

import asyncio
from collections import OrderedDict
from dataclasses import dataclass, field
from itertools import islice

from e2cam.graph.outline import Frame
from e2cam.proxy.cast import question_in
from e2cam.proxy.chat import NEUTRAL, Chat
from e2cam.proxy.transcript import SHORT, Gate, Transcript

_MOST_RUNS = 1000
_MOST_CHARACTERS = 1 << 26
_MOST_CALLS = 500  # of one question, which may be asked all day
_ANCHOR = 4  # words from the middle of a text, by which a request that quotes it is found
_Anchor = tuple[str, ...]


@dataclass(eq=False)
class LiveRun:
    transcript: Transcript
    gate: asyncio.Future[Gate] | None = None
    anchors: list[_Anchor] = field(default_factory=list)  # the question's, then each text's
    size: int = 0


class LiveRuns:
    """Those used least recently are forgotten. A later call of theirs is then passed unchanged."""

    def __init__(self) -> None:
        self._by_question: OrderedDict[str, LiveRun] = OrderedDict()
        self._by_anchor: dict[_Anchor, set[LiveRun]] = {}
        self._size = 0

    def run_of(self, chat: Chat, frame: Frame | None) -> LiveRun | None:
        question = question_in(chat, frame)
        run = self._by_question.get(question or "") or self._quoted(chat, question is not None)
        if run is None and question is not None:
            run = self._by_question[question] = LiveRun(Transcript(question))
        if run:
            self.update(run)
        return run

    def update(self, run: LiveRun) -> None:
        """After its transcript has grown."""
        transcript = run.transcript
        if self._by_question.get(transcript.question) is not run:
            return
        self._by_question.move_to_end(transcript.question)
        for text in islice([transcript.question, *transcript.said], len(run.anchors), None):
            words = text.split()
            run.anchors.append(anchor := tuple(words[max(0, len(words) // 2 - 2) :][:_ANCHOR]))
            self._by_anchor.setdefault(anchor, set()).add(run)
            run.size += len(text)
            self._size += len(text)
        if len(transcript.exchanges) > _MOST_CALLS:
            self._forget(run)
        while len(self._by_question) > _MOST_RUNS or self._size > _MOST_CHARACTERS:
            self._forget(next(iter(self._by_question.values())))

    def _quoted(self, chat: Chat, is_framed: bool) -> LiveRun | None:
        """The one run of which it holds most. Where two are level, it belongs to neither."""
        text = "\n".join(passage.text for passage in chat.passages)
        words = text.split()
        anchors = self._by_anchor.keys() & {
            *zip(*(words[start:] for start in range(_ANCHOR)), strict=False),
            *(tuple(passage.text.split(None, _ANCHOR)) for passage in chat.passages),
        }
        held = dict[LiveRun, int]()
        for run in set[LiveRun]().union(*(self._by_anchor[anchor] for anchor in anchors)):
            question, said = run.transcript.question, run.transcript.said
            asks = question in text
            replies = sum(len(t) for t in said if len(t) >= SHORT and t != NEUTRAL and t in text)
            # A new question may well contain an old one.
            if (asks and replies) if is_framed else (asks or replies):
                held[run] = replies + asks * len(question)
        most = max(held.values(), default=0)
        best = [run for run, length in held.items() if length == most]
        return best[0] if len(best) == 1 else None

    def _forget(self, run: LiveRun) -> None:
        del self._by_question[run.transcript.question]
        self._size -= run.size
        for anchor in set(run.anchors):
            self._by_anchor[anchor].remove(run)
            if not self._by_anchor[anchor]:
                del self._by_anchor[anchor]

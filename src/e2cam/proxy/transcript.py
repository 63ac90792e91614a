"""What the calls for one question have said, which of it a request holds, and its removal."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from itertools import cycle
from typing import NamedTuple

from e2cam.graph.team import Agent, Team
from e2cam.llm.calls import Completion
from e2cam.proxy.chat import NEUTRAL, Chat, Json, Passage, fields_of, said_in
from e2cam.runtime.run import Call

SHORT = 20  # characters. A shorter text, such as "42", may turn up anywhere by chance.


@dataclass(eq=False)
class Exchange:
    """One request of a program, and its reply once that has come."""

    agent: str | None  # None where it is not recognised
    heard: list["Exchange"]  # whose texts the program put into it
    dropped: list["Exchange"] = field(default_factory=list)
    is_skipped: bool = False
    share_dropped: float = 0.0  # of its characters
    reply: Completion = Completion("", "stop", 0, 0)


class Quote(NamedTuple):
    passage: Passage
    start: int
    end: int
    source: Exchange | None  # None for the question


class Reading(NamedTuple):
    """A request, with what was found in it."""

    chat: Chat
    quotes: list[Quote]
    exchange: Exchange


# Given the run so far, an agent and what it would read: what it does read, or None to skip it.
Gate = Callable[[Sequence[Call], str, Sequence[Call]], Awaitable[Collection[Call] | None]]


def as_calls(exchanges: Sequence[Exchange]) -> dict[Exchange, Call]:
    """Of those that a model answered."""
    calls, spoken = dict[Exchange, Call](), Counter[str]()
    for exchange in exchanges:
        if not exchange.is_skipped:
            agent = exchange.agent or "(unknown)"
            read = [e for e in exchange.heard if e in calls and e not in exchange.dropped]
            turns = tuple(calls[source].turn for source in read)
            calls[exchange] = Call(agent, spoken[agent], turns, exchange.reply)
            spoken[agent] += 1
    return calls


def keeping(mask: Team) -> Gate:
    edges = {(edge.source, edge.target) for edge in mask.edges}

    async def gate(_: Sequence[Call], agent: str, heard: Sequence[Call]) -> list[Call] | None:
        return [c for c in heard if (c.agent, agent) in edges] if agent in mask.agent_ids else None

    return gate


class Transcript:
    def __init__(self, question: str, team: Team) -> None:
        self.question, self.team = question.strip(), team
        self.exchanges: list[Exchange] = []  # those that have their reply
        self.said: dict[str, list[Exchange]] = {}  # by each text that a program may pass on
        self._tool_calls: dict[str, Exchange] = {}
        self._awaits_result: Exchange | None = None
        self._is_dropped: dict[tuple[str, Exchange], bool] = {}
        self._openers: set[str] = set()
        self._is_shared = False  # by several runs of one question

    def _quotes(self, chat: Chat, with_instructions: bool) -> list[Quote]:
        """The longest texts are looked for first, since a reply may quote another."""
        passages = [p for p in chat.passages if with_instructions or not p.is_instruction]
        texts = sorted([self.question, *self.said], key=len, reverse=True)
        quotes, places = [], defaultdict(list)
        for passage in passages:
            whole, owner = passage.text.strip(), self._tool_calls.get(passage.tool_call or "")
            # The result of a tool that is another agent is that agent's reply.
            later = self.exchanges[self.exchanges.index(owner) + 1 :] if owner else ()
            if owner and (passage.role != "tool" or all(e.reply.text != whole for e in later)):
                quotes.append(self._learned(passage, owner))
            elif found := _places(passage, texts, self.question):
                for text, start, end in found:
                    places[text].append((passage, start, end))
            elif passage.name and passage.role == "user" and self._awaits_result:
                # AutoGen gives a tool's result to the others, and not to the agent that asked.
                quotes.append(self._learned(passage, self._awaits_result))
        for text, spans in places.items():
            # Where several calls said the same, the copies are those of the latest, in order.
            sources = [None] if text == self.question else self.said[text][-len(spans) :]
            quotes += (Quote(*span, s) for span, s in zip(spans, cycle(sources), strict=False))
        return quotes

    async def admit(self, chat: Chat, agent: Agent | None, gate: Gate) -> Reading:
        """Edits the request. Only parts of the team that are not pinned are ever removed."""
        quotes = self._quotes(chat, agent is None or agent.prompt != chat.system)
        sources = {quote.source for quote in quotes}
        exchange = Exchange(
            agent.id if agent else None, [e for e in self.exchanges if e in sources]
        )
        reading = Reading(chat, quotes, exchange)
        if agent:
            await self._prune(reading, agent.id, gate)
        return reading

    async def _prune(self, reading: Reading, agent: str, gate: Gate) -> None:
        (chat, quotes, exchange), heard, team = reading, reading.exchange.heard, self.team
        if not heard:
            self._is_shared |= agent in self._openers
            self._openers.add(agent)
        calls = as_calls(self._run_behind(heard))
        kept = await gate(list(calls.values()), agent, [calls[e] for e in heard if e in calls])
        if kept is None and not chat.steers and agent not in team.pinned:
            exchange.is_skipped = True
            return
        senders = {edge.source for edge in team.edges_into(agent) if edge not in team.pinned}
        for source in (e for e in heard if e.reply.text != NEUTRAL):
            is_spare = source.is_skipped or (
                source.agent in senders and kept is not None and calls[source] not in kept
            )
            # The first decision stands, or the agent's next prompt would miss the provider's cache.
            if self._is_dropped.setdefault((agent, source), is_spare):
                exchange.dropped.append(source)
        gone = [quote for quote in quotes if quote.source in exchange.dropped]
        for passage in {quote.passage for quote in gone}:
            passage.omit([(q.start, q.end) for q in gone if q.passage is passage])
        length = sum(len(passage.text) for passage in chat.passages)
        exchange.share_dropped = sum(q.end - q.start for q in gone) / (length or 1)

    def record(
        self, exchange: Exchange, completion: Json, counted: Completion | None = None
    ) -> None:
        texts, arguments = said_in(completion)
        text = "\n".join(texts or arguments.values())
        exchange.reply = replace(counted or exchange.reply, text=text)
        fields = (f for text in (*texts, *arguments.values()) for f in fields_of(text))
        for text in (*texts, *(f for f in fields if len(f) >= SHORT)):
            self._learn(text, exchange)
        self._tool_calls |= dict.fromkeys(arguments, exchange)
        self._awaits_result = exchange if arguments else self._awaits_result
        self.exchanges.append(exchange)

    def _learn(self, text: str, source: Exchange) -> None:
        for form in dict.fromkeys([text, json.dumps(text)[1:-1], repr(text)[1:-1]] if text else []):
            if source not in (sources := self.said.setdefault(form, [])):
                sources.append(source)

    def _learned(self, passage: Passage, owner: Exchange) -> Quote:
        """A tool's result counts as said by the call that asked for it."""
        if passage.role != "assistant":
            self._learn(passage.text.strip(), owner)
            self._awaits_result = None if owner is self._awaits_result else self._awaits_result
        return Quote(passage, 0, len(passage.text), owner)

    def _run_behind(self, heard: Sequence[Exchange]) -> list[Exchange]:
        """Among several runs, only what a request holds is sure to be its own."""
        if not self._is_shared:
            return list(self.exchanges)
        own = set(heard)
        for exchange in reversed(self.exchanges):
            own.update(exchange.heard if exchange in own else ())
        return [exchange for exchange in self.exchanges if exchange in own]


def _places(passage: Passage, texts: Sequence[str], question: str) -> list[tuple[str, int, int]]:
    """A short text counts only as a whole line, or after a name and a colon."""
    left, found = passage.text, []
    for text in texts:
        end = 0
        while text and (start := left.find(text, end)) >= 0:
            end = start + len(text)
            around = left[max(0, start - 4) : start] + "\1" + left[end : end + 4]
            is_alone = not passage.is_instruction and re.search("(?m)(^|:) *\1 *$", around)
            if is_alone or len(text) >= SHORT or text == question:
                found.append((text, start, end))
                left = left[:start] + "\0" * len(text) + left[end:]
    return found

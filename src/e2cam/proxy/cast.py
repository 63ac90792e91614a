"""Who a program's agents are: found in some whole runs, and known again in later requests."""
# ruff: noqa: RUF071 (these are texts, and no paths)

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from os.path import commonprefix
from statistics import median_low
from typing import Any

from e2cam.graph.outline import Frame
from e2cam.graph.team import Agent, Edge, Team
from e2cam.proxy.chat import Chat, Passage
from e2cam.proxy.transcript import SHORT, Exchange, Quote

_MORE = "…"  # around a prompt that is only the constant part of a template
_END = "\0"  # marks the two ends of a passage
_TEMPLATE = 200  # characters by which a template is known; further on, it often varies


def recognised(team: Team, chat: Chat) -> Agent | None:
    """By its name, or else by its model and its system prompt or template."""
    if chat.name:
        return team.agent(chat.name) if chat.name in team.agent_ids else None
    opening, fitting = "\n".join(passage.text for passage in _opening(chat)), []
    for agent in team.agents:
        if (agent.model or "") == chat.model:
            if agent.prompt == chat.system:
                return agent
            part = agent.prompt[1:-1]
            if agent.prompt.startswith(_MORE) and part in opening and (part or not chat.system):
                fitting.append(agent)
    return max(fitting, key=lambda agent: len(agent.prompt), default=None)


def question_in(chat: Chat, frame: Frame | None) -> str | None:
    if frame is None or frame.place >= len(chat.passages):
        return None
    _, found, rest = f"{_END}{chat.passages[frame.place].text}{_END}".partition(frame.before)
    question, closed, _ = rest.partition(frame.after)
    return (found and closed and question.strip()) or None


@dataclass(frozen=True)
class Sighting:
    """A call of a whole run, with all that may tell which agent made it."""

    chat: Chat
    quotes: Sequence[Quote]
    exchange: Exchange

    @property
    def prompt(self) -> str:
        """The system prompt or, where that varies or is missing, a constant part of the opening."""
        opening = _opening(self.chat)
        if self.chat.system and not any(quote.passage in opening for quote in self.quotes):
            return self.chat.system
        parts = (part.strip() for passage in opening for part in self._constant(passage)[0])
        return _MORE + max(parts, key=len, default="")[:_TEMPLATE] + _MORE

    @property
    def frame(self) -> Frame | None:
        for place, passage in enumerate(self.chat.passages):
            parts, quotes = self._constant(passage)
            parts[0] = _END + parts[0]
            parts[-1] += _END
            for index, quote in enumerate(quotes):
                if quote.source is None:
                    return Frame("", place, parts[index], parts[index + 1])
        return None

    def _constant(self, passage: Passage) -> tuple[list[str], list[Quote]]:
        """The texts around a passage's quotes, and those quotes."""
        quotes = sorted((q for q in self.quotes if q.passage is passage), key=lambda q: q.start)
        starts, ends = [0, *(q.end for q in quotes)], [*(q.start for q in quotes), None]
        return [passage.text[a:b] for a, b in zip(starts, ends, strict=True)], quotes


def team_seen(runs: Sequence[tuple[Sequence[Sighting], str]]) -> tuple[Team, list[Frame]]:
    """From whole runs with their answers. A message to an earlier speaker is a temporal edge."""
    general = _generalised([{s.prompt for s in sightings} for sightings, _ in runs])
    every = [sighting for sightings, _ in runs for sighting in sightings]
    groups = defaultdict[Any, list[Sighting]](list)
    for s in every:
        groups[s.chat.name or (general[s.prompt], s.chat.model)].append(s)
    called = {q.source: q.passage.name for s in every for q in s.quotes if q.passage.name}
    calls: dict[str, list[Sighting]] = {}
    for key in sorted(groups, key=lambda key: (not isinstance(key, str), key)):
        group = groups[key]
        names = (called.get(sighting.exchange) for sighting in group)
        name = group[0].chat.name or next(filter(None, names), None) or _name(group[0].prompt)
        free = (name + (f"_{n}" if n > 1 else "") for n in range(1, len(calls) + 2))
        calls[next(name for name in free if name not in calls)] = group
    id_of = {sighting.exchange: name for name, group in calls.items() for sighting in group}
    depths = dict[Exchange, int]()  # and not the order of arrival, which timing can change
    for exchange in (sighting.exchange for sighting in every):
        depths[exchange] = 1 + max((depths[source] for source in exchange.heard), default=0)
    order = sorted(calls, key=lambda name: (min(depths[s.exchange] for s in calls[name]), name))
    pairs = {(id_of[e], id_of[s.exchange]) for s in every for e in s.exchange.heard}
    edges = [Edge(a, b, order.index(a) > order.index(b)) for a, b in pairs if a != b]
    finals = Counter(id_of[_final(*run)] for run in runs)
    agents = [
        Agent(name, name, general[calls[name][0].prompt], model=calls[name][0].chat.model)
        for name in order
    ]
    steering = [a.id for a in agents if _steers(calls[a.id]) or a.prompt == 2 * _MORE]
    rounds, output = 1 + any(edge.temporal for edge in edges), finals.most_common(1)[0][0]
    team = Team(agents, edges, rounds=rounds, output=output, keep=[*steering, *finals])
    return team, [frame for name in order if (frame := _shared_frame(name, calls[name]))]


def _opening(chat: Chat) -> Sequence[Passage]:
    return chat.instructions or chat.passages[:1]


def _generalised(prompts: Sequence[set[str]]) -> dict[str, str]:
    """A prompt that differs in every run, as by a retrieved text, is known by its beginning."""
    counts = Counter(prompt for run in prompts for prompt in run)
    rare = [[prompt.strip(_MORE) for prompt in run if counts[prompt] == 1] for run in prompts]
    general = {prompt: prompt for prompt in counts}
    for run, own in zip(prompts, rare, strict=True):
        for prompt in (p for p in run if counts[p] == 1 and len(prompts) > 1):
            text = prompt.strip(_MORE)
            shared = median_low(
                max((len(commonprefix([text, other])) for other in others), default=0)
                for others in rare
                if others is not own
            )
            if (start := re.match(r"(?s).*[.:\n]", text[:shared])) and len(start[0]) >= SHORT:
                general[prompt] = _MORE + start[0].strip()[:_TEMPLATE] + _MORE
    return general


def _name(prompt: str) -> str:
    """Of "You are a careful critic. …", careful_critic."""
    start = re.sub(r"^\W*((you are|you're|act as|you)\s+)?(an?\s+|the\s+)?", "", prompt.lower())
    return "_".join(re.findall(r"\w+", re.split(r"[.,:;!?\n]", start)[0])[:3])[:30] or "agent"


def _final(sightings: Sequence[Sighting], answer: str) -> Exchange:
    """The last call whose reply is the answer, or holds it or is held in it, or else the last."""
    tests: list[Callable[[str], bool]] = [answer.__eq__, lambda t: t in answer or answer in t]
    said = [sighting.exchange for sighting in reversed(sightings)]
    return next((e for test in tests for e in said if e.reply.text and test(e.reply.text)), said[0])


def _steers(calls: Sequence[Sighting]) -> bool:
    """It has tools or replies in JSON, or it routes: it says one word, which is no number."""
    texts = [sighting.exchange.reply.text for sighting in calls]
    is_json = any(re.match(r"(```(json)?\s*)?(\{|\[\s*[{\"])", text) for text in texts)
    routes = all(re.fullmatch(r"\W*[^\W\d][\w-]+\W*", text) for text in texts)
    return is_json or routes or any(sighting.chat.steers for sighting in calls)


def _shared_frame(agent: str, calls: Sequence[Sighting]) -> Frame | None:
    frames = [frame for sighting in calls if (frame := sighting.frame)]
    if len(frames) < len(calls) or len({frame.place for frame in frames}) > 1:
        return None
    before = commonprefix([frame.before[::-1] for frame in frames])[::-1]
    after = commonprefix([frame.after for frame in frames])
    return Frame(agent, frames[0].place, before, after) if before and after else None

"""Who a program's agents are: found in some whole runs, and known again in later requests."""
# ruff: noqa: RUF071 (these are texts, and no paths)

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from os.path import commonprefix

from e2cam.graph.team import Agent, Edge, Frame, Outline, Team
from e2cam.proxy.chat import Chat, Passage
from e2cam.proxy.transcript import SHORT, Exchange, Reading

_MORE = "…"  # around a prompt that is only the constant part of a template
_END = "\0"  # marks the two ends of a passage
_TEMPLATE = 200  # characters by which a template is known; further on, it often varies


def recognised(team: Team, chat: Chat) -> Agent | None:
    """By its name, or else by its model and its system prompt or template."""
    if chat.name:
        return team.agent(chat.name) if chat.name in team.agent_ids else None
    opening, fitting = "\n".join(passage.text for passage in chat.opening), []
    for agent in (agent for agent in team.agents if (agent.model or "") == chat.model):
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


def prompt_of(reading: Reading) -> str:
    """The system prompt or, where that varies or is missing, a constant part of the opening."""
    chat, parts = reading.chat, [t for p in reading.chat.opening for t in _constant(reading, p)]
    if chat.system and len(parts) == len(chat.opening):
        return chat.system
    longest = max((part.strip(_END).strip() for part in parts), key=len, default="")
    return _MORE + longest[:_TEMPLATE] + _MORE


def team_seen(runs: Sequence[tuple[Sequence[Reading], str]], name: str) -> Team:
    """From whole runs with their answers. A message to an earlier speaker is a temporal edge."""
    every = [reading for readings, _ in runs for reading in readings]
    general = _generalised([{*map(prompt_of, readings)} for readings, _ in runs])
    called = {q.source: q.passage.name for r in every for q in r.quotes if q.passage.name}
    groups, depths = defaultdict[tuple[str, ...], list[Reading]](list), dict[Exchange, int]()
    for r in every:
        groups[(r.chat.name,) if r.chat.name else (general[prompt_of(r)], r.chat.model)].append(r)
        depths[r.exchange] = 1 + max((depths[source] for source in r.exchange.heard), default=0)
    calls: dict[str, list[Reading]] = {}
    # Named ones come first. Nothing goes by the order of arrival, which timing can change.
    for _, group in sorted(groups.items(), key=lambda item: (len(item[0]), item[0])):
        names = [group[0].chat.name, *(called.get(r.exchange) for r in group), _name(group[0])]
        own = next(filter(None, names), "agent")
        calls[f"{own}_{len(calls) + 1}" if own in calls else own] = group
    ids = sorted(calls, key=lambda agent: (min(depths[r.exchange] for r in calls[agent]), agent))
    agents = [Agent(a, a, general[prompt_of(r := calls[a][0])], model=r.chat.model) for a in ids]
    id_of = {reading.exchange: agent for agent in ids for reading in calls[agent]}
    pairs = {(id_of[source], id_of[reader]) for reader in id_of for source in reader.heard}
    edges = [Edge(a, b, ids.index(a) > ids.index(b)) for a, b in pairs if a != b]
    finals = Counter(id_of[_final(*run)] for run in runs)
    keep = [*finals, *(a.id for a in agents if _steers(calls[a.id]) or a.prompt == 2 * _MORE)]
    frames = tuple(frame for agent in ids if (frame := _frame(agent, calls[agent])))
    outline = Outline(name, max(len(readings) for readings, _ in runs), frames)
    rounds, output = 1 + any(edge.temporal for edge in edges), finals.most_common(1)[0][0]
    return Team(agents, edges, rounds=rounds, output=output, keep=keep, program=outline)


def _constant(reading: Reading, passage: Passage) -> list[str]:
    """The texts around a passage's quotes."""
    spans = sorted((q.start + 1, q.end + 1) for q in reading.quotes if q.passage is passage)
    text, bounds = _END + passage.text + _END, [0, *(b for span in spans for b in span), None]
    return [text[start:end] for start, end in zip(bounds[::2], bounds[1::2], strict=True)]


def _generalised(runs: Sequence[set[str]]) -> dict[str, str]:
    """Prompts that begin alike and never return, as with a retrieved text, are one template."""
    counts = Counter(prompt for run in runs for prompt in run)
    general, rare = {p: p for p in counts}, [p for p in counts if counts[p] == 1 and runs[1:]]
    for prompt in rare:
        alike = [other.strip(_MORE) for other in rare if other[:SHORT] == prompt[:SHORT]]
        if alike[1:] and (start := re.match(r"(?s).*[.:\n]", commonprefix(alike))):
            general[prompt] = _MORE + start[0].strip()[:_TEMPLATE] + _MORE
    return general


def _name(reading: Reading) -> str:
    """Of "You are a careful critic. …", careful_critic."""
    start = re.sub(r"^\W*(you are |you're |you )?(an? |the )?", "", prompt_of(reading).lower())
    return "_".join(re.findall(r"\w+", re.split(r"[.,:;!?\n]", start)[0])[:3])[:30]


def _final(readings: Sequence[Reading], answer: str) -> Exchange:
    """The last call whose reply is the answer, or holds it or is held in it, or else the last."""
    said = {reading.exchange: reading.exchange.reply.text or _END for reading in readings[::-1]}
    return max(said, key=lambda e: (said[e] == answer, said[e] in answer or answer in said[e]))


def _steers(calls: Sequence[Reading]) -> bool:
    """It has tools or replies in JSON, or it routes: it says one word, which is no number."""
    texts = [reading.exchange.reply.text for reading in calls]
    is_json = any(re.match(r"(```(json)?\s*)?(\{|\[\s*[{\"])", text) for text in texts)
    routes = all(re.fullmatch(r"\W*[^\W\d][\w-]+\W*", text) for text in texts)
    return is_json or routes or any(reading.chat.steers for reading in calls)


def _frame(agent: str, calls: Sequence[Reading]) -> Frame | None:
    """What stands around the question in all of them."""
    sides = []
    for reading in calls:
        if (asked := next((q for q in reading.quotes if q.source is None), None)) is None:
            return None
        earlier = sum(q.passage is asked.passage and q.start < asked.start for q in reading.quotes)
        before, after, *_ = _constant(reading, asked.passage)[earlier:]
        sides.append((reading.chat.passages.index(asked.passage), before[::-1], after))
    places, befores, afters = zip(*sides, strict=True)
    frame = Frame(agent, places[0], commonprefix(befores)[::-1], commonprefix(afters))
    return frame if len({*places}) == 1 and frame.before and frame.after else None

"""A planted world for code pipelines: which wrong features break a program, and which it needs.

The constants were set before any search or explainer was run, and follow no paper's figures.
Changing one changes simulated replies, so it needs a new `world.VERSION`.
"""

import json
import math
import random
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, combinations
from typing import Any, NamedTuple

from e2cam.hashing import derive_seed, digest
from e2cam.labeling.cam import prompts
from e2cam.labeling.cam.pipeline import PROBLEM
from e2cam.simulation.world import GENERAL, TOPICS, VERSION, topic_of

_KINDS = (*TOPICS, GENERAL)
_SINGLE_RATE = 0.35  # times the square of a feature's weight
_JOINT_RATES = {2: 0.1, 3: 0.03}  # times the product of the features' weights
_ON_TOPIC = 2.5  # multiplies the chance that a feature fails alone, in problems of its own kind
_INFLUENCE_RATE = 0.3
# In log-odds of a right program.
_BARE_SKILL = -2.5
_NEEDED_GAIN = (1.5, 2.5)
_OTHER_GAIN = (-0.1, 0.3)
_MEND_RATE = 0.8

_SOUND = "This simulated note describes the requested program faithfully and precisely."
_REWORDED = "This simulated note gives a faithful and precise account of the requested program."
_ALTERED = "Rain swept over the harbour while gulls quarrelled about yesterday's herring."
_FILLER = " And so on."
# A text encoder reads one word of this length as a single unknown token, whatever it holds.
_TAG_LENGTH = 128
_TAG = re.compile(r"\btag([0-9a-f]{128,})\b")
_PROBLEM_HEADING = f"{prompts.HEADING}{PROBLEM}\n"
_NEXT_SECTION = f"\n\n{prompts.HEADING}"
_NO_PROGRAM = "raise NotImplementedError"


class Problem(NamedTuple):
    key: str
    topic: str


@lru_cache(maxsize=4096)
def problem_of(statement: str) -> Problem:
    return Problem(digest(statement)[:12], topic_of(statement))


@dataclass(frozen=True)
class PipelineWorld:
    """Every property is a function of the seed and of names, so any pipeline works."""

    seed: int
    most_slips: float = 0.2  # a stage gets each feature wrong at a rate of its own, up to this
    flake_rate: float = 0.02  # the chance that a sound run still ends in a wrong program

    def speciality(self, feature: str) -> str:
        return _KINDS[int(self._draw("kind", feature) * len(_KINDS))]

    def is_broken_by(self, problem: Problem, wrong: frozenset[str]) -> bool:
        """Whether these hold a planted set, of up to three features. One may lie inside another."""
        sets = (names for size in (1, 2, 3) for names in combinations(sorted(wrong), size))
        return any(self._is_planted(problem, names) for names in sets)

    def can_solve(self, problem: Problem, known: Collection[str]) -> bool:
        """With the features that have reached the coder, directly or through other stages."""
        gain = sum(self._gain(name, problem.topic) for name in sorted(known))
        return self._draw("difficulty", problem.key) < 1 / (1 + math.exp(-_BARE_SKILL - gain))

    def slips(self, problem: Problem, role: str, feature: str) -> bool:
        """A misreading, which the stage repeats whenever it writes that feature."""
        rate = self.most_slips * self._draw("carelessness", role)
        return self._draw("slip", problem.key, feature) < rate

    def influences(self, upstream: str, downstream: str) -> bool:
        return self._draw("influence", upstream, downstream) < _INFLUENCE_RATE

    def _gain(self, feature: str, topic: str) -> float:
        low, high = _NEEDED_GAIN if self.speciality(feature) == topic else _OTHER_GAIN
        return low + (high - low) * self._draw("gain", feature)

    @lru_cache(maxsize=2**17)  # noqa: B019
    def _is_planted(self, problem: Problem, names: tuple[str, ...]) -> bool:
        weight = math.prod(self._draw("weight", name) for name in names)
        if len(names) == 1:
            is_on_topic = self.speciality(names[0]) == problem.topic
            chance = _SINGLE_RATE * weight**2 * (_ON_TOPIC if is_on_topic else 1)
        else:
            chance = _JOINT_RATES[len(names)] * weight
        return self._draw("cause", problem.key, *names) < chance

    @lru_cache(maxsize=2**16)  # noqa: B019
    def _draw(self, *names: str) -> float:
        return derive_seed("pipeline world", VERSION, self.seed, names) / 2**31


class _Tag(NamedTuple):
    """Ends each value, and says what that was written from and which of that was wrong."""

    problem: str = ""
    known: frozenset[str] = frozenset()
    wrong: frozenset[str] = frozenset()


class SimulatedStages:
    """Stages, reviewers and rewriters. Like any model, they know only what they are sent."""

    def __init__(self, world: PipelineWorld, solutions: Mapping[str, str]) -> None:
        """`solutions` holds a right program for each statement."""
        self._world = world
        self._problems = {problem_of(s).key: (problem_of(s), code) for s, code in solutions.items()}

    def reply(self, system: str, user: str, schema: str, noise: random.Random) -> str:
        properties = json.loads(schema)["properties"]
        values: Mapping[str, object]
        if system.startswith(prompts.REVIEW_PREFIX):
            values = {"feedback": "Simulated reviewers always approve.", "approved": True}
        elif system == prompts.NOMINATE:
            wanted = properties["notes"]
            values = {"notes": noise.sample(wanted["items"]["enum"], wanted["minItems"])}
        elif system.startswith(prompts.STAGE_PREFIX):
            role = system.removeprefix(prompts.STAGE_PREFIX).partition("\n")[0]
            heard = self._heard(user)
            if user.endswith(prompts.PROGRAM_RULE):
                values = dict.fromkeys(properties, self._program(heard, noise))
            else:
                values = {name: self._note(role, name, heard) for name in properties}
        else:
            values = {name: self._rewrite(system, name, user, noise) for name in properties}
        return json.dumps({name: _typed(value, properties[name]) for name, value in values.items()})

    def _heard(self, user: str) -> _Tag:
        # A statement may hold headings of its own, so every end of its section is tried.
        rest, tags = user.partition(_PROBLEM_HEADING)[2], list(map(_read_tag, _TAG.findall(user)))
        stated = (problem_of(rest[: end.start()]).key for end in re.finditer(_NEXT_SECTION, rest))
        keys = chain((key for key in stated if key in self._problems), (t.problem for t in tags))
        return _Tag(
            next(filter(None, keys), ""),
            frozenset(name for tag in tags for name in tag.known),
            frozenset(name for tag in tags for name in tag.wrong),
        )

    def _note(self, role: str, name: str, heard: _Tag) -> str:
        world, entry = self._world, self._problems.get(heard.problem)
        slipped = [name] if entry and world.slips(entry[0], role, name) else []
        is_swayed = any(world.influences(upstream, name) for upstream in heard.wrong)
        tag = _Tag(heard.problem, heard.known | {name}, heard.wrong.union(slipped))
        return _text(_ALTERED if is_swayed else _SOUND, name, tag)

    def _program(self, heard: _Tag, noise: random.Random) -> str:
        world = self._world
        if heard.problem not in self._problems or noise.random() < world.flake_rate:
            return _NO_PROGRAM
        problem, solution = self._problems[heard.problem]
        is_right = world.can_solve(problem, heard.known)
        is_broken = world.is_broken_by(problem, heard.wrong)
        return solution if is_right and not is_broken else _NO_PROGRAM

    def _rewrite(self, instruction: str, name: str, user: str, noise: random.Random) -> str:
        name = name.removesuffix(prompts.REWORDED)
        section = user.rpartition(f"{prompts.HEADING}{name}\n")[2].partition(_NEXT_SECTION)[0]
        found = _TAG.search(section)
        tag = _read_tag(found[1]) if found else _Tag()
        if instruction == prompts.CORRUPT:
            return _text(f"Suddenly {_ALTERED}", name, tag._replace(wrong=tag.wrong | {name}))
        if instruction in (prompts.PARAPHRASE, prompts.REWORD):
            return _text(_REWORDED, name, tag)
        if tag.wrong and noise.random() < _MEND_RATE:
            return _text(_SOUND, name, tag._replace(wrong=frozenset()))
        return section.removeprefix("- ")


@lru_cache(maxsize=4096)
def _read_tag(text: str) -> _Tag:
    problem, known, wrong = json.loads(bytes.fromhex(text))
    return _Tag(problem, frozenset(known), frozenset(wrong))


def _text(sentence: str, name: str, tag: _Tag) -> str:
    held = json.dumps([tag.problem, sorted(tag.known), sorted(tag.wrong)]).ljust(_TAG_LENGTH // 2)
    filler = _FILLER * (len(name) % 3)  # features differ in length
    return f"{sentence}{filler} tag{held.encode().hex()}"


def _typed(value: object, schema: Mapping[str, Any]) -> object:
    return [value] if schema["type"] == "array" and isinstance(value, str) else value

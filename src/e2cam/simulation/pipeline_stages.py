"""Simulated stages, reviewers and rewriters. Like any model, they know only what they are sent.

So each value ends in a tag, which says what it was written from and which of that was wrong.
"""

import json
import random
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from e2cam.hashing import digest
from e2cam.labeling.cam import prompts
from e2cam.labeling.cam.pipeline import PROBLEM
from e2cam.simulation.pipeline_world import MEND_RATE, PipelineWorld, Problem
from e2cam.simulation.world import topic_of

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


@dataclass(frozen=True)
class _Tag:
    problem: str = ""
    known: frozenset[str] = frozenset()
    wrong: frozenset[str] = frozenset()

    def __or__(self, other: "_Tag") -> "_Tag":
        problem = self.problem or other.problem
        return _Tag(problem, self.known | other.known, self.wrong | other.wrong)

    def __str__(self) -> str:
        text = json.dumps([self.problem, sorted(self.known), sorted(self.wrong)])
        return "tag" + text.ljust(_TAG_LENGTH // 2).encode().hex()


def problem_of(statement: str) -> Problem:
    return Problem(digest(statement)[:12], topic_of(statement))


class SimulatedStages:
    def __init__(self, world: PipelineWorld, solutions: Mapping[str, str]) -> None:
        """`solutions` holds a right program for each statement."""
        self._world = world
        self._keys = {statement: problem_of(statement).key for statement in solutions}
        self._problems = {key: (problem_of(s), solutions[s]) for s, key in self._keys.items()}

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
        heard = _Tag(self._stated_problem(user))
        for text in _TAG.findall(user):
            heard |= _read_tag(text)
        return heard

    def _stated_problem(self, user: str) -> str:
        """A statement may hold headings of its own, so every end of the section is tried."""
        _, _, rest = user.partition(_PROBLEM_HEADING)
        ends = (match.start() for match in re.finditer(_NEXT_SECTION, rest))
        return next(filter(None, (self._keys.get(rest[:end]) for end in ends)), "")

    def _note(self, role: str, name: str, heard: _Tag) -> str:
        world, entry = self._world, self._problems.get(heard.problem)
        slips = entry is not None and world.slips(entry[0], role, name)
        own = _Tag("", frozenset([name]), frozenset([name] if slips else []))
        is_swayed = any(world.influences(upstream, name) for upstream in heard.wrong)
        return _text(_ALTERED if is_swayed else _SOUND, name, heard | own)

    def _program(self, heard: _Tag, noise: random.Random) -> str:
        world = self._world
        if heard.problem not in self._problems or noise.random() < world.flake_rate:
            return _NO_PROGRAM
        problem, solution = self._problems[heard.problem]
        is_right = world.can_solve(problem, heard.known)
        return (
            solution if is_right and not world.is_broken_by(problem, heard.wrong) else _NO_PROGRAM
        )

    def _rewrite(self, instruction: str, name: str, user: str, noise: random.Random) -> str:
        name = name.removesuffix(prompts.REWORDED)
        section = user.rpartition(f"{prompts.HEADING}{name}\n")[2].partition(_NEXT_SECTION)[0]
        found = _TAG.search(section)
        tag = _read_tag(found[1]) if found else _Tag()
        if instruction == prompts.CORRUPT:
            return _text(f"Suddenly {_ALTERED}", name, replace(tag, wrong=tag.wrong | {name}))
        if instruction in (prompts.PARAPHRASE, prompts.REWORD):
            return _text(_REWORDED, name, tag)
        if tag.wrong and noise.random() < MEND_RATE:
            return _text(_SOUND, name, replace(tag, wrong=frozenset()))
        return section.removeprefix("- ")


@lru_cache(maxsize=4096)
def _read_tag(text: str) -> _Tag:
    problem, known, wrong = json.loads(bytes.fromhex(text))
    return _Tag(problem, frozenset(known), frozenset(wrong))


def _text(sentence: str, name: str, tag: _Tag) -> str:
    return f"{sentence}{_FILLER * (len(name) % 3)} {tag}"  # features differ in length


def _typed(value: object, schema: Mapping[str, Any]) -> object:
    return [value] if schema["type"] == "array" and isinstance(value, str) else value

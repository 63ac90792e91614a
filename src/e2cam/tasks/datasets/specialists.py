"""A generated benchmark in which the messages that each question needs are known.

A region has towns and residents, all made up. Each of five specialists knows one figure for every
town, and a registrar knows where each resident lives. A question asks for one figure, for the sum
of two, or for a figure of the town where someone lives. No two splits share a region, a name or a
wording.
"""

import random
import re
from dataclasses import dataclass
from functools import cache
from itertools import count, islice
from typing import Literal

from e2cam.errors import E2camError, suggest
from e2cam.hashing import derive_seed
from e2cam.tasks.task import Task

Roles = Literal["seen", "unseen"]
QUESTIONS_PER_REGION = 40
_TOWNS = 6
_RELAYED = 2  # so many specialists hear the registrar
_MIX = ("one", "relay", "one", "two", "one")  # the kinds of question, in turn
_ID = re.compile(r"specialists/(seen|unseen)/(\w+)/(\d+)")


@dataclass(frozen=True)
class Topic:
    role: str
    things: str


TOPICS: dict[Roles, tuple[Topic, ...]] = {
    "seen": (
        Topic("Bridge Engineer", "bridges"),
        Topic("School Inspector", "schools"),
        Topic("Clinic Manager", "clinics"),
        Topic("Park Ranger", "parks"),
        Topic("Restaurant Critic", "restaurants"),
    ),
    "unseen": (
        Topic("Boat Builder", "boats"),
        Topic("Museum Curator", "museums"),
        Topic("Tractor Dealer", "tractors"),
        Topic("Bank Auditor", "banks"),
        Topic("Gym Coach", "gyms"),
    ),
}
# {a} and {b} are things, and {at} is a town or "the town where … lives".
_WORDINGS = {
    "calibration": (
        ("How many {a} are there in {at}?", "How many {a} and {b} are there in {at} in total?"),
        ("What is the number of {a} in {at}?", "Add the numbers of {a} and {b} in {at}."),
        ("Count the {a} of {at}.", "What is the total number of {a} and {b} in {at}?"),
    ),
    "test": (
        ("Tell me how many {a} {at} has.", "Tell me the sum of the {a} and the {b} of {at}."),
        ("A visitor to {at} finds how many {a}?", "Together, {at} has how many {a} and {b}?"),
    ),
    "holdout": (
        ("Give the figure for {a} in {at}.", "Give the combined figure for {a} and {b} in {at}."),
        ("In {at}, how many {a} can be found?", "In {at}, {a} plus {b} make how many?"),
    ),
}  # fmt: skip
_STEMS = {
    "calibration": "Ash Bram Cold Dun Elm Fern Gray Holt Iver Kes Lark Mill",
    "test": "Nor Oak Pen Quin Red Sand Thorn Ulver Vine West Yar Zen",
    "holdout": "Alder Birch Clay Dove East Fox Glen Hart Ivy Kirk Lin Moss",
}
_ENDINGS = "ford ton wick by mouth dale field bury"
_RESIDENTS = {
    "calibration": "Anna Boris Carla David Elena Felix Greta Hugo Irene Jonas Karin Luis",
    "test": "Maya Nils Olga Pavel Rosa Simon Tara Umar Vera Walter Yara Zoe",
    "holdout": "Amir Bella Cyrus Dora Emil Fiona Gabor Hana Ivan Julia Kofi Lena",
}


@dataclass(frozen=True)
class Region:
    figures: dict[Topic, dict[str, int]]  # by town
    old_figures: dict[str, int]  # of the last topic, and all of them wrong
    homes: dict[str, str]  # by resident

    @property
    def relayed(self) -> list[Topic]:
        return list(self.figures)[:_RELAYED]


@dataclass(frozen=True)
class Question:
    task: Task
    region: Region
    town: str
    topics: tuple[Topic, ...]  # whose specialists are needed
    needs_registrar: bool


def specialist_tasks(split: str, size: int, roles: Roles = "seen") -> list[Task]:
    if split not in _WORDINGS:
        raise E2camError(f"specialists has no split {split!r}. {suggest(split, _WORDINGS)}")
    every = (question for index in count() for question in _questions(roles, split, index))
    return [question.task for question in islice(every, size)]


def question_of(task_id: str) -> Question | None:
    """What lies behind a task of this benchmark, or None for any other task."""
    if not (found := _ID.fullmatch(task_id)) or found[2] not in _WORDINGS:
        return None
    region, place = divmod(int(found[3]), QUESTIONS_PER_REGION)
    return _questions(found[1], found[2], region)[place]


@cache
def _questions(roles: Roles, split: str, index: int) -> list[Question]:
    rng = random.Random(derive_seed("specialists", roles, split, index))
    region, topics = _region(rng, TOPICS[roles], split), TOPICS[roles]
    questions: dict[object, Question] = {}
    while len(questions) < QUESTIONS_PER_REGION:
        kind = _MIX[len(questions) % len(_MIX)]
        resident, town = rng.choice(list(region.homes.items()))
        asked = rng.sample(region.relayed if kind == "relay" else topics, 1 + (kind == "two"))
        at = f"the town where {resident} lives" if kind == "relay" else town
        wording = rng.choice(_WORDINGS[split])[len(asked) - 1]
        task = Task(
            f"specialists/{roles}/{split}/{index * QUESTIONS_PER_REGION + len(questions)}",
            "number",
            "knowledge",
            wording.format(a=asked[0].things, b=asked[-1].things, at=at),
            str(sum(region.figures[topic][town] for topic in asked)),
        )
        fact = at, frozenset(asked)  # none is asked for twice
        questions.setdefault(fact, Question(task, region, town, tuple(asked), kind == "relay"))
    return list(questions.values())


def _region(rng: random.Random, topics: tuple[Topic, ...], split: str) -> Region:
    # No two towns end alike, since a small model mixes those up.
    stems, endings = (rng.sample(words.split(), _TOWNS) for words in (_STEMS[split], _ENDINGS))
    towns = [stem + ending for stem, ending in zip(stems, endings, strict=True)]
    # No figure occurs twice, so a wrong specialist is never right by chance.
    numbers = iter(rng.sample(range(11, 60), _TOWNS * (len(topics) + 1)))
    figures = {topic: {town: next(numbers) for town in towns} for topic in topics}
    old_figures = {town: next(numbers) for town in towns}
    residents = rng.sample(_RESIDENTS[split].split(), _TOWNS)
    homes = dict(zip(residents, rng.sample(towns, _TOWNS), strict=True))
    return Region(figures, old_figures, homes)

"""Generated sums, as questions or functions to write, evenly spread over the world's topics."""

import random
from string import ascii_uppercase
from typing import Literal

from e2cam.hashing import derive_seed
from e2cam.settings import Count, checked
from e2cam.simulation.world import TOPICS
from e2cam.tasks.datasets.benchmarks import Split
from e2cam.tasks.datasets.sources import Generated
from e2cam.tasks.task import Task

_UNITS = {
    "money": ("dollars", "cents", "coins"),
    "time": ("hours", "minutes", "days", "weeks"),
    "space": ("metres", "miles", "kilometres", "feet"),
    "nature": ("birds", "trees", "flowers", "seeds"),
    "language": ("words", "pages", "sentences", "poems"),
}
# The splits share no wording, so an explainer cannot pass the test by recalling a sentence.
_WORDINGS: dict[Split, tuple[str, ...]] = {
    "calibration": (
        "A {who} notes {a} {unit} and later {b} more {unit}. How many {unit} is that?",
        "One {who} reports {a} {unit}, another {b} {unit}. What is the total?",
        "Add the {a} {unit} that a {who} counted to a further {b} {unit}.",
        "After {a} {unit}, a {who} logs {b} extra {unit}. Find the sum.",
    ),
    "test": (
        "How many {unit} do {a} {unit} and {b} {unit} make, asks a {who}?",
        "A {who} has two lists, with {a} and {b} {unit}. Give the combined number of {unit}.",
    ),
    "holdout": (
        "A {who} joins {a} {unit} to {b} {unit}. How many {unit} are there in all?",
        "There were {a} {unit} on the first tally of a {who}, and {b} on the next. Total them.",
    ),
}
_PEOPLE = ("student", "teacher", "clerk", "visitor", "neighbour", "manager", "volunteer", "guide")


@checked
class Synthetic(Generated):
    name: Literal["synthetic", "synthetic_code"] = "synthetic"  # sums, or functions to write
    size: Count = 200

    def load(self, split: Split) -> list[Task]:
        generate = synthetic_tasks if self.name == "synthetic" else synthetic_problems
        return generate(split, self.size)


def synthetic_tasks(split: Split, count: int) -> list[Task]:
    return [_task(split, index) for index in range(count)]


def synthetic_problems(split: Split, count: int) -> list[Task]:
    return [_problem(task) for task in synthetic_tasks(split, count)]


def _problem(task: Task) -> Task:
    total = task.choices[ascii_uppercase.index(task.answer)]
    prompt = f'def solve():\n    """{task.question}"""\n'
    return Task(
        id=task.id,
        kind="code",
        domain="code",
        question=prompt,
        answer=f"{prompt}    return {total}\n",
        test=f"def check(candidate):\n    assert candidate() == {total}\n",
        entry_point="solve",
    )


def _task(split: Split, index: int) -> Task:
    rng = random.Random(derive_seed("synthetic", split, index))
    a, b = rng.randint(11, 499), rng.randint(11, 499)
    unit = rng.choice(_UNITS[TOPICS[index % len(TOPICS)]])
    question = rng.choice(_WORDINGS[split]).format(who=rng.choice(_PEOPLE), unit=unit, a=a, b=b)
    errors = rng.sample([0, -10, 1, 10], 4)
    return Task(
        id=f"synthetic-{split}-{index}",
        kind="choice",
        domain="knowledge",
        question=question,
        answer=ascii_uppercase[errors.index(0)],
        choices=tuple(str(a + b + error) for error in errors),
    )

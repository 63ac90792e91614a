"""Labelling and scoring in a simulated world, as several studies need them."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from e2cam.designers.designer import propose_all
from e2cam.designers.shapes import Shape
from e2cam.graph.pruning import prune_at_random
from e2cam.graph.team import Team
from e2cam.hashing import derive_seed
from e2cam.labeling.e2.options import FastOptions, LabelerOptions
from e2cam.labeling.labels import Label
from e2cam.llm.calls import Sampling
from e2cam.llm.client import LLM
from e2cam.llm.store import CallStore
from e2cam.runtime.blocking import block_on
from e2cam.runtime.executor import Case
from e2cam.runtime.runner import Runner
from e2cam.simulation.backend import SimulatedBackend
from e2cam.simulation.exact import exact_accuracy
from e2cam.simulation.synthetic import synthetic_tasks
from e2cam.simulation.world import World
from e2cam.tasks.datasets.benchmarks import Split
from e2cam.tasks.grading.grader import Grader

Row = dict[str, Any]
_RANDOM_DRAWS = 5


def random_cases(split: Split, count: int) -> list[Case]:
    return propose_all(Shape("random", agents=5), synthetic_tasks(split, count), 1)


@asynccontextmanager
async def runner_of(backend: SimulatedBackend, grader: Grader) -> AsyncIterator[Runner]:
    async with LLM(backend, CallStore(None)) as llm:
        yield Runner(llm, Sampling(), grader)


def label_in_world(
    world: World, cases: Sequence[Case], options: LabelerOptions, max_calls: int | None = None
) -> tuple[list[Label], list[int]]:
    """The labels, and the calls that had been sent when each was finished.

    The fast labeler keeps to `max_calls` as the command does. The paper's goes on until it has
    really sent that many, which favours it: equal simulated replies save calls.
    """

    async def label() -> tuple[list[Label], list[int]]:
        backend, leading = SimulatedBackend(world, [task for task, _ in cases]), cases
        labeler = options.labeler("synthetic", backend.identity, Sampling(), 0, budgets=())
        if max_calls and isinstance(options, FastOptions):
            labeler, leading = labeler.within(cases, max_calls)
        labels, sent = [], []
        async with runner_of(backend, Grader()) as runner:
            for task, team in leading:
                labels.append(await labeler.label(task, team, runner))
                sent.append(runner.llm.usage.sent)
                if max_calls and sent[-1] >= max_calls:
                    break
        return labels, sent

    return block_on(label())


def accuracies(world: World, cases: Sequence[Case], teams: Sequence[Team]) -> NDArray[np.float64]:
    """Exact, in points, of one team for each case."""
    pairs = zip(cases, teams, strict=True)
    return np.array([100 * exact_accuracy(world, team, task) for (task, _), team in pairs])


def random_accuracies(
    world: World, cases: Sequence[Case], like: Sequence[Team], seed: int = 0
) -> NDArray[np.float64]:
    """Of teams that are pruned at random to the sizes of those in `like`."""

    def mean(case: Case, kept: Team) -> float:
        task, team = case
        seeds = (derive_seed(seed, draw, task.id) for draw in range(_RANDOM_DRAWS))
        return fmean(exact_accuracy(world, prune_at_random(team, kept, s), task) for s in seeds)

    return np.array([100 * mean(*pair) for pair in zip(cases, like, strict=True)])

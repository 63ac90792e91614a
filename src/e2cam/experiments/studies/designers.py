"""Do the designers learn, and do they read the question, in simulated worlds?

Proposed teams are scored by their exact accuracy, so only fitting and proposing add noise.
"""

import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import fmean

import numpy as np

from e2cam.designers.learned import LearnedDesigner, fit_designer, untrained_designer
from e2cam.designers.options import (
    AgentPruneOptions,
    ArgDesignerOptions,
    DesignerOptions,
    GDesignerOptions,
    OfaMasOptions,
    QueryOptions,
)
from e2cam.evaluation.statistics import mean_change
from e2cam.experiments.studies.labelling import Row, runner_of
from e2cam.hashing import derive_seed
from e2cam.runtime.blocking import block_on
from e2cam.simulation.backend import SimulatedBackend
from e2cam.simulation.exact import exact_accuracy
from e2cam.simulation.synthetic import synthetic_tasks
from e2cam.simulation.world import World
from e2cam.tasks.grading.grader import Grader
from e2cam.tasks.task import Task

# Far more runs than the defaults: an edge or a role is worth a few points, and a run gives one bit.
LONG_FITS: Mapping[str, DesignerOptions] = {
    "g_designer": GDesignerOptions(steps=250, batch_size=16, samples=5),
    "g_designer_released": GDesignerOptions(variant="released", steps=150, batch_size=16),
    "agent_prune": AgentPruneOptions(steps=75),
    "arg_designer": ArgDesignerOptions(dense_epochs=10, lean_epochs=10),
    "ofa_mas": OfaMasOptions(verified_teams=6, tune_epochs=10),
}
_DRAWS = 2
_NO_DROP = dict.fromkeys(("shuffled_drop", "shuffled_drop_low", "shuffled_drop_high"))


def rows(
    world: World,
    train_tasks: int,
    test_tasks: int,
    training_seeds: int,
    designers: Mapping[str, DesignerOptions] = LONG_FITS,
) -> Iterator[Row]:
    """One row for each designer."""
    training = synthetic_tasks("calibration", train_tasks)
    test = synthetic_tasks("test", test_tasks)
    for title, options in designers.items():
        calls, before, after, drops = [], [], [], []
        for seed in range(training_seeds):
            seeded = replace(options, seed=seed)
            designer, sent = block_on(fit_in_world(world, seeded, training))
            calls.append(sent)
            before.append(accuracies(world, untrained_designer(seeded, training), test, test))
            after.append(accuracies(world, designer, test, test))
            if isinstance(options, QueryOptions):
                misled = accuracies(world, designer, test, shuffled(test, seed))
                drops.append(np.subtract(after[-1], misled))
        yield {
            "designer": title,
            "calls": round(fmean(calls)),
            "untrained": float(np.mean(before)),
            "trained": float(np.mean(after)),
            **mean_change(np.subtract(after, before)).columns("gain"),
            **(mean_change(drops).columns("shuffled_drop") if drops else _NO_DROP),
        }


async def fit_in_world(
    world: World, options: DesignerOptions, tasks: Sequence[Task]
) -> tuple[LearnedDesigner, int]:
    """The designer, and the number of calls that its fit sent."""
    async with runner_of(SimulatedBackend(world, tasks), Grader()) as runner:
        return await fit_designer(options, tasks, runner), runner.llm.usage.sent


def shuffled(tasks: Sequence[Task], seed: int) -> list[Task]:
    """The questions change places. The ids stay, so each proposal keeps its random numbers."""
    others = random.Random(derive_seed("shuffle", seed)).sample(tasks, len(tasks))
    return [replace(other, id=task.id) for task, other in zip(tasks, others, strict=True)]


def accuracies(
    world: World, designer: LearnedDesigner, tasks: Sequence[Task], shown: Sequence[Task]
) -> list[float]:
    """Points on each task, for teams that were proposed for its counterpart in `shown`."""
    designer.prepare(shown)
    return [
        100 * fmean(exact_accuracy(world, designer.propose(seen, d), task) for d in range(_DRAWS))
        for task, seen in zip(tasks, shown, strict=True)
    ]

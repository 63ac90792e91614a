"""Labelling in a simulated world."""

from builders import with_runner

from e2cam.llm.calls import Sampling
from e2cam.simulation.backend import SimulatedBackend


def label_in_world(world, cases, options, max_calls=None):
    backend = SimulatedBackend(world, [task for task, _ in cases])
    labeler = options.labeler("synthetic", backend.identity, Sampling(), 0, budgets=())
    if max_calls:
        labeler, cases = labeler.within(cases, max_calls)

    async def label(runner):
        return [await labeler.label(task, team, runner) for task, team in cases]

    return with_runner(backend, label)

"""`llm=simulated`, and the data sets that are made for it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from e2cam.llm.backend import Backend
from e2cam.llm.models import Model
from e2cam.settings import Count, checked
from e2cam.simulation.backend import SimulatedBackend
from e2cam.simulation.readers import MarkedBackend
from e2cam.simulation.synthetic import synthetic_problems, synthetic_tasks
from e2cam.simulation.world import World
from e2cam.tasks.datasets.benchmarks import Split
from e2cam.tasks.datasets.sources import Generated
from e2cam.tasks.task import Task


@checked
class Simulated(Model):
    """No model: a planted world that knows the answers, for trying code out."""

    name = "simulated"

    world: int = 0  # the seed of the planted world

    def _backend(self, tasks: Sequence[Task], log_dir: Path) -> Backend:
        kind = MarkedBackend if any(task.has_marks for task in tasks) else SimulatedBackend
        return kind(World(self.world), tasks)


@checked
class Synthetic(Generated):
    name: Literal["synthetic", "synthetic_code"] = "synthetic"  # sums, or functions to write
    size: Count = 200

    def load(self, split: Split) -> list[Task]:
        generate = synthetic_tasks if self.name == "synthetic" else synthetic_problems
        return generate(split, self.size)

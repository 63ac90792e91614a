"""The tasks that a stage works on, and the teams that go with them."""

import logging
from collections.abc import Sequence

from e2cam.cli.datasets import DatasetSettings
from e2cam.cli.fitting import Fitting
from e2cam.cli.session import Session, SessionSettings
from e2cam.cli.topologies import Learned, TopologySettings
from e2cam.designers.designer import propose_all
from e2cam.hashing import question_digest
from e2cam.runtime.executor import Case
from e2cam.tasks.benchmarks import Split
from e2cam.tasks.task import Task

_log = logging.getLogger(__name__)


class WorkloadSettings(SessionSettings):
    dataset: DatasetSettings
    topology: TopologySettings
    seed: int


class Workload:
    """Construction loads and checks all that needs no call."""

    def __init__(
        self,
        settings: SessionSettings,
        dataset: DatasetSettings,
        topology: TopologySettings,
        usual_split: Split,
    ) -> None:
        self.dataset, self.topology = dataset, topology
        self.tasks = dataset.load(dataset.split_for(usual_split))[: settings.limit]
        self._is_test = usual_split == "test"
        self._cases: list[Case] | None = None
        self._fitting: Fitting | None = None
        if isinstance(topology, Learned):
            self._fitting = Fitting(topology, dataset, settings.llm.sampling.resolve())
        else:
            self._cases = topology.cases(self.tasks)

    @property
    def title(self) -> str:
        return f"{self.dataset.title}-{self.topology.title}"

    @property
    def tasks_to_run(self) -> list[Task]:
        """With those of a designer's fit."""
        return self.tasks + (self._fitting.tasks if self._fitting else [])

    def cases(self, session: Session) -> Sequence[Case] | None:
        """None only in a dry run, where the designer has yet to be fitted."""
        if self._cases is None and self._fitting and (designer := self._fitting.designer(session)):
            fitted_on = set(designer.card.questions)
            seen = sum(question_digest(task.statement) in fitted_on for task in self.tasks)
            if seen and self._is_test:
                _log.warning(
                    "The designer was fitted on %d of these tasks. To avoid that, fit one on "
                    "others with `e2cam design`, and give its folder as topology.path.",
                    seen,
                )
            designer.prepare(self.tasks)
            self._cases = propose_all(designer, self.tasks, self._fitting.graphs)
        return self._cases

    def largest_cases(self) -> Sequence[Case]:
        """Stand-ins that cost at least as much as the cases will."""
        if self._cases is not None:
            return self._cases
        assert self._fitting is not None
        largest = self._fitting.options.largest_team
        return [(task, largest(task)) for task in self.tasks] * self._fitting.graphs
